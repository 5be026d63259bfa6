"""A node's context during execution: all that a kernel binding may ask."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np

from shapestep.dims import Cond
from shapestep.ir import Graph, Node
from shapestep.ir.weight_cache import CacheSlot
from shapestep.ops.core.fact import SMALL
from shapestep.ops.core.operands import Broken, Operands, Unknown
from shapestep_kernels.arrays import Array, DType

Datum: TypeAlias = Array | list[Array] | None
"""A value at run time: a tensor, a sequence, or an optional that holds nothing."""

Outputs: TypeAlias = Datum | tuple[Datum, ...]
"""A node's result, or a tuple if it has several."""

T = TypeVar("T")

SMALLEST_SPARE = 1 << 15
"""In bytes. Allocating a smaller array is quicker than finding out whether an input may be overwritten."""

_SETTLED = object()


class Machine(Protocol):
    """What a run context needs from the run that it is part of."""

    rng: np.random.Generator
    resources: dict[Hashable, Any]
    """Variables and tables that ops share by name, empty at the start of each run."""

    def run_graph(self, graph: Graph, inputs: Sequence[Datum], label: str) -> list[Datum]: ...

    def may_overwrite(self, node: Node, index: int) -> bool: ...


class RunContext(Operands):
    """Inputs may be read-only, strided or shared with other values; only `spare` ones may be written."""

    __slots__ = ("_machine", "_memo", "inputs")

    def __init__(
        self,
        node: Node,
        inputs: Sequence[Any],
        machine: Machine | None = None,
        memo: dict[Hashable, Any] | None = None,
    ) -> None:
        self.node = node
        self.inputs = inputs
        self._machine = machine
        self._memo = memo

    def array(self, index: int) -> Array:
        array: Array | None = self.inputs[index] if index < len(self.inputs) else None
        if array is None:
            raise Broken(f"input {index} is missing")
        return array

    def optional(self, index: int) -> Array | None:
        array: Array | None = self.inputs[index] if index < len(self.inputs) else None
        return array

    def sequence(self, index: int) -> list[Array]:
        items: list[Array] = self.inputs[index]
        return items

    def dtype(self, index: int) -> DType:
        return self.array(index).dtype

    def shape(self, index: int) -> tuple[int, ...]:
        return self.array(index).shape

    def dims(self, index: int) -> tuple[int, ...]:
        return self.ints(index)

    def require(self, condition: Cond, why: str) -> None:
        if not condition:
            raise Broken(why)

    @property
    def machine(self) -> Machine:
        if self._machine is None:
            raise Unknown("this node can run only as part of a model")
        return self._machine

    def spare(self, index: int) -> Array | None:
        """A large input that nothing will read again, so that a kernel may write its result there."""
        if self._machine is not None and self._machine.may_overwrite(self.node, index):
            return self.array(index)
        return None

    def prepared(self, key: Hashable, indices: Sequence[int], prepare: Callable[[], T]) -> T:
        """`prepare()`, kept in the weight cache if the inputs it reads, at `indices`, are constants."""
        if self._memo is None or not all(map(self._is_constant, indices)):
            return prepare()
        slot: CacheSlot[T] = self._memo.get(key) or self._memo.setdefault(key, CacheSlot())
        if (result := slot.item) is not None:
            return result
        result = prepare()
        # Weights that needed no preparing are in the cache already.
        return result if any(result is operand for operand in self.inputs) else slot.keep(result)

    def settled(self, settle: Callable[[], T], operands: Sequence[int] | None = None) -> T:
        """`settle()`, remembered for as long as all inputs keep their shapes and `operands` their contents.

        By default, every input after the first is such an operand: a target, axes, paddings.
        """
        if self._memo is None:
            return settle()
        read = self.inputs[1:] if operands is None else [self.inputs[index] for index in operands]
        key = [x.shape for x in self.inputs if x is not None]
        for x in read:
            if x is not None and x.size > SMALL:
                return settle()
            key.append(x is None or x.tobytes())
        last = self._memo.get(_SETTLED)
        if last is None or last[0] != key:
            last = self._memo[_SETTLED] = key, settle()
        result: T = last[1]
        return result

    def _is_constant(self, index: int) -> bool:
        if not self.has(index):
            return True
        weights = self.node.input(index).constant
        return weights is not None and weights.cached is self.inputs[index]
