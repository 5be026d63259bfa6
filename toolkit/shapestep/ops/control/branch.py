"""Ops that run one of two graphs."""

from collections.abc import Sequence

from shapestep.dims import (
    Cond,
    negate,
)
from shapestep.ir import Graph, Value
from shapestep.ops.control.merging import either
from shapestep.ops.control.nesting import Nesting, condition_in, facts_from, is_true, require_one_element
from shapestep.ops.core.fact import Fact
from shapestep.ops.core.operands import Broken
from shapestep.ops.core.registry import lite_op, onnx_op
from shapestep.ops.core.run_context import Outputs, RunContext
from shapestep.ops.core.shape_context import ShapeContext


@onnx_op("If")
@lite_op("IF")
class If(Nesting):
    """Input 0 is the condition. Any others are handed to the branch."""

    rule = "Has the shapes of the branch that runs."

    @property
    def arguments(self) -> tuple[Value | None, ...]:
        """What a branch receives as its inputs."""
        return self.node.inputs[1:]

    def branch(self, taken: bool) -> Graph:
        """The graph that runs if the condition is `taken`."""
        name = f"{_label(taken)}_branch"
        return self.graph(name, inputs=len(self.arguments), outputs=len(self.node.outputs))

    def condition(self, at: ShapeContext) -> Cond | None:
        """True or False if it is decided, a condition if sizes decide it, and None if data does."""
        condition = condition_in(at.fact(0))
        verdict = None if condition is None else at.solver.decide(condition)
        return condition if verdict is None else verdict

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        require_one_element(at, 0, "the condition")
        condition = self.condition(at)
        if isinstance(condition, bool):
            then = otherwise = self._walk(at, condition, True)
        else:
            then = self._walk(at, True, condition)
            otherwise = self._walk(at, False, None if condition is None else negate(condition))
        if then is None or otherwise is None or then is otherwise:
            survivor = otherwise if then is None else then
            if survivor is None:
                raise Broken("neither branch can run")
            return survivor
        for index, pair in enumerate(zip(then, otherwise)):
            if (
                len(types := [fact.dtype_name for fact in pair if fact.dtype_name]) == 2
                and types[0] != types[1]
            ):
                raise Broken(
                    f"the branches must give one type for output {index}, and give {' and '.join(types)}"
                )
        return [either(at, condition, *each) for each in zip(then, otherwise, self.node.outputs)]

    def _walk(self, at: ShapeContext, taken: bool, when: Cond | None) -> list[Fact] | None:
        return at.infer_graph(self.branch(taken), facts_from(at, 1), _label(taken), when=when)

    def explain(self, at: ShapeContext) -> str:
        condition = self.condition(at)
        if condition is None:
            return "Data chooses the branch, so only what both branches agree on is known."
        if isinstance(condition, bool):
            return (
                f"The condition is always {str(condition).lower()}, so the {_label(condition)} branch runs."
            )
        return f"The then branch runs if {condition}, and the else branch otherwise."

    def run(self, at: RunContext) -> Outputs:
        taken = is_true(at.array(0))
        return tuple(at.machine.run_graph(self.branch(taken), at.inputs[1:], _label(taken)))


def _label(taken: bool) -> str:
    return "then" if taken else "else"
