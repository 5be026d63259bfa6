"""Inputs from files: .npy, .npz, ONNX .pb and WAV, told apart by their content."""

import io
import os
import zipfile
from dataclasses import dataclass

import numpy as np

from shapestep.dims import Shape, format_shape
from shapestep.errors import LoadError, UsageError
from shapestep.execute.inputs.wav import Audio, is_wav, read_wav
from shapestep.formats.contents import as_path
from shapestep_kernels.arrays import Array, DType

_DAMAGED = (ValueError, EOFError, OSError, zipfile.BadZipFile, MemoryError, NotImplementedError, SyntaxError)


@dataclass(frozen=True)
class InputFile:
    """The bytes of a file that holds inputs, whether from disk or from an upload."""

    name: str
    data: bytes

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> "InputFile":
        try:
            return cls(os.fspath(path), as_path(path).read_bytes())
        except OSError as error:
            raise LoadError(f"Cannot read the input file {os.fspath(path)!r}: {error.strerror}.") from None

    def contents(self) -> Array | Audio | dict[str, Array]:
        if is_wav(self.data):
            return read_wav(self.data, repr(self.name))
        if self.data.startswith((b"\x93NUMPY", b"PK")):
            return self._numpy()
        return self._tensor_proto()

    def _numpy(self) -> Array | dict[str, Array]:
        try:
            loaded = np.load(io.BytesIO(self.data), allow_pickle=False)
            return (
                loaded if isinstance(loaded, np.ndarray) else {key: np.asarray(loaded[key]) for key in loaded}
            )
        except _DAMAGED as error:
            cause = "it holds Python objects, which are unsafe to load" if "pickle" in str(error) else error
            raise LoadError(
                f"Cannot read {self.name!r}: {cause}. Save a plain array with numpy.save."
            ) from None

    def _tensor_proto(self) -> Array:
        import onnx
        from google.protobuf.message import DecodeError

        try:
            tensor = onnx.TensorProto.FromString(self.data)
            if tensor.data_type and tensor.data_location != onnx.TensorProto.EXTERNAL:
                return onnx.numpy_helper.to_array(tensor)
        except (DecodeError, ValueError, KeyError, TypeError):
            pass
        raise LoadError(
            f"{self.name!r} is no .npy, .npz, WAV or ONNX tensor (.pb) file. Convert it to one of those."
        )


def fit_audio(audio: Audio, shape: Shape | None, dtype: DType | None) -> tuple[Array, str]:
    """Lay audio out as an input wants it. Also returns a note on what was done to it, if anything."""
    if dtype is not None and dtype.kind in "iub" and dtype != np.int16:
        raise UsageError(f"Audio goes to an input of floats or int16, and this one holds {dtype}.")
    samples, (frames, channels) = audio.samples, audio.samples.shape
    wanted = (frames,) if shape is None else shape
    dynamic = [axis for axis, dim in enumerate(wanted) if not isinstance(dim, int)]
    long = [axis for axis, dim in enumerate(wanted) if isinstance(dim, int) and dim not in (1, channels)]
    if len(long) > 1 or not 1 <= len(long + dynamic) <= 3:  # At most a batch, channels and time.
        raise UsageError(f"Audio does not fit an input of {format_shape(shape)}. Compute its features first.")
    time_axis = (long or dynamic)[-1]
    channel_axis = next((axis for axis, dim in enumerate(wanted) if dim == channels > 1), None)
    layout = [
        frames if axis == time_axis else channels if axis == channel_axis else 1
        for axis in range(len(wanted))
    ]
    note = f"its {channels} channels were mixed to mono" if channels > 1 and channel_axis is None else ""
    if channel_axis is None:
        samples = samples.mean(axis=1)
    elif channel_axis < time_axis:
        samples = samples.T
    if dtype == np.int16:
        samples = np.clip(np.rint(samples * 32768), -32768, 32767).astype(np.int16)
    return samples.reshape(layout), note
