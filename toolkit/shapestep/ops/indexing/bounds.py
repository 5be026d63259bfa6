"""The requirement that indices lie inside their table."""

from shapestep.dims import Dim, Shape, all_of, any_of, complexity
from shapestep.ops import Extent, ShapeContext, Unknown
from shapestep.ops.core.shape_context import TableIndices
from shapestep.ops.layout.sizes import is_empty

_LONGEST_STATED_INDEX = 64
"""An index whose formula is more complex is left out of the requirements, and its limit is unknown."""


def require_inside(at: ShapeContext, indices: int, size: Dim, *, wraps: bool) -> None:
    """Require each element of an input to index an axis of this size. `wraps` allows negative ones."""
    _require(at, TableIndices(at.node.input(indices), size, wraps), at.shape(indices), at.extent(indices))


def indexed_sizes(at: ShapeContext, indices: int, sizes: Shape, *, wraps: bool) -> Shape:
    """Check an input whose last axis lists coordinates, and return the leading `sizes` that they index."""
    at.require(at.rank(indices) >= 1, "the indices must have at least 1 axis")
    shape, data = at.shape(indices), at.fact(indices).data
    depth = coordinate_count(at, indices, len(sizes))
    columns = at.fact(indices).columns or (at.extent(indices) if depth == 1 else None,) * depth
    for column, (size, extent) in enumerate(zip(sizes, columns)):
        if extent is None and data is not None and data.size:
            extent = Extent(int(data.array[..., column].min()), int(data.array[..., column].max()))
        _require(at, TableIndices(at.node.input(indices), size, wraps, column), shape, extent)
    return sizes[:depth]


def coordinate_count(at: ShapeContext, indices: int, most: int) -> int:
    count = at.solver.simplify(at.shape(indices)[-1])
    if not isinstance(count, int):
        raise Unknown(f"how many coordinates an index has, which is {count}")
    at.require(count <= most, f"an index cannot have more than {most} coordinates")
    return count


def _require(at: ShapeContext, lookup: TableIndices, shape: Shape, extent: Extent | None) -> None:
    size, wraps = lookup.size, lookup.wraps
    if extent is None or max(map(complexity, extent)) > _LONGEST_STATED_INDEX:
        at.scope.bound_indices(at, lookup)
        fits, why = size >= 1, "an empty axis cannot be indexed"
    else:
        fits = all_of(extent.greatest < size, extent.least >= (-size if wraps else 0))
        reach = extent.least if extent.least == extent.greatest else f"{extent.least} to {extent.greatest}"
        why = f"the indices ({reach}) must lie within an axis of {size}"
    if fits is not True:
        at.require(any_of(fits, is_empty(shape)), why)
