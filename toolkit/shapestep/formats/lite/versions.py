"""TFLite's op versions, by which an older runtime refuses an op that it would run wrongly.

The rules are those of TensorFlow's op_version.cc, and the releases those of its runtime_version.cc,
for the ops that rewrites make or change.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from shapestep.formats.base import TypeOf
from shapestep.formats.lite.source import File, StoredData
from shapestep.ir import Node, Value

Release: TypeAlias = tuple[int, int]

OLDEST_RELEASE = (1, 14)
"""Earlier runtimes are not told apart from this one."""
STATED_RELEASE = b"min_runtime_version"
"""The key of the metadata in which the converter names the oldest runtime that loads a file."""


@dataclass(frozen=True)
class _Signature:
    """What the version of a node depends on."""

    node: Node
    type_of: TypeOf

    def input(self, index: int) -> Value | None:
        return self.node.inputs[index] if index < len(self.node.inputs) else None

    def dtype(self, index: int = 0) -> str:
        return str(self.type_of(value).dtype) if (value := self.input(index)) else ""

    def shape(self, index: int = 0) -> tuple[object, ...]:
        return (self.type_of(value).shape or ()) if (value := self.input(index)) else ()

    def has(self, *options: str, besides: object = 0) -> bool:
        return any(self.node.attrs.get(name, besides) not in (besides, "NONE") for name in options)

    def is_product(self, rows: str, weights: str) -> bool:
        return (self.dtype(0), self.dtype(1)) == (rows, weights)

    def scales(self, index: int) -> int:
        value = self.input(index)
        return value.quantization.scale.size if value and value.quantization else 0

    @property
    def rank(self) -> int:
        return len(self.shape())

    @property
    def is_hybrid(self) -> bool:
        return self.is_product("float32", "int8")

    @property
    def broadcasts_5d(self) -> bool:
        return self.shape(0) != self.shape(1) and max(self.rank, len(self.shape(1))) > 4

    @property
    def is_grouped(self) -> bool:
        channels = (*self.shape(0)[-1:], *self.shape(1)[-1:])
        return len({size for size in channels if isinstance(size, int)}) > 1

    @property
    def has_sparse_weights(self) -> bool:
        weights = (value := self.input(1)) and value.constant
        return bool(weights and isinstance(weights.native, StoredData) and weights.is_sparse)

    @property
    def scales_up(self) -> bool:
        """Whether a quantized product is rescaled by 1 or more."""
        values = (*self.node.inputs, *self.node.outputs)
        scales = [float(v.quantization.scale.flat[0]) for v in values if v and v.quantization]
        return len(scales) == 3 and scales[0] * scales[1] >= scales[2]


_BY_TYPE: dict[str, dict[str, int]] = {
    "ADD": {"int8": 2, "int64": 4},
    "AVERAGE_POOL_2D": {"int8": 2, "int16": 3},
    "BATCH_MATMUL": {"int8": 2, "int16": 3},
    "BROADCAST_TO": {"int8": 3, "int16": 3},
    "CONCATENATION": {"int8": 2, "int16": 3},
    "DEQUANTIZE": {"int8": 2, "int16": 3, "float16": 3, "int4": 6},
    "FLOOR_DIV": {"float32": 2, "int8": 3, "int16": 3},
    "FLOOR_MOD": {"int8": 2, "int16": 2},
    "GATHER": {"int8": 2, "bool": 3, "int16": 4, "int4": 7},
    "GELU": {"int8": 2, "uint8": 2},
    "MAXIMUM": {"int8": 2, "int16": 4},
    "MAX_POOL_2D": {"int8": 2, "int16": 3},
    "MEAN": {"int8": 2, "int16": 3},
    "MINIMUM": {"int8": 2, "int16": 4},
    "MIRROR_PAD": {"int8": 2, "int16": 3},
    "MUL": {"int8": 2, "int16": 4, "int64": 5, "complex64": 6, "uint32": 7},
    "PACK": {"int8": 2, "int16": 3},
    "PAD": {"int8": 2, "int16": 3},
    "PADV2": {"int8": 2, "int16": 3},
    "RELU": {"int8": 2, "uint8": 2, "int16": 3},
    "RELU6": {"int8": 2, "int16": 3},
    "RESIZE_BILINEAR": {"int8": 2, "int16": 4},
    "RESIZE_NEAREST_NEIGHBOR": {"int8": 2, "int16": 4},
    "SLICE": {"int8": 2, "object": 3, "int16": 4, "uint32": 6},
    "SPLIT_V": {"int8": 2},
    "SQUEEZE": {"object": 2},
    "STRIDED_SLICE": {"int8": 2, "bool": 3, "object": 5, "uint32": 7},
    "SUB": {"int8": 2, "int64": 4},
    "TILE": {"object": 2, "int8": 3},
    "TRANSPOSE": {"int8": 2, "bool": 3, "int16": 5},
    "UNPACK": {"int8": 2, "uint8": 2, "bool": 3, "int16": 4},
}
"""The version that each type of the first input needs."""

_CAST_TYPES = {"uint32": 2, "int8": 3, "uint16": 4, "float16": 5, "float64": 5}
_ACTIVATION, _ASYMMETRIC = "fused_activation_function", "asymmetric_quantize_inputs"

_BY_FEATURE: dict[str, Callable[[_Signature], dict[int, bool]]] = {
    "ADD": lambda op: {
        3: op.dtype() == "int16" and op.has("pot_scale_int16", besides=True),
        5: op.dtype() == "int16" and not op.scales(0),
    },
    "BATCH_MATMUL": lambda op: {4: op.is_hybrid and op.has(_ASYMMETRIC)},
    "BROADCAST_TO": lambda op: {2: True},
    "CAST": lambda op: {
        _CAST_TYPES.get(str(op.type_of(value).dtype), 1): True for value in (*op.node.reads, *op.node.results)
    },
    "CONV_2D": lambda op: {
        2: op.is_hybrid,
        3: op.is_product("int8", "int8"),
        5: op.is_hybrid and op.scales(1) > 1,
        6: op.is_grouped,
        7: op.is_product("int8", "int4"),
    },
    "DEPTHWISE_CONV_2D": lambda op: {
        2: op.has("dilation_w_factor", "dilation_h_factor", besides=1),
        3: op.is_product("int8", "int8"),
        4: op.is_hybrid,
        6: op.is_hybrid and op.scales(1) > 1,
        7: op.is_product("int8", "int4"),
    },
    "DEQUANTIZE": lambda op: {5: op.dtype() == "int8" and op.scales(0) > 1},
    "DIV": lambda op: {2: op.broadcasts_5d},
    "FULLY_CONNECTED": lambda op: {
        2: op.has("weights_format", besides="DEFAULT"),
        3: op.is_hybrid,
        4: op.is_product("int8", "int8"),
        5: op.has("keep_num_dims"),
        6: len(op.node.inputs) == 2,
        7: op.is_product("int16", "int16"),
        8: op.has_sparse_weights,
        9: op.is_hybrid and op.has(_ASYMMETRIC),
        10: op.is_product("int8", "int4"),
        12: op.is_hybrid and op.scales(1) > 1,
        13: op.is_product("int16", "int4"),
    },
    "GATHER": lambda op: {5: op.has("batch_dims"), 6: op.dtype(1) == "int16"},
    "MAXIMUM": lambda op: {3: op.broadcasts_5d},
    "MINIMUM": lambda op: {3: op.broadcasts_5d},
    "MUL": lambda op: {3: op.scales_up, 7: op.dtype() == "int16" and not op.scales(0)},
    "PAD": lambda op: {4: op.rank > 4},
    "PADV2": lambda op: {4: op.rank > 4},
    "RESIZE_BILINEAR": lambda op: {3: op.has("half_pixel_centers")},
    "RESIZE_NEAREST_NEIGHBOR": lambda op: {3: op.has("half_pixel_centers", "align_corners")},
    "SLICE": lambda op: {5: op.rank > 4},
    "STRIDED_SLICE": lambda op: {
        4: op.rank > 4,
        6: op.has("ellipsis_mask", "new_axis_mask"),
        8: op.has("offset"),
    },
    "SUB": lambda op: {
        3: op.broadcasts_5d,
        5: op.dtype() == "int16" and op.has("pot_scale_int16", besides=True),
    },
    "TRANSPOSE": lambda op: {4: op.rank > 4, 6: op.rank > 5},
    "TRANSPOSE_CONV": lambda op: {2: op.dtype(1) == "int8", 3: bool(op.input(3)), 4: op.has(_ACTIVATION)},
}
"""Whether a node uses what each version added."""

_RECENT = (2, 18)
"""Stands for any release from 2.13 up to this one."""

_RELEASES: dict[str, dict[int, Release]] = {
    "ADD": {3: (2, 4), 4: (2, 6), 5: _RECENT},
    "AVERAGE_POOL_2D": {3: (2, 3)},
    "BATCH_MATMUL": {1: (2, 3), 3: (2, 4), 4: (2, 5)},
    "BROADCAST_TO": {2: (2, 5)},
    "CAST": {2: (2, 7), 3: (2, 8), 4: (2, 9), 5: (2, 12)},
    "CONCATENATION": {3: (2, 3)},
    "CONV_2D": {4: (2, 3), 5: (2, 4), 6: (2, 9), 7: (2, 11)},
    "DEPTHWISE_CONV_2D": {4: (2, 2), 5: (2, 3), 7: (2, 11)},
    "DEQUANTIZE": {3: (1, 15), 5: (2, 7), 6: _RECENT},
    "DIV": {2: (2, 3)},
    "FLOOR_DIV": {3: _RECENT},
    "FLOOR_MOD": {2: _RECENT},
    "FULLY_CONNECTED": {5: (2, 0), 6: (2, 1), 7: (2, 3), 10: (2, 11), 11: (2, 17), 13: _RECENT},
    "GATHER": {3: (1, 15), 4: (2, 4), 5: (2, 5), 6: _RECENT, 7: _RECENT},
    "GELU": {1: (2, 9)},
    "HARD_SWISH": {1: (1, 15)},
    "MAXIMUM": {3: (2, 3)},
    "MAX_POOL_2D": {3: (2, 3)},
    "MEAN": {3: (2, 4)},
    "MINIMUM": {3: (2, 3)},
    "MIRROR_PAD": {2: (2, 3), 3: (2, 12)},
    "MUL": {3: (1, 15), 4: (2, 3), 5: (2, 6), 6: (2, 11), 7: _RECENT},
    "PACK": {3: (2, 3)},
    "PAD": {3: (2, 4), 4: (2, 6)},
    "PADV2": {3: (2, 4), 4: (2, 6)},
    "RELU": {2: (2, 1), 3: (2, 5)},
    "RELU6": {3: (2, 5)},
    "RESIZE_BILINEAR": {3: (2, 2), 4: (2, 5)},
    "RESIZE_NEAREST_NEIGHBOR": {3: (2, 3), 4: (2, 4)},
    "SLICE": {4: (2, 4), 5: (2, 5), 6: _RECENT},
    "SPLIT_V": {2: (2, 3)},
    "SQUEEZE": {2: (2, 5)},
    "STRIDED_SLICE": {3: (2, 1), 4: (2, 2), 5: (2, 5), 6: (2, 6), 7: _RECENT},
    "SUB": {3: (2, 3), 4: (2, 4)},
    "TILE": {2: (2, 2), 3: (2, 8)},
    "TRANSPOSE": {3: (1, 15), 4: (2, 3), 5: (2, 4), 6: (2, 12)},
    "TRANSPOSE_CONV": {2: (2, 2), 3: (2, 3), 4: (2, 13)},
    "UNPACK": {3: (2, 2), 4: (2, 3)},
}
"""The release that an op needs from each version on."""


def required_version(node: Node, type_of: TypeOf) -> int:
    """The oldest version of its op that has all that a node uses."""
    op = _Signature(node, type_of)
    features = _BY_FEATURE[node.op](op) if node.op in _BY_FEATURE else {}
    by_type = _BY_TYPE.get(node.op, {}).get(op.dtype(), 1)
    return max([by_type, *(version for version, is_used in features.items() if is_used)])


def first_release(op: str, version: int) -> Release:
    """The oldest runtime that loads this version of an op."""
    history = _RELEASES.get(op, {}).items()
    return max((release for since, release in history if since <= version), default=OLDEST_RELEASE)


def stated_release(file: File) -> Release | None:
    for entry in file.model["metadata"] or ():
        if entry["name"] == STATED_RELEASE:
            found = re.match(rb"(\d{1,4})\.(\d{1,4})", file.buffer(entry["buffer"]).data[:16])
            return max((int(found[1]), int(found[2])), OLDEST_RELEASE) if found else None
    return None
