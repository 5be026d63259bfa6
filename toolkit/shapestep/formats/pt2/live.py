"""Programs and modules that are in memory. This is the only part of the reader that uses torch."""

from __future__ import annotations

import inspect
import sys
import tempfile
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shapestep.errors import LoadError, UsageError
from shapestep.formats.contents import Contents, preserve
from shapestep.ir import Module
from shapestep.ir.source import SourceLocation
from shapestep.text import printable_lines

if TYPE_CHECKING:
    from shapestep.formats.pt2.symbols import AxisNames

_LONGEST_REASON = 3000


def is_torch_module(thing: object) -> bool:
    """Nobody holds one without having imported torch."""
    return "torch" in sys.modules and isinstance(thing, sys.modules["torch"].nn.Module)


def is_program(thing: object) -> bool:
    return "torch.export" in sys.modules and isinstance(thing, sys.modules["torch.export"].ExportedProgram)


@dataclass(frozen=True)
class CallingConvention:
    """The `native` of a module read from memory: how its flat inputs nest into `forward`'s arguments."""

    structure: Any
    """torch's `TreeSpec` of `(args, kwargs)`."""
    names: Sequence[str | None]
    """The input at each leaf. None where the export fixed the argument."""
    fixed: Sequence[object]

    def arguments(self, inputs: Mapping[str, object]) -> tuple[Sequence[object], Mapping[str, object]]:
        leaves = [fixed if name is None else inputs[name] for name, fixed in zip(self.names, self.fixed)]
        args, kwargs = self.structure.unflatten(leaves)
        return args, kwargs


def read_program(program: Any, axis_names: AxisNames | None = None) -> Module:
    """By way of its archive, so the model is what a saved file gives, and keeps today's weights."""
    import torch

    from shapestep.formats.pt2 import reader

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.pt2")
        try:
            torch.export.save(program, path)
        except Exception as error:
            raise LoadError(f"torch cannot serialize this program. {_reason(error)}") from error
        contents = Contents(Contents.of_file(path).data)
        preserve(path)
    module = reader.read(contents, None, axis_names or {})
    leaves, fed = _user_inputs(program), {value.name for value in module.graph.inputs}
    names = [leaf.name if leaf.name in fed else None for leaf in leaves]
    fixed = [getattr(leaf, "value", None) for leaf in leaves]
    return replace(module, native=CallingConvention(program.call_spec.in_spec, names, fixed))


def export_module(
    module: Any, args: Any, kwargs: Mapping[str, Any] | None, dynamic_shapes: Any
) -> tuple[Module, dict[str, str]]:
    """The exported module, and the user's formula for each dim that they derived from another."""
    if not is_torch_module(module):
        advice = "Give it to shapestep.load." if is_program(module) else "Give a torch.nn.Module."
        raise UsageError(f"from_torch cannot export a {type(module).__name__}. {advice}")
    import torch
    from torch.utils import _pytree as pytree

    args, kwargs = tuple(args) if isinstance(args, tuple | list) else (args,), dict(kwargs or {})
    try:
        arguments = inspect.signature(module.forward).bind(*args, **kwargs).arguments
    except TypeError as error:
        raise UsageError(f"The example inputs do not fit {type(module).__name__}.forward: {error}.") from None
    if hasattr(dynamic_shapes, "dynamic_shapes"):  # A ShapesCollection or AdditionalInputs.
        dynamic_shapes = dynamic_shapes.dynamic_shapes(module, args, kwargs)
    for_torch = pytree.tree_map_only(str, lambda _: torch.export.Dim.DYNAMIC, dynamic_shapes)
    try:
        with evaluating(module):
            program = torch.export.export(module, args, kwargs, dynamic_shapes=for_torch)
    except Exception as error:
        raise LoadError(_export_failure(module, error)) from error
    given = arguments if isinstance(dynamic_shapes, Mapping) else [*arguments.values()]
    by_tensor = dict(_named_axes(given, dynamic_shapes))
    stated = {
        (leaf.name, axis): name
        for leaf, example in zip(_user_inputs(program), pytree.tree_leaves((args, kwargs)))
        for axis, name in by_tensor.get(id(example), {}).items()
    }
    texts = {leaf for leaf in pytree.tree_leaves(dynamic_shapes) if isinstance(leaf, str)}
    plain = {axis: name for axis, name in stated.items() if name.isidentifier() or name in texts}
    read = read_program(program, plain)
    axes = {(v.name, axis): dim for v in read.graph.inputs for axis, dim in enumerate(v.declared.shape or ())}
    derived = {
        dim: text
        for axis, text in stated.items()
        if axis not in plain and isinstance(dim := axes.get(axis), str)
    }
    return replace(read, name=type(module).__name__), derived


@contextmanager
def evaluating(module: Any) -> Iterator[None]:
    """Turn dropout and batch statistics off, and afterwards undo whatever `forward` did to the module.

    It works on copies of the buffers meanwhile, since a cache or a counter is written in place.
    """
    import torch

    saved = {each: (dict(vars(each)), dict(each._buffers)) for each in module.modules()}
    modes = {each: each.training for each in saved}
    copies: dict[int, Any] = {}

    def copied(state: Mapping[str, Any]) -> dict[str, Any]:
        tensors = {name: x for name, x in state.items() if isinstance(x, torch.Tensor)}
        return {name: copies.setdefault(id(x), x.detach().clone()) for name, x in tensors.items()}

    try:
        for each, (attributes, buffers) in saved.items():
            vars(each).update(copied(attributes))
            each.training = False
            for name, buffer in copied(buffers).items():
                each._buffers[name] = buffer
        yield
    finally:
        for each, (attributes, buffers) in saved.items():
            vars(each).clear()
            vars(each).update(attributes)
            each.training = modes[each]
            for name, buffer in buffers.items():
                each._buffers[name] = buffer


def _user_inputs(program: Any) -> list[Any]:
    return [spec.arg for spec in program.graph_signature.input_specs if spec.kind.name == "USER_INPUT"]


def _named_axes(value: Any, spec: Any) -> Iterator[tuple[int, dict[int, str]]]:
    """The `id` of each tensor in some arguments, with the names that `dynamic_shapes` gives its axes."""
    import torch
    from torch.utils import _pytree as pytree

    if not isinstance(spec, Mapping | Sequence) or isinstance(spec, str):
        return
    if isinstance(value, torch.Tensor):
        dims = spec.items() if isinstance(spec, Mapping) else enumerate(spec)
        names = {
            axis % value.ndim: dim if isinstance(dim, str) else getattr(dim, "__name__", "")
            for axis, dim in dims
        }
        yield id(value), {axis: name for axis, name in names.items() if name}
    elif isinstance(value, Mapping) and isinstance(spec, Mapping):
        # At the top, torch lists the entries of **kwargs beside the named parameters.
        spread = {
            key: item for part in value.values() if isinstance(part, dict) for key, item in part.items()
        }
        for key, inner in spec.items():
            yield from _named_axes(value.get(key, spread.get(key)), inner)
    else:
        children = pytree.tree_leaves(value, is_leaf=lambda part: part is not value)
        for child, inner in zip(children, spec.values() if isinstance(spec, Mapping) else spec):
            yield from _named_axes(child, inner)


def _export_failure(module: Any, error: Exception) -> str:
    lines = [f"torch cannot export {type(module).__name__}. {_reason(error)}"]
    trace = "".join(traceback.format_tb(error.__traceback__.tb_next if error.__traceback__ else None))
    own = [frame for frame in SourceLocation(trace).frames if not frame.is_torchs]
    if own:
        lines.append(f"It was at {own[-1].text()}")
    if "Constraints violated" in str(error):
        lines.append(
            'To have the conditions on a dim found for you, name it with a string, as in {2: "height"}.'
        )
    return "\n".join(lines)


def _reason(error: Exception) -> str:
    return printable_lines(f"{type(error).__name__}: {str(error).strip()[:_LONGEST_REASON]}")
