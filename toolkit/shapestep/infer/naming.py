"""Readable symbols for the dynamic dims of a model's inputs."""

import re
from collections.abc import Collection, Container, Mapping

from shapestep.dims import Dim, Expr, Shape, identifier, symbol
from shapestep.formats import format_of
from shapestep.formats.axes import axis_name
from shapestep.ir import DeclaredDim, Module, Value


def declared_shapes(module: Module) -> dict[str, Shape | None]:
    """Each input's shape with a symbol for every dynamic dim. Only dims of one name share a symbol."""
    inputs = module.graph.inputs
    texts = dict.fromkeys(
        dim for value in inputs for dim in value.declared.shape or () if isinstance(dim, str)
    )
    named: dict[str, str] = {}
    for text in sorted(texts, key=lambda text: not text.isidentifier()):
        named[text] = identifier(_spelt_out(text), named.values())
    taken = set(named.values())
    with_nameless = [
        value for value in inputs if any(_is_nameless(d, module) for d in value.declared.shape or ())
    ]

    def dim_of(value: Value, axis: int, dim: DeclaredDim) -> Dim:
        if isinstance(dim, str):
            return symbol(named[dim])
        if dim is not None and not _is_nameless(dim, module):
            return dim
        name = axis_name(module, value, axis, taken, qualified=len(with_nameless) > 1)
        taken.add(name)
        return symbol(name)

    return {
        value.name: None
        if value.declared.shape is None
        else tuple(dim_of(value, axis, dim) for axis, dim in enumerate(value.declared.shape))
        for value in inputs
    }


def invented_names(
    module: Module, patterns: Mapping[str, Shape | None], set_to: Container[str]
) -> dict[str, str]:
    """Symbols such as `x_dim2`, made up when a static dim was set to another size, as `x.shape[2]`.

    Those that say what the axis is, as `height` does, stay.
    """
    names = {}
    for value in module.graph.inputs:
        for axis, (declared, dim) in enumerate(zip(value.declared.shape or (), patterns[value.name] or ())):
            name = dim.name if isinstance(dim, Expr) and isinstance(declared, int) and declared else None
            if name and name in set_to and re.search(rf"(_dim{axis}|length)(_\d+)?$", name):
                made_up = (axis_name(module, value, axis, set(), qualified=each) for each in (False, True))
                if name.startswith(tuple(made_up)):
                    names[name] = f"{module.alias_of(value)}.shape[{axis}]"
    return names


def screen_names(module: Module, symbols: Collection[str]) -> dict[str, str]:
    """A readable name for each of these symbols that torch only numbered, such as `height` for `s53`."""
    names: dict[str, str] = {}
    for value in module.graph.inputs:
        for axis, dim in enumerate(shape := value.declared.shape or ()):
            if isinstance(dim, str) and dim in symbols and dim not in names and re.fullmatch(r"s\d+", dim):
                taken = {*symbols, *names.values()}
                follows_channels = (axis, len(shape)) == (2, 3) and isinstance(shape[1], int)
                is_length = follows_channels and "length" not in taken
                names[dim] = "length" if is_length else axis_name(module, value, axis, taken)
    return names


def renamed(text: str, names: Mapping[str, str]) -> str:
    """A text with some words swapped. A quoted name is a tensor's or a node's, and stays."""
    return re.sub(r"(?<!\w)'[^' ]*'|\w+", lambda word: names.get(word[0], word[0]), text) if names else text


def _is_nameless(dim: DeclaredDim, module: Module) -> bool:
    # Old ONNX exporters write 0 for a dynamic dim. A symbol is right for a true 0 as well.
    return dim is None or (dim == 0 and format_of(module).zero_is_dynamic)


def _spelt_out(text: str) -> str:
    for sign, word in (("+", "plus"), ("-", "minus"), ("*", "times"), ("/", "over")):
        text = re.sub(rf"\s*\{sign}+\s*", f"_{word}_", text)
    return text
