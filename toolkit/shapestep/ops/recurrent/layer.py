"""What all recurrent layers have in common."""

from collections.abc import Sequence
from typing import ClassVar

from shapestep.dims import Dim, Shape, product, total
from shapestep.ops import Op


class Recurrent(Op):
    """Runs a cell over the steps of input 0, whose last axis holds the features."""

    category = "layer"
    lengths_input: ClassVar[int | None] = None
    """The input that lists each sequence's length."""

    def matrices(self) -> Sequence[int]:
        """The inputs that are weight matrices, each used once per time step."""
        raise NotImplementedError

    @property
    def batch_axis(self) -> int | None:
        """Of input 0 and of the initial states. None where the states are variables of a fixed shape."""
        return None

    def initial_states(self) -> Sequence[int]:
        """The inputs that hold them."""
        return ()

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        shapes = [inputs[index] for index in self.matrices() if index < len(inputs)]
        return 2 * product((inputs[0] or ())[:-1]) * total([product(shape) for shape in shapes if shape])
