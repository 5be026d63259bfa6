"""A node's context during inference: all that a shape rule may ask and may state."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from shapestep.dims import (
    Cond,
    Dim,
    Expr,
    Shape,
    Solver,
    broadcast,
    can_broadcast,
    complexity,
    eq,
    maximum,
    minimum,
)
from shapestep.ir import Graph, Node, Value
from shapestep.ops.core.fact import Extent, Fact
from shapestep.ops.core.operands import Broken, Operands, Unknown
from shapestep_kernels.arrays import Array, DType

_LARGEST_SCANNED_INDEX_TABLE = 1 << 16


class Precondition(NamedTuple):
    """A condition on sizes without which a node fails."""

    condition: Cond
    why: str
    sides: tuple[Dim, Dim] | None = None
    """The two dims that meet, if that is what the condition is about."""
    is_new: bool = True
    """False if what earlier nodes need already implies it."""
    origin: Node | None = None
    """The node in a subgraph that needs it, if it was handed up from there."""


class Limit(NamedTuple):
    """A limit on the sizes that is no requirement: it applies to some data only, or we could not find it."""

    condition: Cond | None
    """None if it is unknown."""
    given: str
    """The data to which it applies, such as "without padding"."""
    node: Node
    why: str

    def to_dict(self) -> dict[str, str | None]:
        condition = None if self.condition is None else str(self.condition)
        return {"condition": condition, "given": self.given, "node": self.node.name, "why": self.why}


class TableIndices(NamedTuple):
    """A tensor whose elements must index an axis of `size`."""

    indices: Value
    size: Dim
    wraps: bool
    """Whether a negative index counts from the end."""
    column: int | None = None
    """If the tensor lists coordinates: the place on its last axis of those for this axis."""


class PerIteration(NamedTuple):
    """How a graph that runs many times, with symbols that hold for one iteration, relates to its node."""

    given: Cond
    """What holds of those symbols at every iteration."""
    lifted: Callable[[Cond], Cond]
    """What a need inside demands of the sizes outside."""


class InferenceScope(Protocol):
    """What a shape context needs from the walk that it is part of."""

    solver: Solver
    learns: bool
    """Whether what a node needs may be taken as true from then on."""
    trials: int
    """How many trial walks enclose this one."""
    claimed: dict[str, Dim]
    """What the file's names for dims were taken to mean after ops that have no rule."""

    def is_newer(self, name: str, than: str) -> bool: ...

    def fact(self, value: Value) -> Fact: ...

    def bound_indices(self, context: "ShapeContext", lookup: TableIndices) -> None:
        """State what indices need of the sizes, by following them back through the graph."""

    def fresh(
        self, context: "ShapeContext", name: str, why: str, at_least: Dim, at_most: Dim | None
    ) -> Expr: ...

    def descend(
        self,
        context: "ShapeContext",
        graph: Graph,
        inputs: Sequence[Fact],
        label: str,
        when: Cond | None,
        trial: bool,
        each: PerIteration | None,
    ) -> list[Fact] | None: ...


class ShapeContext(Operands):
    """Asking for what is not known raises `Unknown`; requiring what is false raises `Broken`."""

    __slots__ = ("facts", "has_open_question", "is_local", "limits", "needs", "scope", "solver", "warnings")

    def __init__(self, node: Node, scope: InferenceScope) -> None:
        self.node = node
        self.scope = scope
        self.solver = scope.solver
        self.facts = [None if value is None else scope.fact(value) for value in node.inputs]
        self.needs: list[Precondition] = []
        self.limits: list[Limit] = []
        self.warnings: list[str] = []
        self.has_open_question = False
        self.is_local = True

    def fact(self, index: int) -> Fact:
        fact = self.facts[index] if index < len(self.facts) else None
        if fact is None:
            raise Broken(f"input {index} is missing")
        return fact

    def dtype(self, index: int) -> DType:
        dtype = self.fact(index).dtype
        if dtype is None:
            raise Unknown(f"the type of input {index}")
        return dtype

    def shape(self, index: int) -> Shape:
        shape = self.fact(index).shape
        if shape is None:
            raise Unknown(f"the rank of input {index}")
        return shape

    def array(self, index: int) -> Array:
        data = self.fact(index).data
        if data is None:
            raise Unknown(f"the contents of input {index}")
        return data.array

    def dims(self, index: int) -> tuple[Dim | None, ...]:
        elements = self.fact(index).elements
        if elements is None:
            raise Unknown(f"the length of input {index}")
        return tuple(elements.ravel().tolist())

    def sizes(self, index: int, name: str = "size") -> Shape:
        """An input that lists sizes, with a fresh symbol for each that depends on data."""
        dims, source = self.dims(index), self.node.input(index).name
        sizes = [self.fresh(name, f"an element of {source!r}") if dim is None else dim for dim in dims]
        for size in sizes:
            self.require(size >= 0, "a size cannot be negative")
        return tuple(sizes)

    def extent(self, index: int) -> Extent | None:
        """The least and greatest element of an integer input, if they are known."""
        fact = self.fact(index)
        if fact.extent is not None or fact.dtype is None or fact.dtype.kind not in "iu":
            return fact.extent
        if fact.data is not None and 0 < fact.data.size <= _LARGEST_SCANNED_INDEX_TABLE:
            return Extent(int(fact.data.array.min()), int(fact.data.array.max()))
        if fact.formulas is not None and None not in (elements := fact.formulas.ravel().tolist()):
            return Extent(minimum(*elements), maximum(*elements))
        return None

    def proves(self, condition: Cond) -> bool:
        """Whether a condition holds at every size that has been valid so far."""
        if isinstance(condition, bool):
            return condition
        is_proved = self.solver.proves(condition)
        self.has_open_question |= not is_proved
        return is_proved

    def require(
        self, condition: Cond, why: str, sides: tuple[Dim, Dim] | None = None, origin: Node | None = None
    ) -> None:
        if condition is True:
            return
        verdict = condition if condition is False else self.solver.decide(condition)
        if verdict is False:
            raise Broken(why)
        self.needs.append(Precondition(condition, why, sides, verdict is None, origin))
        if verdict is None and self.scope.learns:
            self.solver.assume(condition)

    def same(self, first: Dim, second: Dim, why: str) -> Dim:
        """Require two dims to be equal, and return the plainer of them."""
        if first == second:
            return first
        self.require(eq(first, second), why, (first, second))
        if isinstance(first, int) or isinstance(second, int):
            return first if isinstance(first, int) else second
        return min(first, second, key=complexity)

    def broadcast(self, *shapes: Shape) -> Shape:
        """NumPy broadcasting. Two dynamic dims stay exact: either of them may be the 1."""
        result = shapes[0]
        for shape in shapes[1:]:
            if shape != result:
                rank = max(len(shape), len(result))
                pairs = zip(*((1,) * (rank - len(side)) + side for side in (result, shape)))
                result = tuple([self._broadcast_axis(axis, *pair) for axis, pair in enumerate(pairs)])
        return result

    def _broadcast_axis(self, axis: int, first: Dim, second: Dim) -> Dim:
        if first == second or second == 1:
            return first
        if first == 1:
            return second
        why = f"on axis {axis} the sizes must be equal, or one of them 1"
        self.require(can_broadcast(first, second), why, (first, second))
        if isinstance(first, int) or isinstance(second, int):
            return first if isinstance(first, int) else second
        return broadcast(first, second)

    def fresh(self, name: str, why: str, *, at_least: Dim = 0, at_most: Dim | None = None) -> Expr:
        """A new symbol for a size that depends on data; `why` is a phrase such as "the boxes kept"."""
        return self.scope.fresh(self, name, why, at_least, at_most)

    def warn(self, message: str) -> None:
        """Report something that is valid but almost surely not what the model's author meant."""
        self.warnings.append(message)

    def infer_graph(
        self,
        graph: Graph,
        inputs: Sequence[Fact],
        label: str,
        *,
        when: Cond | None = True,
        trial: bool = False,
        each: PerIteration | None = None,
    ) -> list[Fact] | None:
        """Infer a subgraph and return the facts about its outputs.

        `when` says at which sizes it runs, or is None if data decides; its requirements become this
        node's under that condition. The result is None if it fails whenever it runs. A `trial` leaves
        no steps and no requirements behind, for rules that search for a fixed point.
        """
        return self.scope.descend(self, graph, inputs, label, when, trial, each)
