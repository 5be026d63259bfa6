"""Which output of one step is which input of the next."""

import re
from collections.abc import Iterable, Mapping
from difflib import SequenceMatcher

from shapestep.dims import Dim, symbols_of
from shapestep.errors import UsageError
from shapestep.infer import Inference
from shapestep.ir import Value

_WORD = re.compile(r"key_values|[A-Z]?[a-z]+|[A-Z]+|\d+")
_STATE = re.compile("cache|state|past", re.IGNORECASE)
_OF_TIME = frozenset(
    {"past", "present", "key_values", "new", "next", "prev", "old", "updated", "n"}
    | {"in", "input", "out", "output", "initial", "final"}
)


def carried_pairs(inference: Inference, given: Mapping[str, str] | None) -> dict[Value, Value]:
    """Outputs to inputs: as the user says, or else by name and then by formula."""
    if given is not None:
        return _as_given(inference, given)
    graph, alias_of = inference.module.graph, inference.module.alias_of
    inputs = [value for value in graph.inputs if not value.initialize]
    pairs: dict[Value, Value] = {}
    by_stem = {_stem(alias_of(value)): value for value in inputs}
    for output in graph.outputs:
        stem = _stem(alias_of(output))
        is_named = bool(stem) or "present" in alias_of(output)  # `output` alone does not continue `input`.
        if is_named and (match := by_stem.get(stem)) and _fits(inference, output, match):
            pairs[output] = by_stem.pop(stem)
    # The first input is the stream itself, as in a denoiser whose result has the shape of its audio.
    for value in inputs if inputs and _STATE.search(alias_of(inputs[0])) else inputs[1:]:
        if value not in pairs.values():
            alike = [o for o in graph.outputs if o not in pairs and _continues(inference, o, value)]
            if alike:
                pairs[max(alike, key=lambda o: _closeness(alias_of(o), alias_of(value)))] = value
    return pairs


def is_named_alike(output: str, value: str) -> bool:
    return _stem(output) == _stem(value) or _likeness(output, value) > 0


def parse_carry(texts: Iterable[str]) -> dict[str, str]:
    """Pairs as people type them: `OUTPUT=INPUT`."""
    pairs = {}
    for text in texts:
        output, equals, name = text.partition("=")
        if not equals:
            raise UsageError(f"A carried pair is OUTPUT=INPUT, such as stateN=state, not {text!r}.")
        pairs[output.strip()] = name.strip()
    return pairs


def _as_given(inference: Inference, given: Mapping[str, str]) -> dict[Value, Value]:
    if not isinstance(given, Mapping):
        raise UsageError("carry takes a dict from outputs to inputs, as in {'present.*': 'past.*'}.")
    module, pairs = inference.module, dict[Value, Value]()
    for source, target in given.items():
        outputs = [value for value in inference.values(source) if value in module.graph.outputs]
        inputs = module.inputs_named(target)
        if len(outputs) != len(inputs):
            raise UsageError(
                f"{source!r} names {len(outputs)} of the model's outputs and {target!r} {len(inputs)} of "
                "its inputs. Carry goes from output to input, one to one."
            )
        for output, value in zip(outputs, inputs):
            if not _fits(inference, output, value):
                raise UsageError(
                    f"Output {output.name!r} is {inference.fact(output)}, which does not fit "
                    f"input {value.name!r}, {inference.fact(value)}."
                )
            if value in pairs.values() or output in pairs:
                raise UsageError(f"{output.name!r} or {value.name!r} is carried twice. Name each once.")
            pairs[output] = value
    return pairs


def _stem(name: str) -> tuple[str, ...]:
    """`present.0.key` and `past_key_values.0.key` share a stem, and so do `stateN` and `state`."""
    return tuple(word for word in map(str.lower, _WORD.findall(name)) if word not in _OF_TIME)


def _likeness(first: str, second: str) -> float:
    """0 for names that share a letter or two by chance, so that their order decides."""
    share = SequenceMatcher(None, first, second).ratio()
    return share if share >= 0.5 else 0


def _closeness(output: str, value: str) -> tuple[float, bool]:
    """Where the names are unlike, a cache's number still tells: `output_1_0` continues `cache_0`."""
    ends_alike = _WORD.findall(output)[-1:] == _WORD.findall(value)[-1:]
    return _likeness(output, value), ends_alike and bool(_STATE.search(value))


def _fits(inference: Inference, output: Value, value: Value) -> bool:
    """Whether nothing that is known of their types and ranks rules the pair out."""
    made, taken = inference.fact(output), inference.fact(value)
    if made.dtype is not None and taken.dtype is not None and made.dtype != taken.dtype:
        return False
    return made.shape is None or taken.shape is None or len(made.shape) == len(taken.shape)


def _continues(inference: Inference, output: Value, value: Value) -> bool:
    """Whether each dim of the output is the input's, or is computed from it as `past + seq` is."""

    def follows(made: Dim, taken: Dim) -> bool:
        return made == taken or (bool(symbols_of(taken)) and symbols_of(taken) <= symbols_of(made))

    made, taken = inference.shape(output), inference.shape(value)
    if made is None or taken is None or not _fits(inference, output, value):
        return False
    is_mask = "mask" in inference.module.alias_of(value).lower()
    return not is_mask and all(map(follows, made, taken))
