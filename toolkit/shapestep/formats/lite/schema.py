"""The TFLite and Circle schemas.

Op codes, enums and the options tables come from circle-schema. The few tables that frame a model are
spelt out here, because that is where the two formats give the same slot or tag different meanings.
"""

import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from circle_schema.v0_10 import circle

from shapestep.formats.lite.layout import Blob, Kind, Numbers, Scalar, String, Table, Tables, Union, table

_STRUCT_CODES = {
    "Bool": "?",
    "Int8": "b",
    "Uint8": "B",
    "Int32": "i",
    "Uint32": "I",
    "Int64": "q",
    "Float32": "f",
}
_TFLITE_NAMES = {"adjoint_lhs": "adj_x", "adjoint_rhs": "adj_y"}


@cache
def enum(name: str) -> Mapping[str, int]:
    """The members of one of the schema's enums."""
    members = vars(getattr(getattr(circle, name), name))
    return {member: number for member, number in members.items() if not member.startswith("_")}


@cache
def enum_names(name: str) -> Mapping[int, str]:
    return {number: member for member, number in enum(name).items()}


class _LayoutRecorder:
    """Stands in for a flatbuffer builder, to learn a table's layout from the way it packs itself."""

    def __init__(self) -> None:
        self.fields: list[tuple[int, Kind]] = []
        self._objects: list[Kind] = []

    def __getattr__(self, method: str) -> Callable[..., int]:
        return lambda *arguments: self._note(method, *arguments)

    def _note(self, method: str, *arguments: Any) -> int:
        code = _STRUCT_CODES.get(method.removeprefix("Prepend").removesuffix("Slot"))
        if method == "CreateString":
            self._objects.append(String())
        elif method == "PrependUOffsetTRelativeSlot":
            self.fields.append((arguments[0], self._objects.pop(0)))
        elif code and method.endswith("Slot"):
            self.fields.append((arguments[0], Scalar(code, arguments[2])))
        elif code:
            self._objects.append(Blob() if code == "B" else Numbers(code))
        return 0


@cache
def options_table(name: str) -> Table:
    """The layout of an op's options, under TFLite's field names."""
    sample, recorder = getattr(getattr(circle, name), name + "T")(), _LayoutRecorder()
    vars(sample).update({field: [0] for field, default in vars(sample).items() if default is None})
    sample.Pack(recorder)
    names = [re.sub("(?=[A-Z])", "_", field).lower() for field in vars(sample)]
    fields = {
        _TFLITE_NAMES.get(name, name): field for name, field in zip(names, recorder.fields, strict=True)
    }
    if name == "FullyConnectedOptions":
        fields["quant_spec"] = (5, Blob())  # Only TFLite has it.
    return Table(name, fields)


def _options(union: str) -> Union:
    return Union({tag: options_table(name) for name, tag in enum(union).items() if tag})


_BOOL, _BYTE, _INT, _UINT, _ULONG = map(Scalar, "?biIQ")
_INTS, _FLOATS = Numbers("i"), Numbers("f", is_long=True)


def _quantization(format: str) -> Table:
    custom = table("CustomQuantization", custom=Blob())
    blocks = {"scales": _INT, "zero_points": _INT, "block_size": _INT}
    blockwise = table("BlockwiseQuantization", **blocks, block_shape=_INTS)
    if format == "tflite":
        details = {1: custom, 2: blockwise, 3: table("MultiAxisQuantization", **blocks, dimensions=_INTS)}
    else:
        details = {1: custom, 2: table("MXQuantization", axis=_INT), 3: blockwise}
    return table(
        "QuantizationParameters",
        min=_FLOATS,
        max=_FLOATS,
        scale=_FLOATS,
        zero_point=Numbers("q", is_long=True),
        details=Union(details),
        quantized_dimension=_INT,
    )


def _sparsity() -> Table:
    vectors = {1: ("Int32Vector", "i"), 2: ("Uint16Vector", "H"), 3: ("Uint8Vector", "B")}
    indices = Union({tag: table(name, values=Numbers(code, True)) for tag, (name, code) in vectors.items()})
    level = table("DimensionMetadata", format=_BYTE, dense_size=_INT, segments=indices, indices=indices)
    return table("SparsityParameters", traversal_order=_INTS, block_map=_INTS, levels=Tables(level))


def _tensor(format: str) -> Table:
    return table(
        "Tensor",
        shape=_INTS,
        type=_BYTE,
        buffer=_UINT,
        name=String(),
        quantization=_quantization(format),
        is_variable=_BOOL,
        sparsity=_sparsity(),
        shape_signature=_INTS,
        has_rank=_BOOL,
        variant_tensors=Tables(table("VariantSubType", shape=_INTS, type=_BYTE, has_rank=_BOOL)),
        **({"external_buffer": _UINT} if format == "tflite" else {"compression_type": _BYTE}),
    )


def _operator() -> Table:
    return table(
        "Operator",
        opcode_index=_UINT,
        inputs=_INTS,
        outputs=_INTS,
        builtin_options=_options("BuiltinOptions"),
        custom_options=Blob(),
        custom_options_format=_BYTE,
        mutating_variable_inputs=Numbers("?"),
        intermediates=_INTS,
        large_custom_options_offset=_ULONG,
        large_custom_options_size=_ULONG,
        builtin_options_2=_options("BuiltinOptions2"),
        debug_metadata_index=Scalar("i", -1),
    )


@cache
def subgraph_table(format: str) -> Table:
    return table(
        "SubGraph",
        tensors=Tables(_tensor(format)),
        inputs=_INTS,
        outputs=_INTS,
        operators=Tables(_operator()),
        name=String(),
        **({"data_format": _BYTE} if format == "circle" else {}),
        debug_metadata_index=Scalar("i", -1),
    )


@cache
def model_table(format: str) -> Table:
    code = table("OperatorCode", narrow_code=_BYTE, custom_code=String(), version=Scalar("i", 1), code=_INT)
    aliases = Tables(table("TensorMap", name=String(), tensor_index=_UINT))
    signature = table("SignatureDef", inputs=aliases, outputs=aliases, key=String(), tag=None, subgraph=_UINT)
    external = table("ExternalBuffer", id=_UINT, group=_UINT, offset=_ULONG, length=_ULONG, packing=String())
    return table(
        "Model",
        version=_UINT,
        operator_codes=Tables(code),
        subgraphs=Tables(subgraph_table(format)),
        description=String(),
        buffers=Tables(table("Buffer", data=Blob(), offset=_ULONG, size=_ULONG)),
        metadata_buffer=_INTS,
        metadata=Tables(table("Metadata", name=String(), buffer=_UINT)),
        signatures=Tables(signature),
        external_buffer_groups=Tables(table("ExternalBufferGroup", name=String())),
        external_buffers=Tables(external),
    )
