"""Reading WAV files. The standard library's reader takes no floats and no extensible header."""

import struct
from typing import NamedTuple

import numpy as np

from shapestep.errors import LoadError
from shapestep_kernels.arrays import Array

_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_UNKNOWN_SIZE = 0x7F000000
"""A streaming writer cannot know the size of its data, and states one at least this large."""


class Audio(NamedTuple):
    samples: Array
    """float32 from -1 to 1, as [frames, channels]."""
    rate: int


def is_wav(data: bytes) -> bool:
    return data[:4] in (b"RIFF", b"RF64") and data[8:12] == b"WAVE"


def read_wav(data: bytes, name: str) -> Audio:
    chunks = _chunks(data)
    header = chunks.get(b"fmt ", b"")
    if len(header) < 16 or b"data" not in chunks:
        raise LoadError(f"{name} is a WAV file that is cut short or damaged. Export it again.")
    encoding, channels, rate, _, _, bits = struct.unpack_from("<HHIIHH", header)
    if encoding == _EXTENSIBLE and len(header) >= 26:
        (encoding,) = struct.unpack_from("<H", header, 24)
    known = (encoding == _PCM and bits in (8, 16, 24, 32)) or (encoding == _FLOAT and bits in (32, 64))
    if not known or not channels or not rate:
        raise LoadError(
            f"{name} is compressed or unusual (encoding {encoding}, {bits} bits, {channels} channels). "
            "Convert it to PCM, for example with `ffmpeg -i IN OUT.wav`."
        )
    frame = channels * bits // 8
    payload = chunks[b"data"]
    samples = _decoded(payload[: len(payload) // frame * frame], encoding, bits // 8)
    return Audio(samples.reshape(-1, channels), rate)


def _chunks(data: bytes) -> dict[bytes, bytes]:
    chunks: dict[bytes, bytes] = {}
    offset = 12
    while offset + 8 <= len(data):
        tag, size = struct.unpack_from("<4sI", data, offset)
        if tag == b"data" and size < _UNKNOWN_SIZE and size > len(data):
            break  # Cut short. Some writers count the header in the size, so that much is tolerated.
        chunks.setdefault(tag, data[offset + 8 : offset + 8 + size])
        offset += 8 + size + size % 2
    return chunks


def _decoded(payload: bytes, encoding: int, width: int) -> Array:
    if encoding == _FLOAT:
        return np.frombuffer(payload, f"<f{width}").astype(np.float32)
    raw = np.frombuffer(payload, np.uint8).reshape(-1, width)
    if width == 1:
        return (raw[:, 0].astype(np.float32) - 128) / 128
    wide = np.zeros((len(raw), 4), np.uint8)
    wide[:, 4 - width :] = raw
    return np.asarray(wide.view("<i4")[:, 0] / 2**31, np.float32)
