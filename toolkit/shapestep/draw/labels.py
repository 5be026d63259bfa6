"""The words on boxes."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from shapestep.dims import Abbreviations, Scalar
from shapestep.draw.view import Box, Describe, Line, Style
from shapestep.errors import LoadError
from shapestep.infer import Inference, Trace, fact_text
from shapestep.ir import Node, Value, Weights
from shapestep.ir.literals import SPELT_OUT, extent_text, literal_text, number_text
from shapestep.ops import Fact, kind_of, operand_name
from shapestep.text import TOOLTIP, counted, short_name, shorten

NAME, LINE, SHAPE = 28, 38, 52
"""The most characters in a name, in a line of detail and in a shape."""
TELLING_ATTRIBUTES = ("axis", "axes", "perm", "kernel_shape", "strides", "mode", "equation", "padding")
"""The attributes that say most about a node's shapes; the others are left to the tooltip."""


def describer(fact: Callable[[Value], Fact], names: Abbreviations) -> Describe:
    """Describes values by type and shape, and small ones by what they hold too."""

    def describe(value: Value) -> str:
        known = fact(value)
        contents = contents_text(known, names.show)
        return fact_text(known, names) + (f"\n= {contents}" if contents else "")

    return describe


def unreached(inference: Inference, value: Value, inner: Trace | None = None) -> str | None:
    """What to say in place of a shape, at and after a node that fails. `inner` is the subgraph on view."""
    traces = [*([inference.trace] if inference.errors else []), *(inner.path if inner else [])]
    steps = (trace.step_of.get(node) for trace in traces if (node := trace.graph.producers.get(value)))
    step = next(steps, None)
    return None if step is None else "fails" if step.failure else "not reached" if step.blocked_by else None


def contents_text(fact: Fact, show: Callable[[Scalar], str]) -> str:
    """What a small scalar or vector is known to hold; empty for any other tensor."""
    try:
        elements = fact.elements if fact.has_elements else None
    except LoadError:
        elements = None
    if elements is None or elements.ndim > 1 or elements.size > SPELT_OUT:
        return ""
    words = ["?" if e is None else number_text(e) if np.isscalar(e) else show(e) for e in elements.flat]
    return f"[{', '.join(words)}]" if elements.ndim else words[0]


def literal_of(node: Node) -> object | None:
    """What a Constant node holds, or the weight that an Identity shares; None for any other node."""
    if node.op == "Identity" and len(node.inputs) == len(node.results) == 1:
        return node.inputs[0] and node.inputs[0].constant
    is_constant = node.op == "Constant" and not node.inputs and len(node.attrs) == len(node.results) == 1
    return next(iter(node.attrs.values())) if is_constant else None


def node_box(node: Node, describe: Describe, inlined: Mapping[Value, Node]) -> Box:
    """`inlined` holds the Constant nodes that are written inside their readers."""
    lines = [Line("name", short_name(node.name, NAME))] if node.name else []
    lines += _at_most(5, [Line("operand", shorten(text, LINE)) for text in _details(node, inlined)])
    lines += _at_most(
        3, [Line("note", shorten(f"▸ {key}: {literal_text(g)}", LINE)) for key, g in node.subgraphs.items()]
    )
    lines += shape_lines(node.results, describe)
    tooltip = [f"{node.op} {node.name}".strip()]
    tooltip += [text for value in node.results[:3] for text in describe(value).splitlines()]
    tooltip += [f"{key} = {literal_text(item)}" for key, item in list(node.attrs.items())[:20]]
    return Box(
        f"n{node.id}",
        "node",
        shorten(node.op, NAME),
        tuple(lines),
        "\n".join(shorten(text, TOOLTIP) for text in tooltip),
        "control" if node.subgraphs else kind_of(node).category,
        nodes=(node,),
    )


def _details(node: Node, inlined: Mapping[Value, Node]) -> Iterator[str]:
    for index, value in enumerate(node.inputs):
        if value is not None:
            held = literal_of(inlined[value]) if value in inlined else value.constant
            if held is not None:
                yield f"{operand_name(node, index)} {_setting(held)}"
            elif value.is_state:
                yield f"{operand_name(node, index)} (state)"
    yield from (f"{key} {_setting(node.attrs[key])}" for key in TELLING_ATTRIBUTES if key in node.attrs)
    if (activation := node.attrs.get("fused_activation_function", "NONE")) != "NONE":
        yield f"then {literal_text(activation)}"


def _setting(item: object) -> str:
    text = literal_text(item)
    if isinstance(item, Weights) and item.dtype.kind == "f" and len(text) > NAME:
        text = extent_text(item)  # Cut short, its numbers would run together.
    return text if text.startswith("⟨") else f"= {text}"


def _at_most(most: int, lines: list[Line]) -> list[Line]:
    if len(lines) <= most:
        return lines
    return [*lines[: most - 1], Line(lines[0].role, f"and {len(lines) - most + 1:,} more")]


def shape_lines(values: Sequence[Value], describe: Describe, most: int = 3) -> list[Line]:
    texts = [text for value in values[:most] for text in describe(value).splitlines()[:2]]
    if len(values) > most:
        texts.append(f"and {len(values) - most:,} more")
    return [Line("shape", shorten(text, SHAPE)) for text in texts]


def port_box(
    key: str, kind: Literal["input", "output"], values: Sequence[Value], describe: Describe, style: Style
) -> Box:
    """The box for one input or output of a graph, or for several together."""
    if len(values) == 1:
        title, lines = shorten(style.alias_of(values[0]), NAME), shape_lines(values, describe)
    else:
        title = counted(len(values), kind)
        names = [style.alias_of(value) for value in values]
        if style.is_compact:
            levels = zip(*(name.split(".")[:-1] for name in names))
            stem = ".".join(level[0] for level in itertools.takewhile(lambda ns: len({*ns}) == 1, levels))
            names = [f"{stem}.*" if stem else f"{names[0]}, …"]
        lines = _at_most(3, [Line("name", shorten(name, NAME)) for name in names])
    return Box(key, kind, title, tuple(lines), names_tooltip(values), values=tuple(values))


def compacted(box: Box) -> Box:
    """A box with its op and shapes alone, and what a diff or a subgraph has to say."""
    lines = [line for line in box.lines if line.role not in ("name", "operand") and line.text[:2] != "= "]
    if box.kind in ("input", "output"):
        return replace(box, lines=tuple(lines or box.lines[:1]))
    # Nearly every tensor is float32, so only the other types are worth their room.
    lines = [Line(role, re.sub(r"^float32(?=\[[^\]])", "", text)) for role, text in lines]
    count = f" ({len({node.id for node in box.nodes}):,})" if box.kind == "group" and box.lines else ""
    return replace(box, title=box.title + count, lines=tuple(lines))


def names_tooltip(values: Sequence[Value]) -> str:
    names = [shorten(value.name, TOOLTIP) for value in values[:12]]
    return "\n".join([*names, "…"] if len(values) > len(names) else names)
