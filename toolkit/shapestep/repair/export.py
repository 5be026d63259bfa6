"""A model as it was exported: the size that each freed dim had, and what is constant in it."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from shapestep.dims import Dim, Expr, choose_sizes, eq, evaluate, symbols_of
from shapestep.errors import ShapeError, UsageError
from shapestep.infer import Inference, Inputs, infer
from shapestep.ir import Module, Value
from shapestep.ops import RunContext
from shapestep.ops.linear import Einsum
from shapestep.ops.linear.matmul import MatrixProduct
from shapestep.progress import Progress, unwatched
from shapestep_kernels.arrays import Array

_BATCH_NAME = re.compile(r"batch|^(b|bs|n)$", re.IGNORECASE)
_LARGEST_FOLDED = 1 << 24
_STAND_INS = (11, 13, 17, 19, 23, 29)
"""For dims that are dynamic already: sizes that a baked number is unlikely to equal."""


class Export:
    """Relates the formulas of the freed dims to the numbers in the file."""

    def __init__(
        self,
        inputs: Inputs,
        baked: Mapping[str, int],
        sizes: Mapping[str, int],
        progress: Progress = unwatched,
    ) -> None:
        self.inputs, self.progress = inputs, progress
        self.baked = baked
        """The exported size of each symbol that the file fixes."""
        self.sizes = sizes
        """A size for every free symbol, at which the file is right as it is."""
        self._arrays: dict[Value, Array | None] = {}

    @classmethod
    def of(cls, inputs: Inputs, progress: Progress = unwatched) -> Export:
        baked = declared_sizes(inputs, inputs.module)
        others = [name for name in inputs.free_symbols if name not in baked]
        sizes = dict(baked)
        if others:
            partly = infer(inputs.module, inputs.override(dims=baked))
            partly.raise_if_invalid()
            hints = {name: _STAND_INS[index % len(_STAND_INS)] for index, name in enumerate(others)}
            sizes |= choose_sizes(partly.conditions, others, hints=hints) or hints
            for name in others:
                # The file calls it dynamic, but a node has it baked in.
                if len(allowed := partly.valid_sizes(name).between(1, 4 * sizes[name] + 4)) == 1:
                    baked[name] = sizes[name] = allowed[0]
                elif partly.frozen_by(name):
                    baked[name] = sizes[name] = max(allowed, key=lambda size: size & -size)
        if not baked:
            example = inputs.module.alias_of(inputs.module.graph.inputs[0]) if inputs.shapes else "x"
            raise UsageError(
                "No dim is frozen, so there is nothing to repair. Name the dims to make dynamic, as in "
                f'override(shapes={{{example!r}: ["batch", ...]}}) or --input {example}=batch,...'
            )
        return cls(inputs, baked, sizes, progress)._with_one_batch()

    def _with_one_batch(self) -> Export:
        """Batch dims of 1 that have different names in different inputs are one dim."""
        first, *others = [name for name, size in self.baked.items() if size == 1 and self.is_batch(name)] or [
            ""
        ]
        if not others:
            return self
        baked, sizes = (
            {n: s for n, s in each.items() if n not in others} for each in (self.baked, self.sizes)
        )
        return Export(self.inputs.override(dims=dict.fromkeys(others, first)), baked, sizes, self.progress)

    def fixing(self, names: set[str]) -> Export:
        """The same with some of the dims left as they were exported."""
        inputs = self.inputs.override(dims={name: self.baked[name] for name in names}).settled(self.module)
        baked, sizes = (
            {n: s for n, s in each.items() if n not in names} for each in (self.baked, self.sizes)
        )
        return Export(inputs, baked, sizes, self.progress)

    @property
    def module(self) -> Module:
        return self.inputs.module

    @cached_property
    def inference(self) -> Inference:
        """At the exported sizes."""
        inputs = replace(self.inputs, assumptions=()).override(dims=self.sizes).settled(self.module)
        inference = infer(self.module, inputs)
        if inference.errors:
            raise ShapeError(f"The model is invalid even as it was exported. {inference.errors[0].message}")
        return inference

    def is_batch(self, name: str) -> bool:
        """By its name, or as the first axis of an input in which no other dim has such a name."""
        return bool(_BATCH_NAME.search(name)) or name in self._leading

    @cached_property
    def _leading(self) -> set[str | None]:
        return {
            shape[0].name
            for shape in self.inputs.shapes.values()
            if shape and isinstance(shape[0], Expr)
            if not any(_BATCH_NAME.search(name) for size in shape for name in symbols_of(size))
        }

    @cached_property
    def unit_batch(self) -> str | None:
        """The batch, if it was exported at 1. No number in the file then shows where it is."""
        return next((name for name, size in self.baked.items() if size == 1 and self.is_batch(name)), None)

    @cached_property
    def head_sizes(self) -> set[int]:
        """The last sizes of two computed tensors that are multiplied, as queries and keys are."""
        products = (s.node for s in self.inference.trace.steps if isinstance(s.op, MatrixProduct | Einsum))
        sides = (v for node in products if not any(v.constant for v in node.reads) for v in node.reads)
        return {shape[-1] for value in sides if (shape := self.shape(value))}

    def number(self, dim: Dim) -> int:
        """What a formula was at the exported sizes."""
        return evaluate(dim, self.sizes)

    def knows(self, dim: Dim) -> bool:
        """Whether a dim follows from the input sizes, and not from data."""
        return isinstance(dim, int) or dim.symbols <= self.sizes.keys()

    def shape(self, value: Value) -> tuple[int, ...] | None:
        return self.inference.trace.fact(value).static_shape

    def array(self, value: Value) -> Array | None:
        """The contents of a tensor that depends on no input, unless it is huge or cannot be computed."""
        if value not in self._arrays:
            self._arrays[value] = self._computed(value)
        return self._arrays[value]

    def _computed(self, value: Value) -> Array | None:
        trace, shape = self.inference.trace, self.shape(value)
        if shape is None or math.prod(shape) > _LARGEST_FOLDED:
            return None
        if (data := trace.fact(value).data) is not None:
            return data.array
        node = self.module.graph.producers.get(value)
        if node is None or node.subgraphs or not (op := trace.step_of[node].op).can_run:
            return None
        arrays = {each: self.array(each) for each in node.reads}
        if any(array is None for array in arrays.values()):
            return None
        with np.errstate(all="ignore"):
            results = op.evaluate(RunContext(node, [arrays[each] if each else None for each in node.inputs]))
        return np.asarray(results[node.outputs.index(value)])


def declared_sizes(inputs: Inputs, module: Module) -> dict[str, int]:
    """The sizes at which `inputs` have the static dims that a module declares."""
    equations = [
        (dim, size)
        for ours, theirs in zip(inputs.module.graph.inputs, module.graph.inputs)
        for dim, size in zip(inputs.shapes[ours.name] or (), theirs.declared.shape or ())
        if isinstance(dim, Expr) and isinstance(size, int) and size > 0
    ]
    names = [name for name in inputs.free_symbols if any(name in symbols_of(dim) for dim, _ in equations)]
    sizes = choose_sizes([eq(*pair) for pair in equations], names) if names else {}
    if sizes is None:
        listed = ", ".join(dict.fromkeys(f"{dim} = {size}" for dim, size in equations))
        raise UsageError(
            f"No sizes give the inputs of {module.name!r} ({listed}). Name each dim differently."
        )
    return sizes
