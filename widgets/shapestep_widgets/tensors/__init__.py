"""The Tensors viewer: what tensors.js draws."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from shapestep.execute import describe_datum
from shapestep.ir import Graph, Quantization, Value
from shapestep.ops import Datum
from shapestep.session import SessionView
from shapestep_kernels.affine import dequantize
from shapestep_kernels.arrays import Array
from shapestep_widgets.tensors import views
from shapestep_widgets.tensors.statistics import number_statistics, number_text, text_statistics

_USUAL_RATE = 16000
_FEW = 32
"""A tensor with at most this many elements opens as a table."""
_SHORTEST_SOUND = 1000
_SPELT_OUT = 4
"""A result with no more elements than this says more as numbers than as a picture."""
_PREVIEW = (20, 40)


def describe_tensor(
    session: SessionView, graph: Graph, value: Value, datum: Datum, request: Mapping[str, Any]
) -> dict[str, Any]:
    """The request holds the viewer's controls. Those set for another tensor, or out of range, are dropped.

    They are `item` of a sequence, `raw`, `view`, the axes shown as `rows` and `columns`, an `index` on
    every axis (where a table starts, on those two), and `sound` to get samples to play. A view that the
    user has `chosen`, and `raw`, carry over to the next tensor.
    """
    chosen = request.get("chosen")
    if request.get("name", value.name) != value.name:
        request = {"view": chosen, "raw": request.get("raw")}
    state: dict[str, Any] = {"name": value.name, "chosen": chosen}
    shown: dict[str, Any] = {"request": state, "type": describe_datum(datum), "views": [], "notes": []}
    if isinstance(datum, list):
        shown["items"], state["item"] = len(datum), _within(request.get("item"), len(datum))
        datum = datum[state["item"]] if datum else None
        shown["notes"] += [] if datum is None else [f"Item {state['item']} is {describe_datum(datum)}."]
    if datum is None:
        return {**shown, "statistics": [], "nonfinite": [], "histogram": None}
    array = np.asarray(datum)
    if "int" in array.dtype.name and (quantization := value.quantization or _onnx_quantization(graph, value)):
        state["raw"] = bool(request.get("raw"))
        shown["notes"].append(_quantization_text(quantization))
        array = array if state["raw"] else _reals(array, quantization)
    if array.dtype.kind == "c":
        shown["notes"].append("Statistics and pictures show magnitudes.")
    numbers = _numbers(array)
    shown |= text_statistics(array) if numbers is None else number_statistics(numbers)
    if array.size:
        shown |= _view(array, numbers, request, state)
        shown["rate"] = _sample_rate(session, value)
    return shown


def preview(datum: Datum) -> dict[str, Any] | None:
    """A tensor's first slice in few enough numbers to send with every step."""
    numbers = _numbers(datum) if isinstance(datum, np.ndarray) and datum.size else None
    if numbers is None:
        return None
    if numbers.size <= _SPELT_OUT:
        words = ", ".join(map(number_text, numbers.ravel().tolist()))
        return {"text": f"[{words}]" if numbers.ndim else words}
    shape = numbers.shape
    view = _usual_view(shape, ["heatmap", "waveform"])
    cut = _Slice.asked({}, shape, is_line=view == "waveform")
    plane = cut.plane(numbers.reshape(shape))
    index = ", ".join(":" if axis in (cut.rows, cut.columns) else "0" for axis in range(numbers.ndim))
    drawn = (
        views.waveform(plane[0], _PREVIEW[1] * 3) if view == "waveform" else views.heatmap(plane, _PREVIEW)
    )
    return {**drawn, "index": index, "range": views.finite_range(plane)}


@dataclass(frozen=True)
class _Slice:
    """Two axes that are shown, or one, and an index on every axis."""

    rows: int | None
    columns: int
    index: list[int]

    @classmethod
    def asked(cls, request: Mapping[str, Any], shape: tuple[int, ...], *, is_line: bool) -> "_Slice":
        given = request.get("index") or ()
        index = [_within(given[axis] if axis < len(given) else 0, size) for axis, size in enumerate(shape)]
        # The two longest axes are the picture in NCHW and in NHWC alike.
        longest = sorted(range(len(shape)), key=lambda axis: (shape[axis], axis))[-1 if is_line else -2 :]
        usual = [*sorted(longest, reverse=True), *range(len(shape))]
        columns = request["columns"] if request.get("columns") in usual else usual[0]
        others = (axis for axis in (request.get("rows"), *usual) if axis in usual and axis != columns)
        return cls(None if is_line else next(others, None), columns, index)

    @property
    def origin(self) -> tuple[int, int]:
        return 0 if self.rows is None else self.index[self.rows], self.index[self.columns]

    def plane(self, array: Array) -> Array:
        kept = (self.rows, self.columns)
        part = array[tuple(slice(None) if axis in kept else at for axis, at in enumerate(self.index))]
        return part[np.newaxis] if self.rows is None else part.T if self.rows > self.columns else part


def _view(
    array: Array, numbers: Array | None, request: Mapping[str, Any], state: dict[str, Any]
) -> dict[str, Any]:
    """The chosen view of one slice. The controls as they were understood go into `state`."""
    offered = ["table"] if numbers is None or array.size == 1 else ["heatmap", "table", "waveform"]
    shape = array.shape or (1,)
    view = request.get("view") if request.get("view") in offered else _usual_view(shape, offered)
    cut = _Slice.asked(request, shape, is_line=view == "waveform")
    state |= {"view": view, "rows": cut.rows, "columns": cut.columns, "index": cut.index}
    shown: dict[str, Any] = {"views": offered, "shape": list(array.shape)}
    if view == "table" or numbers is None:
        return {**shown, "table": views.table(cut.plane(array.reshape(shape)), cut.origin)}
    plane = cut.plane(numbers)
    if view == "heatmap":
        return {**shown, "heatmap": views.heatmap(plane)}
    playable = min(plane.size, views.MOST_SAMPLES) if plane.size >= _SHORTEST_SOUND else 0
    sound = views.sound(plane[0]) if playable and request.get("sound") else None
    return {**shown, "waveform": views.waveform(plane[0]), "playable": playable, "sound": sound}


def _usual_view(shape: tuple[int, ...], offered: list[str]) -> str:
    size = int(np.prod(shape))
    if len(offered) == 1 or size <= _FEW:
        return "table"
    is_signal = max(shape) == size or (max(shape) >= _USUAL_RATE / 2 and size <= 8 * max(shape))
    return "waveform" if is_signal else "heatmap"


def _within(position: object, size: int) -> int:
    return max(min(int(position), size - 1), 0) if isinstance(position, int | float) else 0


def _numbers(array: Array) -> Array | None:
    """The tensor in a real type that NumPy reduces natively; None for strings."""
    if array.dtype.kind in "OUS":
        return None
    if array.dtype.kind == "c":
        return np.asarray(np.abs(array))
    if array.dtype.kind == "b":
        return array.view(np.uint8)
    if array.dtype.isbuiltin == 1:
        return array
    return array.astype(np.int8 if "int" in array.dtype.name else np.float32)


def _reals(array: Array, how: Quantization) -> Array:
    return dequantize(array, how.scale, how.zero_point, how.axis, how.block_size)


def _onnx_quantization(graph: Graph, value: Value) -> Quantization | None:
    """ONNX keeps the scale not on the tensor but on the node that makes or reads it."""
    maker = graph.producers.get(value)
    nodes = [n for n in graph.consumers.get(value, ()) if n.op == "DequantizeLinear" and n.inputs[0] is value]
    for node in [*nodes, *([maker] if maker and maker.op == "QuantizeLinear" else [])]:
        given = [operand.constant for operand in node.inputs[1:3] if operand is not None]
        arrays = [weights.array for weights in given if weights is not None]
        if arrays and len(arrays) == len(given):
            zero_point = arrays[1].astype(np.int32) if arrays[1:] else np.zeros((), np.int32)
            axis, block_size = node.attrs.get("axis", 1), node.attrs.get("block_size", 0)
            return Quantization(arrays[0].astype(np.float32), zero_point, axis, block_size)
    return None


def _quantization_text(how: Quantization) -> str:
    if how.scale.size > 1:
        blocks = f", in blocks of {how.block_size}" if how.block_size else ""
        return f"Quantized with {how.scale.size:,} scales along axis {how.axis}{blocks}."
    zero = int(how.zero_point.flat[0])
    steps = f"(raw {'-' if zero > 0 else '+'} {abs(zero)})" if zero else "raw"
    return f"real = {number_text(float(how.scale.flat[0]))} × {steps}"


def _sample_rate(session: SessionView, value: Value) -> int:
    rates = session.run_options.feeds.sample_rates
    return rates.get(value) or next(iter(rates.values()), _USUAL_RATE)
