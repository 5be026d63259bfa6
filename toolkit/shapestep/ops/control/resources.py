"""TFLite's variables and hash tables: state that ops share through a handle, for the length of a run."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shapestep.dims import Dim, Shape
from shapestep.ops.control.nesting import Nesting
from shapestep.ops.core.claims import claimed_outputs
from shapestep.ops.core.fact import Basis, Fact
from shapestep.ops.core.fitting import require_shape
from shapestep.ops.core.op import Op
from shapestep.ops.core.registry import lite_op
from shapestep.ops.core.run_context import Outputs, RunContext
from shapestep.ops.core.shape_context import ShapeContext


class Stateful(Op):
    """Its place among the other stateful ops matters, so it is never moved, merged or dropped."""

    @property
    def is_pure(self) -> bool:
        return False

    @property
    def has_effects(self) -> bool:
        return True

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        return 0

    def run_quantized(self, at: RunContext) -> Outputs:
        return self.run(at)


@lite_op("CALL_ONCE")
class CallOnce(Stateful, Nesting):
    rule = "Runs the graph that sets up variables and tables, and has no output."

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        at.infer_graph(self.graph("init", inputs=0, outputs=0), [], "init")
        return []

    def run(self, at: RunContext) -> Outputs:
        if self.node not in at.machine.resources:
            at.machine.resources[self.node] = True
            at.machine.run_graph(self.graph("init", inputs=0, outputs=0), [], "init")
        return ()


@lite_op("VAR_HANDLE")
class VariableHandle(Stateful):
    rule = "Gives a scalar handle to a variable."

    def shape(self, at: ShapeContext) -> Shape:
        return ()

    def run(self, at: RunContext) -> Outputs:
        handles = at.machine.resources.setdefault("handles", {})
        name = self.attr("container", ""), self.attr("shared_name", "")
        return np.array(handles.setdefault(name, len(handles)), np.int32)


@lite_op("ASSIGN_VARIABLE")
class AssignVariable(Stateful):
    rule = "Stores a tensor of any shape in a variable, and has no output."

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        return []

    def run(self, at: RunContext) -> Outputs:
        contents = at.array(1).copy()
        contents.flags.writeable = False  # Or a kernel could reuse it once its last reader has run.
        at.machine.resources["variable", at.ints(0)] = contents
        return ()


@lite_op("READ_VARIABLE")
class ReadVariable(Stateful):
    rule = "Has the shape last stored, perhaps by an earlier run, so the file's claim stands unverified."
    basis = Basis.UNVERIFIED

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        return claimed_outputs(at, self.module)

    def run(self, at: RunContext) -> Outputs:
        contents = at.machine.resources.get(("variable", at.ints(0)))
        at.require(contents is not None, "the variable must be assigned before it is read")
        return (contents,)


@lite_op("HASHTABLE")
class TableHandle(Stateful):
    rule = "Gives a handle to a table, as a vector of one."

    def shape(self, at: ShapeContext) -> Shape:
        return (1,)

    def run(self, at: RunContext) -> Outputs:
        return np.array([self.attr("table_id", 0)], np.int32)


def _table(at: RunContext) -> dict[Any, Any]:
    table: dict[Any, Any] = at.machine.resources.setdefault(("table", at.ints(0)), {})
    return table


@lite_op("HASHTABLE_IMPORT")
class FillTable(Stateful):
    rule = "Fills a table with keys and values of one shape, and has no output."
    _SAME_SHAPE = "the keys and the values must have one shape"

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        require_shape(at, at.shape(1), at.shape(2), self._SAME_SHAPE)
        return []

    def run(self, at: RunContext) -> Outputs:
        require_shape(at, at.shape(1), at.shape(2), self._SAME_SHAPE)
        table = _table(at)
        if not table:  # As in LiteRT, the first import stands, and so does the first of two equal keys.
            keys, values = (at.array(index).ravel().tolist() for index in (1, 2))
            table.update(zip(reversed(keys), reversed(values)))
        return ()


@lite_op("HASHTABLE_FIND")
class FindInTable(Stateful):
    rule = "Has the shape of the keys."

    def shape(self, at: ShapeContext) -> Shape:
        return at.shape(1)

    def run(self, at: RunContext) -> Outputs:
        table, default = _table(at), at.array(2)
        at.require(bool(table), "the table must be filled before it is searched")
        found = np.frompyfunc(table.get, 2, 1)(at.array(1).astype(object), default.ravel()[:1].reshape(()))
        return np.asarray(found, default.dtype)


@lite_op("HASHTABLE_SIZE")
class TableSize(Stateful):
    rule = "Gives the number of keys, as a vector of one."

    def shape(self, at: ShapeContext) -> Shape:
        return (1,)

    def run(self, at: RunContext) -> Outputs:
        return np.array([len(_table(at))], np.int64)
