"""The base of every op definition."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar

import numpy as np

from shapestep.dims import Dim, Shape, product
from shapestep.errors import UnsupportedError
from shapestep.ir import Module, Node, Value
from shapestep.ops.core.fact import Basis, Extent, Fact
from shapestep.ops.core.operands import Broken, Unknown
from shapestep.ops.core.run_context import Datum, Outputs, RunContext
from shapestep.ops.core.shape_context import ShapeContext
from shapestep_kernels import affine
from shapestep_kernels.arrays import Array, DType


class Op:
    """The meaning of one node.

    A *kind* such as `Transpose` subclasses this with the shape rule and the kernel binding. Each dialect
    then subclasses the kind, saying only where it keeps the parameters. Passes match on kinds.
    """

    rule: ClassVar[str] = "Keeps the shape of its first input."
    """One sentence on how the output's shape comes about."""
    category: ClassVar[str] = "other"
    """Its colour in pictures: layer, activation, normalize, layout, measure, quantize, control or other."""
    operand_names: ClassVar[Sequence[str]] = ()
    grows_from_sizes: ClassVar[bool] = False
    """Whether it turns a few sizes into a tensor that may be large."""
    basis: Basis = Basis.PROVED
    """Whose shape rule this is."""
    follows_schema: ClassVar[bool] = True
    """Whether the node must fit the schema that ONNX has for an op of its name, if there is one."""
    scalar_inputs: ClassVar[Sequence[int]] = ()
    """The inputs that must hold exactly one element, if they are given."""
    integer_inputs: ClassVar[Sequence[int]] = ()
    """The inputs that must be integers, for an op without a schema to say so."""
    alike_inputs: ClassVar[Sequence[int]] = ()
    """Likewise, those that must have one type."""
    real_inputs: ClassVar[Sequence[int]] = ()
    """Likewise, those that must be floats or quantized."""
    resolve: Callable[[Node, Module], "Op"]
    """Gives the op for a node inside this one, from the table that this one came from."""

    def __init__(self, node: Node, module: Module) -> None:
        self.node = node
        self.module = module
        self.memo: dict[Hashable, Any] = {}
        """Where `RunContext` keeps repacked weights and settled parameters between runs."""

    @classmethod
    def serving(cls, node: Node) -> "type[Op]":
        """The definition for one node, where its attributes decide which kind of op it is."""
        return cls

    def attr(self, name: str, default: Any = ...) -> Any:
        """An attribute of the node. Without a default, the file must have it."""
        value = self.node.attrs.get(name, default)
        if value is ...:
            raise Broken(f"the attribute {name!r} is missing")
        return value

    def choice(self, name: str, *options: str) -> str:
        """An attribute that names one of some options. The first is the default."""
        value: str = self.attr(name, options[0])
        if value not in options:
            raise Broken(f"{name} must be {' or '.join(options)}, not {value!r}")
        return value

    @property
    def is_pure(self) -> bool:
        """Whether equal inputs give equal outputs, with no randomness and no state."""
        return not [value for value in self.node.inputs if value is not None and value.is_state]

    @property
    def has_effects(self) -> bool:
        """Whether the node matters even if nothing reads its outputs."""
        return False

    # Inference. A rule for one tensor overrides `shape`; any other rule overrides `infer`.

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        """The facts about the outputs, in order."""
        dtype, shape = self.dtype(at, 0), self.shape(at)
        if dtype is not None and any(fact is not None and fact.formulas is not None for fact in at.facts):
            elements = self.elements(at)
            if elements is not None:
                return [Fact.holding(dtype, elements)]
        is_integer = dtype is not None and dtype.kind in "iu" and not self.is_quantized
        return [Fact(dtype, shape, extent=self.extent(at) if is_integer else None)]

    def dtype(self, at: ShapeContext, output: int) -> DType | None:
        """An output's element type. It is asked for even when `shape` raises `Unknown`."""
        if self.node.dialect == "lite":  # There the file's type is an instruction, not a claim.
            return self.node.output(output).declared.dtype
        return at.fact(0).dtype

    def shape(self, at: ShapeContext) -> Shape:
        return at.shape(0)

    def elements(self, at: ShapeContext) -> Array | None:
        """The output as an object array of formulas. Asked for only if some input holds formulas."""
        return None

    def extent(self, at: ShapeContext) -> Extent | None:
        """The least and greatest element of an integer output, if they follow from the inputs."""
        return None

    def explain(self, at: ShapeContext) -> str:
        """The rule in this node's own numbers. Asked for only when someone looks, so it may be slow."""
        return self.rule

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        """Arithmetic operations at these shapes, counting a multiply-add as two."""
        return product(outputs[0]) if outputs else 0

    # Execution.

    @property
    def can_run(self) -> bool:
        return type(self).run is not Op.run

    @property
    def borrowed_kernel(self) -> bool:
        """Whether `run` calls onnx.reference."""
        return False

    def run(self, at: RunContext) -> Outputs:
        raise UnsupportedError(f"There is no kernel for {self.node.label}.")

    def run_quantized(self, at: RunContext) -> Outputs:
        """Run on tensors that carry their own quantization. Unless overridden, through floats."""
        reals = [_dequantized(value, datum) for value, datum in zip(self.node.inputs, at.inputs)]
        results = self.run(RunContext(self.node, reals))
        results = results if isinstance(results, tuple) else (results,)
        return tuple(_quantized(value, datum) for value, datum in zip(self.node.outputs, results))

    @property
    def is_quantized(self) -> bool:
        # A loop, since every node of every run asks, and `any` over a generator is slower.
        for value in (*self.node.inputs, *self.node.outputs):
            if value is not None and value.quantization is not None:
                return True
        return False

    def evaluate(self, at: RunContext) -> list[Datum]:
        """Run the right kernel, and return one datum for each output."""
        results = self.run_quantized(at) if self.is_quantized else self.run(at)
        if type(results) is np.ndarray:
            return [results]
        results = results if isinstance(results, tuple) else (results,)
        return [np.asarray(datum) if isinstance(datum, np.generic) else datum for datum in results]


class Rearrange(Op):
    """An op that only copies elements, so its kernel also works on formulas and on quantized integers."""

    category = "layout"
    keeps_every_element: ClassVar[bool] = False
    """Whether a non-empty output holds every element of input 0, and no other."""

    def sources(self) -> Sequence[int]:
        """The inputs whose elements are copied. The others say where they go."""
        return (0,)

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        return self.with_moved_formulas(at, super().infer(at))

    def with_moved_formulas(self, at: ShapeContext, facts: Sequence[Fact]) -> Sequence[Fact]:
        """Add to the outputs' facts whatever is known of the elements that they copy."""
        sources = [index for index in self.sources() if at.has(index)]
        given = [at.fact(index) for index in sources]
        if not any(fact.has_elements for fact in given) or all(fact.data is not None for fact in given):
            return facts
        if not all(fact.is_small and fact.dtype is not None for fact in (*facts, *given)):
            return facts
        try:
            inputs = [
                fact and (fact.elements if index in sources else at.array(index))
                for index, fact in enumerate(at.facts)
            ]
        except Unknown:
            return facts
        moved = self.run(RunContext(self.node, inputs))
        pairs = zip(facts, moved if isinstance(moved, tuple) else (moved,))
        return [
            fact if fact.dtype is None else Fact.holding(fact.dtype, np.asarray(elements, dtype=object))
            for fact, elements in pairs
        ]

    def extent(self, at: ShapeContext) -> Extent | None:
        return at.extent(0) if self.keeps_every_element else None

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        return 0

    def run_quantized(self, at: RunContext) -> Outputs:
        return self.run(at)


def _dequantized(value: Value | None, datum: Datum) -> Datum:
    if value is None or value.quantization is None or not isinstance(datum, np.ndarray):
        return datum
    q = value.quantization
    return (
        datum
        if datum.dtype.kind == "f"
        else affine.dequantize(datum, q.scale, q.zero_point, q.axis, q.block_size)
    )


def _quantized(value: Value | None, datum: Datum) -> Datum:
    if value is None or value.quantization is None or not isinstance(datum, np.ndarray | np.generic):
        return datum
    q, dtype = value.quantization, value.declared.dtype
    if dtype is None or dtype.kind == "f":
        return datum
    return affine.quantize(np.asarray(datum), q.scale, q.zero_point, dtype, q.axis, q.block_size)
