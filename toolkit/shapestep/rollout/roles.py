"""Telling the role of each input from its name, type and shape."""

import math
import re
from collections.abc import Mapping

from shapestep.dims import Expr
from shapestep.infer import Inference
from shapestep.ir import Value
from shapestep.rollout.carry import carried_pairs, is_named_alike
from shapestep.rollout.feeders import (
    CacheFlag,
    CarriedState,
    Feeder,
    GrowingMask,
    Length,
    Positions,
    Repeated,
    Tokens,
)

_FLAG = re.compile("cache|past|branch")


def feeders_for(inference: Inference, carry: Mapping[str, str] | None) -> dict[Value, Feeder]:
    inputs = [value for value in inference.module.graph.inputs if not value.initialize]
    pairs = carried_pairs(inference, carry)
    feeders: dict[Value, Feeder] = {
        value: CarriedState(
            output, carry is None and not is_named_alike(*map(inference.module.alias_of, (output, value)))
        )
        for output, value in pairs.items()
    }
    others = [value for value in inputs if value not in feeders]
    ids, logits = _token_input(inference, others), _logits(inference, pairs)
    if ids is not None and logits is not None:
        feeders[ids] = Tokens(bool(pairs), logits)
    for value in others:
        if value not in feeders:
            feeders[value] = _by_role(inference, value, ids if logits else None, is_cached=bool(pairs))
    return {value: feeders[value] for value in inputs}


def name_of(inference: Inference, value: Value) -> str:
    return inference.module.alias_of(value).lower()


def kind_of(inference: Inference, value: Value) -> str:
    dtype = inference.fact(value).dtype
    return "" if dtype is None else "f" if "float" in dtype.name else dtype.kind


def _token_input(inference: Inference, inputs: list[Value]) -> Value | None:
    candidates = [
        value
        for value in inputs
        if kind_of(inference, value) == "i" and len(inference.shape(value) or ()) in (1, 2)
        if not re.search("mask|pos|len|type|encoder", name_of(inference, value))
    ]
    named = [value for value in candidates if re.search("ids|token", name_of(inference, value))]
    return next(iter(named or [v for v in candidates if len(inference.shape(v) or ()) == 2]), None)


def _logits(inference: Inference, pairs: Mapping[Value, Value]) -> Value | None:
    """An output that is called so. A model with a cache has them under any name."""
    outputs = inference.module.graph.outputs
    floats = [value for value in outputs if value not in pairs and kind_of(inference, value) == "f"]
    named = [value for value in floats if "logit" in name_of(inference, value)]
    return next(iter(named or (floats if pairs else ())), None)


def _by_role(inference: Inference, value: Value, ids: Value | None, *, is_cached: bool) -> Feeder:
    name, kind, fact = name_of(inference, value), kind_of(inference, value), inference.fact(value)
    shape, static = fact.shape or (), fact.static_shape
    if kind == "b" and static is not None and math.prod(static) == 1 and _FLAG.search(name) and is_cached:
        return CacheFlag()
    if ids is None or "encoder" in name:
        return Feeder()
    is_dynamic = bool(shape) and isinstance(shape[-1], Expr)
    has_one_for_each_token = is_dynamic and shape[-1] == (inference.shape(ids) or (0,))[-1]
    if "mask" in name and is_dynamic and len(shape) <= 2 and not _is_of_a_context(inference, value, ids):
        return GrowingMask()
    if kind == "i" and "pos" in name:
        return Positions(is_cached)
    if kind == "i" and "len" in name and not has_one_for_each_token:
        return Length(counts_new="past" not in name)
    return Repeated(is_cached) if has_one_for_each_token else Feeder()


def _is_of_a_context(inference: Inference, mask: Value, ids: Value) -> bool:
    """Whether the mask is as long as some other sequence than the tokens, such as an encoder's output."""
    length = (inference.shape(mask) or ())[-1]
    others = (value for value in inference.module.graph.inputs if value is not mask)
    is_shared = any(length in (inference.shape(value) or ()) for value in others)
    return is_shared and length not in (inference.shape(ids) or ())
