"""What all recurrent layers have in common."""

from collections.abc import Sequence

from shapestep.dims import Dim, Shape, product, total
from shapestep.ops import Op


class Recurrent(Op):
    """Runs a cell over the steps of input 0, whose last axis holds the features."""

    category = "layer"

    def matrices(self) -> Sequence[int]:
        """The inputs that are weight matrices, each used once per time step."""
        raise NotImplementedError

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        shapes = [inputs[index] for index in self.matrices() if index < len(inputs)]
        return 2 * product((inputs[0] or ())[:-1]) * total([product(shape) for shape in shapes if shape])
