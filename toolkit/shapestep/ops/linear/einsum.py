"""Einsum: products and sums written as an equation over the axes."""

import string
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from shapestep.dims import Dim, Shape, broadcast, can_broadcast, product
from shapestep.ops import Broken, Op, RunContext, ShapeContext, onnx_op
from shapestep_kernels import matmul as kernels
from shapestep_kernels.arrays import Array

_ELLIPSIS = "..."


class Equation(NamedTuple):
    """A label for each axis: a letter, or "...[-1]" and so on for those that an ellipsis stands for."""

    inputs: list[list[str]]
    output: list[str]

    @classmethod
    def parse(cls, text: str, ranks: Sequence[int]) -> "Equation":
        left, arrow, right = text.replace(" ", "").partition("->")
        terms = left.split(",")
        if len(terms) != len(ranks):
            raise Broken(f"the equation {text!r} has {len(terms)} terms for {len(ranks)} inputs")
        spans = [rank - len(term.replace(_ELLIPSIS, "")) for term, rank in zip(terms, ranks)]
        inputs = [_labels(term, span) for term, span in zip(terms, spans)]
        for term, labels, rank in zip(terms, inputs, ranks):
            if len(labels) != rank:
                raise Broken(f"the term {term!r} does not fit an input of rank {rank}")
        uses = Counter(label for labels in inputs for label in labels)
        if not arrow:
            right = _ELLIPSIS + "".join(sorted(x for x, count in uses.items() if count == 1 and x.isalpha()))
        output = _labels(right, max(spans))
        if len(set(output)) != len(output) or not uses.keys() >= set(output):
            raise Broken(f"each label of the output {right!r} must occur once in it, and in an input")
        return cls(inputs, output)


def _labels(term: str, span: int) -> list[str]:
    before, ellipsis, after = term.partition(_ELLIPSIS)
    if not set(before + after) <= set(string.ascii_letters):
        raise Broken(f"the term {term!r} must be letters, with at most one ellipsis")
    return [*before, *(f"{_ELLIPSIS}[{axis}]" for axis in range(-span, 0) if ellipsis), *after]


@onnx_op("Einsum")
class Einsum(Op):
    category = "layer"
    rule = "Each letter of the output has the size that it has in the inputs; the others are summed over."

    @property
    def equation(self) -> str:
        return str(self.attr("equation"))

    def _sizes(self, at: ShapeContext) -> tuple[Equation, dict[str, Dim]]:
        shapes = [at.shape(index) for index in range(len(self.node.inputs))]
        equation = Equation.parse(self.equation, [len(shape) for shape in shapes])
        sizes: dict[str, Dim] = {}
        for labels, shape in zip(equation.inputs, shapes):
            own: dict[str, Dim] = {}
            for label, size in zip(labels, shape):
                own[label] = at.same(own.get(label, size), size, f"the diagonal over {label} must be square")
            for label, size in own.items():
                known = sizes.get(label, 1)
                at.require(
                    can_broadcast(known, size), f"the sizes of {label} must be equal, or one of them 1"
                )
                sizes[label] = broadcast(known, size)
        return equation, sizes

    def shape(self, at: ShapeContext) -> Shape:
        equation, sizes = self._sizes(at)
        return tuple([sizes[label] for label in equation.output])

    def explain(self, at: ShapeContext) -> str:
        sizes = ", ".join(f"{label} is {size}" for label, size in self._sizes(at)[1].items())
        return f"In {self.equation}, {sizes or 'there are no axes'}."

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        shapes = [shape for shape in inputs if shape is not None]
        if len(shapes) < len(inputs):
            return 0
        sizes: dict[str, Dim] = {}
        for labels, shape in zip(Equation.parse(self.equation, list(map(len, shapes))).inputs, shapes):
            sizes.update({label: size for label, size in zip(labels, shape) if size != 1})
        return len(shapes) * product(sizes.values())

    def run(self, at: RunContext) -> Array:
        inputs, output = Equation.parse(self.equation, [array.ndim for array in at.inputs])
        known = sorted({label for labels in inputs for label in labels})
        *numbered, result = ([known.index(label) for label in labels] for labels in (*inputs, output))
        return kernels.einsum(at.inputs, numbered, result)
