"""How the arguments of a call become a node's inputs and attributes.

Tensors, symbolic numbers and the numbers that stand where a tensor could are inputs, in the order of the
call. Everything else is an attribute under torch's name for it. An attribute also says where each input
went, so `view(x, [1, n, -1])` has the inputs `x, n` and `size=(1, input 1, -1)`. Leading tensors need none.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from shapestep.formats.pt2.records import Record, checked, dtype_of, integer, variant
from shapestep.ir import Graph, Value

_LIKE_TENSORS = frozenset({"self", "other", "exponent", "min", "max", "a", "b"})
_OPTIONAL_TENSORS = frozenset({"weight", "bias", "running_mean", "running_var"})
"""These keep their place among the inputs when they are None."""
_WITHOUT_MEANING = frozenset({"as_none", "as_device", "as_layout", "as_memory_format", "as_custom_obj"})
_ITEMS = {"as_int_lists": "as_ints", "as_float_lists": "as_floats", "as_nested_tensors": "as_tensors"}
_UNIONS = re.compile(r"as_(sym_(int|float|bool)|optional_tensor)")


@dataclass(frozen=True, slots=True)
class Operand:
    """In an attribute: the argument is this input of the node."""

    index: int
    is_number: bool = False
    """Whether it is a Python number, which weighs less in type promotion than a tensor of rank 0."""

    def __repr__(self) -> str:
        return f"input {self.index}"


class ArgumentReader:
    """Reads the arguments of one call."""

    def __init__(self, named: Callable[[str], Value], graph: Callable[[Record], Graph]) -> None:
        self.inputs: list[Value | None] = []
        self.attrs: dict[str, Any] = {}
        self._named = named
        self._graph = graph

    def add(self, name: str, argument: Record, constant: Callable[[str, Any], Value]) -> None:
        tag, content = variant(argument)
        is_leading = not self.inputs and tag in ("as_tensor", "as_tensors")
        parsed = self._parsed(tag, content)
        if name in _LIKE_TENSORS and isinstance(parsed, int | float | complex):
            parsed = self._operand(constant(name, parsed), is_number=True)
        if parsed is None and name in _OPTIONAL_TENSORS:
            self.inputs.append(None)
        if parsed is not None and not is_leading:
            self.attrs[name] = parsed

    def _parsed(self, tag: str, content: Any) -> Any:
        if tag in _WITHOUT_MEANING:
            return None
        if tag in _ITEMS or tag.endswith("s"):
            return tuple([self._parsed(_ITEMS.get(tag, tag[:-1]), item) for item in checked(list, content)])
        if _UNIONS.fullmatch(tag):
            return self._parsed(*variant(content))
        match tag:
            case "as_tensor":
                return self._operand(self._named(content["name"]), is_number=False)
            case "as_name":
                return self._operand(self._named(content), is_number=True)
            case "as_graph":
                return self._graph(content)
        return literal(tag, content)

    def _operand(self, value: Value, *, is_number: bool) -> Operand:
        self.inputs.append(value)
        return Operand(len(self.inputs) - 1, is_number)


def literal(tag: str, content: Any) -> Any:
    match tag:
        case "as_int":
            return integer(content)
        case "as_float":
            return float(content)  # Infinities and NaN come as text.
        case "as_bool":
            return checked(bool, content)
        case "as_complex":
            return complex(float(content["real"]), float(content["imag"]))
        case "as_scalar_type":
            return dtype_of(content)
    return str(content)


def leaves(arguments: Iterable[Record]) -> list[tuple[str, Any]]:
    """Inputs or results with their lists spread out: ("as_name", a name), or a literal's tag and content."""
    found: list[tuple[str, Any]] = []
    for tag, content in map(variant, arguments):
        if tag == "as_tensor":
            found.append(("as_name", checked(str, content["name"])))
        elif tag.endswith("s"):
            found += leaves({_ITEMS.get(tag, tag[:-1]): item} for item in content)
        elif _UNIONS.fullmatch(tag):
            found += leaves([content])
        else:
            found.append((tag, checked(str, content) if tag == "as_name" else content))
    return found
