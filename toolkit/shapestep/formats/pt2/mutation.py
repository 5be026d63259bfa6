"""Functionalization: in-place ops become SSA, where no value ever changes.

The result of such an op is the new content of its first input. If that input is a view, the write is carried
back to the tensor that it views, and the other views of that tensor are taken again. Both happen only when
something reads them, so most in-place ops cost no extra node.
"""

import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from shapestep.formats.pt2.arguments import Operand
from shapestep.ir import Node, Value

OVERWRITTEN = "shapestep.overwritten"
"""Stands for a tensor that an in-place op may have changed in a way that we cannot follow."""

_IN_PLACE = re.compile(r"aten\.(\w*[a-z0-9]_|__i[a-z]+__)\.\w+")
_KEEP_CONTENTS = {"detach_", "requires_grad_"}
_RESHAPE_ITSELF = {"squeeze_", "unsqueeze_", "transpose_", "t_"}
_REGROUPINGS = {"view", "view_as", "_unsafe_view", "squeeze", "unsqueeze", "unflatten", "alias", "detach"}
_REGROUPINGS |= _KEEP_CONTENTS | {"squeeze_", "unsqueeze_"}
_SWAPS = {"transpose", "transpose_", "t", "t_", "swapaxes", "numpy_T", "mT"}
_CUTS = {"slice", "select", "diagonal"}
_CASTS = {"to", "type_as"}
_OTHER_VIEWS = {"reshape", "reshape_as", "flatten", "contiguous", "dropout", "expand", "expand_as", "narrow"}
_OTHER_VIEWS |= {"split", "split_with_sizes", "chunk", "unbind", "tensor_split", "unfold", "as_strided"}
_OTHER_VIEWS |= {"movedim", "broadcast_to", "view_as_real", "view_as_complex", "real", "imag"}
"""Their results share memory with their input, or do so at some strides."""
_VIEWS = _REGROUPINGS | _SWAPS | _CUTS | _CASTS | _OTHER_VIEWS | {"permute"}

Emit = Callable[[str, Sequence[Value | None], Mapping[str, Any], Value], Value]
"""Adds a node with this op, inputs and attributes, and returns its result, which is like the given value."""


def is_in_place(op: str) -> bool:
    return _IN_PLACE.fullmatch(op) is not None


def short_name(op: str) -> str:
    """`aten.add.Tensor` is `add`."""
    return op.removeprefix("aten.").partition(".")[0]


@dataclass(eq=False)
class _Tensor:
    """One of torch's tensors, which holds one value after another."""

    value: Value
    writes: list["_Tensor"]
    """Shared by all views of one storage: the tensor through which each write went."""
    seen: int = 0
    """How many of the writes `value` reflects."""
    base: "_Tensor | None" = None
    view: Node | None = None


class Memory:
    """Follows which of a graph's values share memory in torch."""

    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._tensors: dict[Value, _Tensor] = {}

    def current(self, value: Value) -> Value:
        """What a tensor holds by now, given any value that it has held."""
        tensor = self._tensors.get(value)
        return value if tensor is None else self._refreshed(tensor)

    def record(self, node: Node) -> None:
        """Call once a node is added."""
        source = node.inputs[0] if node.inputs else None
        if source is None or not node.results or not (_writes(node.op) or _is_view(node)):
            return
        tensor = self._tensors.setdefault(source, _Tensor(source, []))
        if _writes(node.op):
            tensor.writes.append(tensor)
            self._hold(tensor, node.results[0])
            return
        for result in node.results:
            seen = len(tensor.writes)
            self._tensors[result] = _Tensor(result, tensor.writes, seen, tensor, node)

    def _hold(self, tensor: _Tensor, value: Value) -> None:
        tensor.value, tensor.seen = value, len(tensor.writes)
        self._tensors[value] = tensor

    def _refreshed(self, tensor: _Tensor) -> Value:
        if tensor.seen < len(tensor.writes):
            for stale in reversed(self._stale_bases(tensor)):
                self._take_again(stale)
        return tensor.value

    def _stale_bases(self, tensor: _Tensor) -> list[_Tensor]:
        """Propagate the last write to the base it shares with a tensor, and list the views below that."""
        lineage = [tensor]
        while (base := lineage[-1].base) is not None:
            lineage.append(base)
        written, bases = tensor.writes[-1], set(lineage)
        while written not in bases and written.base is not None:
            base = written.base
            if base.seen < len(base.writes):
                view = _followed(written)
                self._hold(
                    base, self._written_back(view, base.value, written.value) if view else self._lost(base)
                )
            written = base
        return list(itertools.takewhile(lambda each: each.seen < len(each.writes), lineage))

    def _take_again(self, tensor: _Tensor) -> None:
        view = _followed(tensor)
        if view is None or tensor.base is None:
            self._hold(tensor, self._lost(tensor))
        else:
            inputs = (tensor.base.value, *view.inputs[1:])
            self._hold(tensor, self._emit(view.op, inputs, view.attrs, tensor.value))

    def _written_back(self, view: Node, whole: Value, part: Value) -> Value:
        name, attrs = short_name(view.op), view.attrs
        if name in _CUTS:
            shifted = {
                key: replace(each, index=each.index + 1) if isinstance(each, Operand) else each
                for key, each in attrs.items()
            }
            inputs = (whole, part, *view.inputs[1:])
            return self._emit(f"aten.{name}_scatter.default", inputs, {"src": Operand(1), **shifted}, whole)
        if name in _SWAPS:
            return self._emit(view.op, (part,), attrs, whole)
        if name == "permute":
            axes = [axis % len(attrs["dims"]) for axis in attrs["dims"]]
            return self._emit(view.op, (part,), {"dims": tuple(map(axes.index, sorted(axes)))}, whole)
        return self._emit("aten.view_as.default", (part, whole), {"other": Operand(1)}, whole)

    def _lost(self, tensor: _Tensor) -> Value:
        return self._emit(OVERWRITTEN, (tensor.value,), {"by": tensor.writes[-1].value.name}, tensor.value)


def _writes(op: str) -> bool:
    return is_in_place(op) and short_name(op) not in _KEEP_CONTENTS | _RESHAPE_ITSELF


def _is_view(node: Node) -> bool:
    name = short_name(node.op)
    if name in _CASTS:
        return not node.attrs.get("copy") and node.input(0).declared.dtype == node.results[0].declared.dtype
    return node.op.startswith("aten.") and name in _VIEWS


def _followed(tensor: _Tensor) -> Node | None:
    """The node that took a view, if it surely is one and we can undo it."""
    view = tensor.view
    is_plain = view is not None and view.op != "aten.view.dtype" and short_name(view.op) not in _OTHER_VIEWS
    return view if is_plain else None
