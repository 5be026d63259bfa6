"""The ops of `com.microsoft.nchwc`, which onnxruntime writes when it saves a model optimized for a CPU.

Tensors keep onnxruntime's order of elements, because it also applies plain ops such as Reshape to them.
None of these ops has a kind that passes know, since their axes do not mean what they seem to.
"""

import functools
import weakref
from collections.abc import Iterator, Mapping
from typing import ClassVar

import numpy as np

from shapestep.dims import Dim, Shape, ceil_div, eq
from shapestep.ir import Graph, Node
from shapestep.ops import Op, Operands, RunContext, ShapeContext, register
from shapestep.ops.core.fitting import ranked
from shapestep.ops.spatial.microsoft import FusedConv
from shapestep.ops.spatial.pool import GlobalAveragePool, GlobalMaxPool, OnnxAveragePool, OnnxMaxPool
from shapestep.ops.spatial.resize import Resize
from shapestep_kernels.arrays import Array
from shapestep_kernels.blocked_layout import filters_from_blocks, from_blocks, to_blocks
from shapestep_kernels.resize import Stretch

DOMAIN = "com.microsoft.nchwc"
nchwc_op = functools.partial(register, DOMAIN)

_revealed: weakref.WeakKeyDictionary[Graph, int | None] = weakref.WeakKeyDictionary()


def _evidence(graph: Graph, node: Node) -> Iterator[int]:
    """The block size, if this node is possible with only one of the two."""
    source = graph.producers.get(node.inputs[0]) if node.inputs and node.inputs[0] else None
    is_blocked = source is not None and source.dialect == DOMAIN and source.op != "ReorderOutput"
    constant = node.inputs[1].constant if len(node.inputs) > 1 and node.inputs[1] else None
    if constant and (node.dialect, node.op, len(constant.shape)) == (DOMAIN, "Conv", 4):
        outputs, inputs = constant.shape[:2]
        if outputs % 16 == 8 or (
            inputs % 16 == 8 and (inputs > 8 or is_blocked or node.attrs.get("group", 1) != 1)
        ):
            yield 8
        elif 8 < inputs < 16 or (inputs == 8 and source is not None and source.op == "ReorderOutput"):
            yield 16
    elif constant and node.op == "Reshape" and is_blocked and constant.shape == (5,):
        yield from {8, 16} & {int(constant.array[-1])}
    elif node.op == "ReorderOutput" and is_blocked and source and source.op == "Conv":
        filters = source.inputs[1].constant if len(source.inputs) > 1 and source.inputs[1] else None
        if filters and filters.shape and filters.shape[0] - node.attrs.get("channels", 0) >= 8:
            yield 16


@functools.cache
def _block_of_this_machine() -> int:
    extensions = np.show_config(mode="dicts").get("SIMD Extensions", {})
    names = {*extensions.get("baseline", ()), *extensions.get("found", ())}
    return 16 if names & {"AVX512F", "X86_V4", "NEON"} else 8


class Blocked(Op):
    """The file does not state its block size: that is 8 channels with AVX2, and 16 with AVX-512."""

    @property
    def revealed_block(self) -> int | None:
        main = self.module.graph
        if main not in _revealed:
            found = (size for g in main.all_graphs() for node in g.nodes for size in _evidence(g, node))
            _revealed[main] = next(found, None)
        return _revealed[main]

    @property
    def block(self) -> int:
        return self.revealed_block or _block_of_this_machine()

    def require_blocked(self, at: Operands) -> Shape:
        shape = ranked(at, 0, "the input", 4)
        at.require(eq(shape[1] % self.block, 0), f"the channels must make whole blocks of {self.block}")
        return shape

    def with_block_note(self, explanation: str) -> str:
        note = f"{explanation} The channels lie in blocks of {self.block}"
        if self.revealed_block:
            return f"{note}."
        return (
            f"{note}, as for onnxruntime on this machine; the file does not show which size it was made for."
        )

    def explain(self, at: ShapeContext) -> str:
        return self.with_block_note(self.rule)


@nchwc_op("ReorderInput")
class ReorderInput(Blocked):
    category = "layout"
    rule = "Puts the channels on axis 1, and pads them to whole blocks."

    def shape(self, at: Operands) -> Shape:
        batch, *others = ranked(at, 0, "the input", 4)
        channels = others.pop(-1 if self.attr("channels_last", 0) else 0)
        return batch, ceil_div(channels, self.block) * self.block, *others

    def run(self, at: RunContext) -> Array:
        x = at.array(0)
        return to_blocks(np.moveaxis(x, 3, 1) if self.attr("channels_last", 0) else x, self.block)


@nchwc_op("ReorderOutput")
class ReorderOutput(Blocked):
    category = "layout"
    rule = "Drops the channels that only fill the last block."

    def shape(self, at: Operands) -> Shape:
        (batch, padded, *lengths), channels = self.require_blocked(at), self.attr("channels")
        at.require(channels <= padded, "it cannot keep more channels than there are")
        return (batch, *lengths, channels) if self.attr("channels_last", 0) else (batch, channels, *lengths)

    def run(self, at: RunContext) -> Array:
        self.shape(at)
        x = from_blocks(at.array(0), self.block)[:, : self.attr("channels")]
        return np.moveaxis(x, 1, 3) if self.attr("channels_last", 0) else x


@nchwc_op("Conv")
class BlockedConv(FusedConv, Blocked):
    """An input with fewer channels than a block, such as an image, is plain NCHW."""

    def filter_count(self, at: Operands) -> Dim:
        outputs, inputs, _, _ = ranked(at, 1, "the weights", 4)
        for count in (outputs, inputs) if isinstance(inputs, int) and inputs >= self.block else (outputs,):
            at.require(eq(count % self.block, 0), f"the weights must make whole blocks of {self.block}")
        return super().filter_count(at)

    def explain(self, at: ShapeContext) -> str:
        return self.with_block_note(super().explain(at))

    def convolve(self, at: RunContext, x: Array, weights: Array) -> Array:
        self.filter_count(at)
        filters = at.prepared("filters", [1], lambda: filters_from_blocks(weights, self.block))
        return super().convolve(at, from_blocks(x, self.block) if x.shape[1] >= self.block else x, filters)

    def biased(self, at: RunContext, sums: Array) -> Array:
        return to_blocks(super().biased(at, sums), self.block)


class _WholeUpsample(Resize):
    """Height and width grow by whole factors."""

    nearest_mode = "floor"

    @property
    def mode(self) -> str:
        return str(self.attr("mode", "nearest"))

    @property
    def coordinate_mode(self) -> str:
        return str(self.attr("coordinate_transformation_mode", "asymmetric"))

    def shape(self, at: Operands) -> Shape:
        scales = self.attr("scales")
        at.require(len(scales) == 4 and min(scales) >= 1, "each of the 4 axes needs a positive scale")
        return tuple([size * scale for size, scale in zip(at.shape(0), scales)])

    def explain(self, at: ShapeContext) -> str:
        return self.describe(at, dict(enumerate(self.shape(at)[2:], 2)))

    def stretches(self, at: RunContext) -> Mapping[int, Stretch]:
        axes = enumerate(zip(at.shape(0), self.attr("scales")))
        return {axis: Stretch(size, size * scale, scale) for axis, (size, scale) in axes if scale > 1}


@nchwc_op("MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool", "Upsample")
class BlockedChannelwise(Blocked):
    """A plain op on each channel, between unblocking and blocking."""

    category = "normalize"
    rule = "Has the shape that the plain op of this name gives."
    _PLAIN: ClassVar[Mapping[str, type[Op]]] = {
        "MaxPool": OnnxMaxPool,
        "AveragePool": OnnxAveragePool,
        "GlobalMaxPool": GlobalMaxPool,
        "GlobalAveragePool": GlobalAveragePool,
        "Upsample": _WholeUpsample,
    }

    @functools.cached_property
    def _plain(self) -> Op:
        return self._PLAIN[self.node.op](self.node, self.module)

    def shape(self, at: ShapeContext) -> Shape:
        self.require_blocked(at)
        return self._plain.shape(at)

    def explain(self, at: ShapeContext) -> str:
        return self.with_block_note(self._plain.explain(at))

    def run(self, at: RunContext) -> Array:
        self.require_blocked(at)
        plain = self._plain.run(RunContext(self.node, [from_blocks(at.array(0), self.block)]))
        return to_blocks(np.asarray(plain), self.block)
