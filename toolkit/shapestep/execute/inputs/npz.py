"""Writing named tensors as an .npz file that loads without pickle."""

import zipfile
from collections.abc import Iterator, Mapping
from typing import BinaryIO

import numpy as np

from shapestep.ops import Datum
from shapestep_kernels.arrays import Array


def write_npz(tensors: Mapping[str, Datum], file: BinaryIO) -> None:
    # Not numpy.savez, which takes names as keywords and would choke on a tensor called "file".
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in _flattened(tensors):
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, _storable(array), allow_pickle=False)


def _flattened(tensors: Mapping[str, Datum]) -> Iterator[tuple[str, Array]]:
    for name, datum in tensors.items():
        if isinstance(datum, list):
            yield from ((f"{name}.{index}", item) for index, item in enumerate(datum))
        elif datum is not None:
            yield name, datum


def _storable(array: Array) -> Array:
    """.npy holds no Python strings, and none of the small types that NumPy itself lacks."""
    if array.dtype.kind == "O":
        return np.array(array.tolist()).reshape(array.shape)
    if array.dtype.type.__module__ != "numpy":
        return array.astype(np.int8 if "int" in array.dtype.name else np.float32)
    return array
