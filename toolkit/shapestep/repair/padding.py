"""Makes a model pad its inputs to the next size at which it works, and crop its outputs again."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from shapestep.dims import (
    Dim,
    Expr,
    SizeSet,
    Solver,
    maximum,
    minimum,
    sizes_where,
    substitute,
    symbol,
    symbols_of,
)
from shapestep.dims.polynomial import exact_quotient
from shapestep.editing.claims import without_stored_shapes
from shapestep.errors import ShapeError, UsageError
from shapestep.formats import format_of
from shapestep.infer import Inference, Inputs
from shapestep.infer.naming import renamed
from shapestep.ir import Declared, Graph, Value
from shapestep.ops import Basis, Rearrange
from shapestep.ops.layout import Measure
from shapestep.repair.positions import axes_in_order
from shapestep.repair.writer import SizeWriter, Span
from shapestep.rewriting import CannotRewrite, Emitter, Facts
from shapestep.text import terminal_safe

_MOST_RUNS = 8


@dataclass(frozen=True, repr=False)
class Padding:
    """What a padded model does beyond the original."""

    sizes: Mapping[str, Dim]
    """For each symbol that is padded, the size that it is padded to."""
    cropped: Mapping[str, list[int]]
    """For each output, the axes that are cut back to the size that the input had."""
    left: Mapping[str, list[int]]
    """For each output, the axes that cover the padding too."""
    mixed_by: str | None
    """The first node that sums the padding in with the rest of its axis."""
    screen_names: Mapping[str, str]

    def to_dict(self) -> dict[str, Any]:
        sizes = {name: size if isinstance(size, int) else str(size) for name, size in self.sizes.items()}
        return {
            "padded": sizes,
            "cropped": dict(self.cropped),
            "left": dict(self.left),
            "mixed_by": self.mixed_by,
        }

    @terminal_safe
    def __repr__(self) -> str:
        lines = [
            renamed(f"Pads {name} with zeros at the end, to {size}.", self.screen_names)
            for name, size in self.sizes.items()
        ]
        lines += [f"Crops {name!r} again on {_axes(axes)}." for name, axes in self.cropped.items()]
        lines += [
            f"Leaves {name!r} as it is on {_axes(axes)}: it does not provably follow an input there."
            for name, axes in self.left.items()
        ]
        lines += (
            [f"The zeros count in {self.mixed_by}, which combines a whole axis."] if self.mixed_by else []
        )
        return "\n".join(lines)


def _axes(axes: list[int]) -> str:
    return f"axis {axes[0]}" if len(axes) == 1 else f"axes {', '.join(map(str, axes[:-1]))} and {axes[-1]}"


def padded(inference: Inference) -> tuple[Inputs, Padding]:
    """At a size that was valid, the model computes what it did. Raises ShapeError if padding cannot help."""
    free, module = inference.symbolic, inference.module
    if not format_of(module).is_writable:
        raise UsageError("An exported program cannot be padded. Pad its input in torch, and export it again.")
    free.raise_if_invalid()
    targets = {
        name: size for name in free.inputs.free_symbols if (size := next_valid_size(free, name)) is not None
    }
    if not targets:
        joint = [each.condition for each in free.requirements if len(symbols_of(each.condition)) > 1]
        advice = f" It needs {joint[0]}, which no dim can meet alone." if joint else ""
        raise ShapeError(
            f"There is nothing to pad: no dim has a size that only a larger one would mend.{advice}"
        )
    try:
        graph, padding = _wrapped(free, targets)
    except CannotRewrite as reason:
        raise ShapeError(f"This model cannot be made to pad: {reason}.") from None
    return replace(inference.inputs, module=module.with_graph(graph)), padding


def next_valid_size(inference: Inference, name: str) -> Dim | None:
    """The least valid size from a symbol's value on. None if no size of 1 or more needs padding."""
    size, solver = symbol(name), Solver()
    for each in inference.inputs.free_symbols:
        solver.assume(symbol(each) >= 1)
    conditions = [solver.simplify(each.condition) for each in inference.requirements]
    valid = sizes_where([size >= 1, *(each for each in conditions if symbols_of(each) == {name})], name)
    formula = _rounded_up(valid, size)
    return None if formula is None or solver.equal(formula, size) else formula


def _rounded_up(valid: SizeSet, size: Expr) -> Dim | None:
    """From the longest periodic run of valid sizes. A stray valid size below it is padded up to it."""
    runs = [run for run in valid.runs if any(run.pattern)]
    if not runs:
        return None
    run = max(runs, key=lambda each: each.last - each.first)
    pattern, period, first = run.pattern, len(run.pattern), next(run.ascending(1))
    least: Dim = maximum(size, first)
    starts = [r for r in range(period) if pattern[r] and not pattern[r - 1]]
    if not starts:
        return least if first > 1 else size
    if len(starts) > _MOST_RUNS:
        return None
    options = []
    for start in starts:
        width = next(w for w in range(1, period) if not pattern[(start + w) % period])
        # Written so that no quotient has a negative top, which runtimes round otherwise.
        next_start = (size + (2 * period - start - width)) // period * period + start - period
        options.append(next_start if width == 1 else maximum(size, next_start))
    rounded = minimum(*options)
    return rounded if substitute(rounded, {size.name or "": 1}) == first else maximum(rounded, first)


def _wrapped(inference: Inference, targets: Mapping[str, Dim]) -> tuple[Graph, Padding]:
    module, trace = inference.module, inference.trace
    graph = module.graph
    shapes = {
        v: s for v in graph.inputs if v.declared.kind == "tensor" and (s := inference.inputs.shapes[v.name])
    }
    writer = SizeWriter(shapes, Solver())
    facts = Facts(module, trace, inference.symbol_table)
    emit = writer.emit = Emitter(facts.op(graph.nodes[0]), facts)
    inner: dict[Value, Value] = {}
    for value, shape in shapes.items():
        amounts = [(0, substitute(size, targets) - size) for size in shape]
        if any(after != 0 for _, after in amounts):
            emit.stem = value.name
            inner[value] = emit.pad(value, emit.paddings(amounts, writer.vector))
    before, outputs, in_order = len(emit.nodes), {}, axes_in_order(facts, targets)
    cropped: dict[str, list[int]] = {}
    left: dict[str, list[int]] = {}
    for value in dict.fromkeys(value for value in graph.outputs if value in graph.producers):
        shape = trace.settled(value).shape or ()
        grown = [axis for axis, size in enumerate(shape) if symbols_of(size) & targets.keys()]
        spans: dict[int, Span] = {}
        for axis in sorted(in_order[value]):
            if (length := _unpadded_length(facts, shape[axis], targets)) is not None:
                spans[axis] = (0, length, 1)
        if spans:
            emit.stem = value.name
            declared = Declared(trace.fact(value).dtype)
            inner[value] = Value(emit.fresh_name("uncropped"), declared, quantization=value.quantization)
            outputs[writer.sliced(inner[value], len(shape), spans)] = value
            cropped[module.alias_of(value)] = list(spans)
        if rest := [axis for axis in grown if axis not in spans]:
            left[module.alias_of(value)] = rest
    own = [node.substituted(inner) for node in graph.nodes]
    added = [
        replace(node.substituted(outputs), name=node.output().name, made_by="padded") for node in emit.nodes
    ]
    whole = replace(graph, nodes=(*added[:before], *own, *added[before:]))
    known = {
        node.id
        for node in graph.nodes
        if all(trace.fact(v).basis is not Basis.UNVERIFIED for v in node.results)
    }
    stale = [node for node in whole.nodes if node.id in known or node.made_by == "padded"]
    padding = Padding(
        targets, cropped, left, _first_mixing(facts, in_order, targets), inference.inputs.screen_names
    )
    return without_stored_shapes(whole, stale), padding


def _unpadded_length(facts: Facts, size: Dim, names: Collection[str]) -> Dim | None:
    """The length of an axis that is the input's at every valid size, or a whole multiple of it."""
    for own in map(symbol, sorted(symbols_of(size).intersection(names))):
        if facts.equal(size, own):
            return own
        if isinstance(exact_quotient(size, own), int):
            return size
    return None


def _first_mixing(facts: Facts, in_order: Mapping[Value, set[int]], names: Collection[str]) -> str | None:
    """A node that combines all positions of a padded axis, as a mean does."""
    for node in facts.editor.nodes:
        if any(in_order.get(value) for value in node.reads) and not isinstance(
            facts.op(node), Measure | Rearrange
        ):
            shapes = (facts.trace.settled(value).shape or () for value in node.results)
            if not any(symbols_of(size).intersection(names) for shape in shapes for size in shape):
                return node.label
    return None
