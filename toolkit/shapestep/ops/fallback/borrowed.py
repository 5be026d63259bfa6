"""Rare ONNX ops, served by onnx's own shape rule and reference kernel, and labelled as borrowed."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from shapestep.dims import Dim
from shapestep.errors import UnsupportedError
from shapestep.formats import onnx as onnx_format
from shapestep.ir import Declared, Module, Node, Value
from shapestep.ops.core.fact import SMALL, Basis, Fact
from shapestep.ops.core.op import Op
from shapestep.ops.core.operands import Broken, Unknown
from shapestep.ops.core.run_context import Outputs, RunContext
from shapestep.ops.core.shape_context import ShapeContext
from shapestep.ops.fallback.schemas import opsets_for, tensor_type
from shapestep_kernels.arrays import DType

if TYPE_CHECKING:
    from onnx import NodeProto, TypeProto
    from onnx.defs import OpSchema


class BorrowedOp(Op):
    rule = "We have no rule of our own for this op, so its shapes are borrowed from onnx's."
    basis = Basis.BORROWED

    def __init__(self, node: Node, module: Module, schema: OpSchema) -> None:
        super().__init__(node, module)
        self._schema = schema

    @cached_property
    def _proto(self) -> NodeProto:
        return onnx_format.node_to_proto(self.node)

    @cached_property
    def _opsets(self) -> dict[str, int]:
        from shapestep.formats.onnx.names import domain_of

        return {domain_of(dialect): v for dialect, v in opsets_for(self.node, self.module).items()}

    @property
    def is_pure(self) -> bool:
        return "seed" not in self._schema.attributes and not self.node.subgraphs

    def dtype(self, at: ShapeContext, output: int) -> DType | None:
        value = self.node.outputs[output]
        return None if value is None else value.declared.dtype

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        from shapestep.formats.onnx.declared import declared_from_proto

        dims = {str(dim): dim for fact in at.facts if fact for dim in fact.shape or ()}
        types = self._output_types(at)
        return [
            _fact(at, value, declared_from_proto(types[name]), dims)
            if value is not None and name in types
            else Fact(self.dtype(at, index))
            for index, (name, value) in enumerate(zip(self._proto.output, self.node.outputs))
        ]

    def _output_types(self, at: ShapeContext) -> dict[str, TypeProto]:
        """Run onnx's shape inference, passing each formula as a named dim."""
        from onnx import checker, helper, numpy_helper, shape_inference

        types, data = {}, {}
        for index, (name, fact) in enumerate(zip(self._proto.input, at.facts)):
            if fact is None:
                continue
            if fact.sequence is not None:
                raise Unknown(f"what onnx's rule makes of the sequence at input {index}")
            shape = [dim if isinstance(dim, int) else str(dim) for dim in fact.shape or ()]
            types[name] = tensor_type(at.dtype(index), None if fact.shape is None else shape)
            if fact.data is not None and fact.data.size <= SMALL and fact.data.dtype.kind in "biuf":
                data[name] = numpy_helper.from_array(fact.data.array, name)
        opsets = [helper.make_opsetid(*pair) for pair in self._opsets.items()]
        try:
            return shape_inference.infer_node_outputs(self._schema, self._proto, types, data, None, opsets)
        except (shape_inference.InferenceError, checker.ValidationError, RuntimeError) as error:
            # Its rules refuse some nodes that runtimes take, so a refusal proves nothing.
            at.warn(f"onnx's own rule refuses it: {_one_line(error)}")
            raise Unknown("an answer from onnx's rule") from error

    @cached_property
    def _evaluator(self) -> Any:
        from onnx.reference import ReferenceEvaluator

        try:
            return ReferenceEvaluator(self._proto, opsets=self._opsets)
        except (RuntimeError, NotImplementedError, ImportError, ValueError, TypeError):
            return None

    @property
    def borrowed_kernel(self) -> bool:
        return True

    @property
    def can_run(self) -> bool:
        return self._evaluator is not None

    def run(self, at: RunContext) -> Outputs:
        if self._evaluator is None:
            raise UnsupportedError(f"Neither we nor onnx.reference have a kernel for {self.node.label}.")
        feeds = {name: datum for name, datum in zip(self._proto.input, at.inputs) if name}
        wanted = [name for name in self._proto.output if name]
        try:
            results = dict(zip(wanted, self._evaluator.run(wanted, feeds)))
        except Exception as error:  # Its kernels raise anything, and none of it is a bug of ours.
            raise Broken(f"onnx.reference says {_one_line(error.__cause__ or error)}") from error
        return tuple(_with_object_strings(results.get(name)) for name in self._proto.output)


def _fact(at: ShapeContext, value: Value, declared: Declared, dims: dict[str, Dim]) -> Fact:
    if declared.kind != "tensor" or declared.shape is None:
        return Fact(declared.dtype)
    found = (dims.get(dim) if isinstance(dim, str) else dim for dim in declared.shape)
    shape = [
        at.fresh("unknown", f"axis {axis} of {value.name!r}") if dim is None else dim
        for axis, dim in enumerate(found)
    ]
    return Fact(declared.dtype, tuple(shape))


def _with_object_strings(datum: Any) -> Any:
    return datum.astype(object) if isinstance(datum, np.ndarray) and datum.dtype.kind == "U" else datum


def _one_line(error: BaseException) -> str:
    return " ".join(str(error).split())[:300].rstrip(".")
