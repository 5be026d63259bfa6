"""Parameters, buffers and constants: strided views of raw storages, made when first needed."""

import math
from collections.abc import Hashable

import numpy as np

from shapestep.errors import LoadError
from shapestep.formats.pt2.archive import TOO_OLD, Archive
from shapestep.formats.pt2.records import Record, checked, dtype_of, integer
from shapestep.ir import Weights
from shapestep_kernels.arrays import Array, DType

_MOST_ELEMENTS = 1 << 40
_STRIDED = 7


class Store:
    """The stored tensors of one program, by their names in the torch module."""

    def __init__(self, archive: Archive, program: str) -> None:
        self.archive = archive
        self._entries: dict[str, tuple[str, Record]] = {}
        self._views: dict[Hashable, Weights] = {}
        self._is_raw = False
        for kind in ("weights", "constants"):
            config = f"data/{kind}/{program}_{kind}_config.json"
            if config in archive.members:
                self._is_raw = True
                for name, entry in archive.json(config)["config"].items():
                    self._entries[name] = f"data/{kind}/{entry['path_name']}", entry
        if "byteorder" in archive.members and bytes(archive.read("byteorder")) == b"big":
            raise LoadError(f"{archive.contents.label} is big-endian. Export it on a little-endian machine.")

    def weights(self, name: str, stated: Record) -> Weights:
        """`stated` is the graph's description of the tensor, which is all there is for a pickled one."""
        if not self._is_raw:
            return self._unread(name, stated, "is pickled", TOO_OLD)
        if name not in self._entries:
            raise self.archive.damaged(f"it lacks the tensor {name!r}")
        member, entry = self._entries[name]
        if entry["use_pickle"] or entry["tensor_meta"]["layout"] != _STRIDED:
            advice = "Make it a plain tensor, and export the model again."
            return self._unread(name, stated, "is pickled or sparse", advice)
        meta = entry["tensor_meta"]
        dtype, shape = _type_of(meta)
        if 0 in shape:
            return Weights.of(np.empty(shape, dtype))
        if self.archive.size(member) == 0:
            return self._unread(name, meta, "was saved without data", "Export the model with real weights.")
        strides, [offset] = _numbers(meta["strides"]), _numbers([meta["storage_offset"]])
        last = offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
        if (last + 1) * dtype.itemsize > self.archive.size(member):
            raise self.archive.damaged(f"the tensor {name!r} reaches beyond its storage")

        def read() -> Array:
            steps = [stride * dtype.itemsize * (size > 1) for size, stride in zip(shape, strides)]
            data = self.archive.locate(member)[offset * dtype.itemsize : (last + 1) * dtype.itemsize]
            return np.ndarray(shape, dtype, data, 0, steps)

        return self._views.setdefault((member, dtype, shape, strides, offset), Weights(dtype, shape, read))

    def _unread(self, name: str, meta: Record, why: str, advice: str) -> Weights:
        def refuse() -> Array:
            raise LoadError(
                f"The tensor {name!r} {why}, so its values cannot be read; shapes and drawing still work. "
                + advice
            )

        return Weights(*_type_of(meta), refuse)


def _type_of(meta: Record) -> tuple[DType, tuple[int, ...]]:
    shape = _numbers(meta["sizes"])
    if len(shape) > 32 or math.prod(size or 1 for size in shape) > _MOST_ELEMENTS:
        raise ValueError("a stored tensor is impossibly large")
    return dtype_of(meta["dtype"]), shape


def _numbers(sizes: object) -> tuple[int, ...]:
    numbers = tuple(integer(size["as_int"]) for size in checked(list, sizes))
    if min(numbers, default=0) < 0:
        raise ValueError("a stored tensor has a negative size, stride or offset")
    return numbers
