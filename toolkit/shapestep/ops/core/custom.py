"""Shape rules and kernels that users supply as plain functions."""

import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from shapestep.dims import Dim, Expr
from shapestep.errors import UsageError
from shapestep.ir import Weights
from shapestep.ops.core.claims import claimed_outputs
from shapestep.ops.core.fact import Basis, Fact
from shapestep.ops.core.op import Op
from shapestep.ops.core.operands import Broken
from shapestep.ops.core.run_context import Datum, RunContext
from shapestep.ops.core.shape_context import ShapeContext
from shapestep.ops.table import OpTable
from shapestep_kernels.arrays import DType

Function = Callable[..., Any]


def register_op(
    name: str, *, domain: str = "", shape: Function | None = None, run: Function | None = None
) -> None:
    """Give an op a shape rule, a kernel or both. Registering it again replaces both.

        register_op("Halve", shape=lambda x: (x[0] // 2, *x[1:]), run=lambda x: x[: len(x) // 2])

    `shape(*input_shapes, **attrs)` returns a shape, or a list of them for several outputs. Dims arrive as
    ints and formulas; return None for one that depends on data. `run(*arrays, **attrs)` returns an array
    or a tuple of them. An absent input is None, and a function gets only the attributes that it accepts.

    `domain` is an ONNX domain ("ai.onnx" for the default one), "lite.custom" for a TFLite custom op, or
    "lite" for a builtin. Without it, the name matches in every domain. What is left out stays as it was:
    a built-in op keeps its own rule or kernel, and any other keeps the shapes that the file claims.
    An inference or a session that already exists keeps the ops that it was made with.
    """
    if not isinstance(name, str) or not name:
        raise UsageError(f"An op's name must be a string such as 'MyGelu', not {name!r}.")
    if shape is None and run is None:
        raise UsageError(f"register_op({name!r}) needs shape=, run= or both.")
    for role, function in (("shape", shape), ("run", run)):
        if function is not None and not callable(function):
            raise UsageError(f"{role}= must be a function, not {function!r}.")
    wrap = partial(CustomOp, shape=shape, run=run)
    OpTable.current = OpTable.current.with_custom(_dialect(domain), name, wrap)


def unregister_op(name: str, *, domain: str = "") -> None:
    """Take back what `register_op` gave an op, if anything."""
    OpTable.current = OpTable.current.with_custom(_dialect(domain), name, None)


def _dialect(domain: str) -> str | None:
    return "onnx" if domain == "ai.onnx" else domain or None


class CustomOp(Op):
    """It belongs to no kind and is never pure, so no pass assumes anything about it."""

    follows_schema = False

    def __init__(self, replaced: Op, *, shape: Function | None, run: Function | None) -> None:
        super().__init__(replaced.node, replaced.module)
        self._replaced, self._shape, self._run = replaced, shape, run
        self.basis = replaced.basis if shape is None else Basis.PROVED

    @property
    def is_pure(self) -> bool:
        return False

    @property
    def has_effects(self) -> bool:
        return self._replaced.has_effects

    @property
    def borrowed_kernel(self) -> bool:
        return self._run is None and self._replaced.borrowed_kernel

    @property
    def can_run(self) -> bool:
        return self._run is not None or self._replaced.can_run

    def explain(self, at: ShapeContext) -> str:
        return (
            "Its shapes come from the rule given to register_op."
            if self._shape
            else self._replaced.explain(at)
        )

    def dtype(self, at: ShapeContext, output: int) -> DType | None:
        value = self.node.outputs[output]
        if value is not None and value.declared.dtype is not None:
            return value.declared.dtype
        return self._replaced.dtype(at, output)

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        if self._shape is None:
            if self.basis is Basis.UNVERIFIED:
                return claimed_outputs(at, self.module)
            # The contents that the replaced rule expects are not those that the user's kernel gives.
            return [Fact(f.dtype, f.shape, sequence=f.sequence) for f in self._replaced.infer(at)]
        given = [at.shape(index) if at.has(index) else None for index in range(len(at.facts))]
        result = self._called("shape", self._shape, given)
        if not isinstance(result, list | tuple):
            raise Broken(f"its registered shape function must return a shape, not {result!r}")
        shapes = result if result and all(isinstance(item, list | tuple) for item in result) else [result]
        self._check_count("shape", shapes)
        return [
            Fact(self.dtype(at, index), tuple(_dim(at, *pair) for pair in enumerate(shape)))
            for index, shape in enumerate(shapes)
        ]

    def evaluate(self, at: RunContext) -> list[Datum]:
        if self._run is None:
            return self._replaced.evaluate(at)
        result = self._called("run", self._run, [_read_only(datum) for datum in at.inputs])
        several = isinstance(result, tuple) or (isinstance(result, list) and len(self.node.outputs) > 1)
        results = result if several else [result] if self.node.outputs else []
        self._check_count("run", results)
        return [_datum(item) for item in results]

    def _called(self, role: str, function: Function, operands: Sequence[object]) -> Any:
        attrs = _accepted(function, len(operands), self.node.attrs)
        try:
            return function(*operands, **attrs)
        except Exception as error:
            said = str(error).rstrip(".")
            raise Broken(f"its registered {role} function raised {type(error).__name__}: {said}") from error

    def _check_count(self, role: str, results: Sequence[object]) -> None:
        if len(results) != len(self.node.outputs):
            counts = f"{len(results)} result{'s' * (len(results) != 1)}, but it has {len(self.node.outputs)}"
            raise Broken(f"its registered {role} function gave {counts}")


def _accepted(function: Function, positional: int, attrs: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes that a function takes by name, beside its positional operands."""
    try:
        signature = inspect.signature(function)
        filled = signature.bind_partial(*[None] * positional).arguments
    except (TypeError, ValueError):  # No signature, or one that the call itself will complain about.
        return {}
    parameters = signature.parameters.values()
    takes_all = any(p.kind is p.VAR_KEYWORD for p in parameters)
    named = {p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    return {
        name: value.array if isinstance(value, Weights) else value
        for name, value in attrs.items()
        if (takes_all or name in named) and name not in filled
    }


def _dim(at: ShapeContext, axis: int, dim: Any) -> Dim:
    if dim is None:
        return at.fresh("unknown", f"axis {axis}, which the registered rule leaves open")
    try:
        size: Dim = dim if isinstance(dim, Expr) else operator.index(dim)
    except TypeError:
        raise Broken(
            f"its registered shape function gave {dim!r}, which is no int, formula or None"
        ) from None
    at.require(size >= 0, "a size cannot be negative")
    return size


def _read_only(datum: Datum) -> Datum:
    """Other nodes may still read an input, so writing to it must fail loudly."""
    if not isinstance(datum, np.ndarray):
        return datum
    view = datum.view()
    view.flags.writeable = False
    return view


def _datum(result: object) -> Datum:
    if result is None:
        raise Broken("its registered run function returned None, not an array")
    if isinstance(result, list) and all(isinstance(item, np.ndarray) for item in result):
        return result
    # The function may keep its result, so later kernels must not write into it.
    return _read_only(np.asarray(result))
