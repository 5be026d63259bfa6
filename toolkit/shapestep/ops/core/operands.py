"""A node's inputs, seen the same way by a shape rule and by a kernel binding."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from shapestep.dims import Cond, Dim, Shape
from shapestep.ir import Node
from shapestep_kernels.arrays import Array, DType


class Unknown(Exception):
    """Inference lacks something that a rule asked for. Uncaught, it leaves the outputs without a rank."""


class Undecided(Unknown):
    """A rank hangs on a condition that is open. The rule is then tried with it, and with its opposite."""

    def __init__(self, message: str, condition: Cond) -> None:
        super().__init__(message)
        self.condition = condition


class Broken(Exception):
    """A requirement is false. The message is the rule's own words for it."""


class Operands(ABC):
    """Lets an op read its axes, paddings or window once, for inference and execution alike.

    During execution every dim is a plain int and nothing is unknown.
    """

    __slots__ = ("node",)
    node: Node

    def has(self, index: int) -> bool:
        """Whether an optional input is given."""
        inputs = self.node.inputs
        return index < len(inputs) and inputs[index] is not None

    @abstractmethod
    def dtype(self, index: int) -> DType: ...

    @abstractmethod
    def shape(self, index: int) -> Shape: ...

    @abstractmethod
    def array(self, index: int) -> Array:
        """An input's contents, as numbers."""

    @abstractmethod
    def dims(self, index: int) -> tuple[Dim | None, ...]:
        """An integer input's elements, flattened, as formulas; None for one that depends on data."""

    @abstractmethod
    def require(self, condition: Cond, why: str) -> None:
        """State what the node needs, with a clause such as "the window must fit its input"."""

    def rank(self, index: int) -> int:
        return len(self.shape(index))

    def ints(self, index: int) -> tuple[int, ...]:
        """An integer input's elements, flattened, as numbers."""
        return tuple(self.array(index).ravel().tolist())

    def axis(self, axis: int, rank: int) -> int:
        """An axis counted from the front."""
        if not -rank <= axis < rank:
            raise Broken(f"there is no axis {axis} at rank {rank}")
        return axis % rank

    def axes(self, axes: Iterable[int], rank: int) -> tuple[int, ...]:
        return tuple([self.axis(axis, rank) for axis in axes])
