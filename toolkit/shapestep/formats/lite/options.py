"""A builtin op's options table as attrs, and back."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from shapestep.errors import SaveError
from shapestep.formats.lite import dtypes
from shapestep.formats.lite.layout import UNKNOWN, Blob, Kind, Numbers, Record, Scalar, String, Table
from shapestep.formats.lite.schema import enum, enum_names, options_table
from shapestep.ir import Graph, Node

UNIONS = {"builtin_options": "BuiltinOptions", "builtin_options_2": "BuiltinOptions2"}
"""The fields of an operator that may hold its options, with the enum of each."""

# Every other op's table is named after the op.
_SHARED_TABLES = {
    "Pool2DOptions": "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D",
    "ReducerOptions": "MEAN SUM REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ANY REDUCE_ALL",
    "RandomOptions": "RANDOM_STANDARD_NORMAL RANDOM_UNIFORM MULTINOMIAL",
    "MaximumMinimumOptions": "MAXIMUM MINIMUM",
    "Conv3DOptions": "CONV_3D_TRANSPOSE",
    "L2NormOptions": "L2_NORMALIZATION",
    "SequenceRNNOptions": "UNIDIRECTIONAL_SEQUENCE_RNN",
}
# The bindings hold enums as bare numbers, so which enum a field has is listed here.
_ENUMS = {
    "fused_activation_function": "ActivationFunctionType",
    "padding": "Padding",
    "weights_format": "FullyConnectedOptionsWeightsFormat",
    "kernel_type": "LSTMKernelType",
    "combiner": "CombinerType",
    "type": "LSHProjectionType",
    "reduce_function": "ReduceWindowFunction",
    "algorithm": "RngAlgorithm",
    "comparison_direction": "StablehloComparisonDirection",
    "compare_type": "StablehloComparisonType",
    "precision_config": "StablehloPrecisionConfig",
    "composite_attributes_format": "CustomOptionsFormat",
}
_MODE_ENUMS = {"MirrorPadOptions": "MirrorPadMode", "RoPEOptions": "RoPEMode"}
_TYPE_FIELDS = {
    "output_type",
    "out_type",
    "idx_out_type",
    "in_data_type",
    "out_data_type",
    "key_dtype",
    "value_dtype",
    "quantized_bias_type",
}
_SUBGRAPH_ATTRS = {
    "then_subgraph_index": "then_branch",
    "else_subgraph_index": "else_branch",
    "cond_subgraph_index": "cond",
    "body_subgraph_index": "body",
    "init_subgraph_index": "init",
    "decomposition_subgraph_index": "decomposition",
    "comparator_subgraph_index": "comparator",
    "update_computation_subgraph_index": "update_computation",
    "subgraph": "subgraph",
}
# A list of subgraphs becomes the attrs `branch_0`, `branch_1` and so on.
_SUBGRAPH_LISTS = {"branch_subgraph_indices": "branch", "called_computations": "computation"}
_ONLY_IF_SET = "quant_spec"


@cache
def _table_of(op: str) -> tuple[str, Table] | None:
    """The operator field that holds an op's options, and their layout."""
    shared = (name for name, ops in _SHARED_TABLES.items() if op in ops.split())
    wanted = next(shared, op.replace("_", "") + "Options").lower()
    for field, union in UNIONS.items():
        for name in enum(union):
            if name.lower() == wanted:
                return field, options_table(name)
    return None


def _stored_options(op: str, operator: Record) -> tuple[Table, Mapping[str, Any]] | None:
    """Like the runtimes, take a table of the wrong type for an absent one."""
    if (found := _table_of(op)) is None:
        return None
    field, layout = found
    name, record = operator.get(field) or ("", None)
    return layout, record if record is not None and name == layout.name else layout.defaults


def called_subgraphs(op: str, operator: Record) -> dict[str, int]:
    """The index of each subgraph that an operator calls, by the name of its attr."""
    _, record = _stored_options(op, operator) or (None, {})
    called = {}
    for field, value in record.items():
        if field in _SUBGRAPH_ATTRS:
            called[_SUBGRAPH_ATTRS[field]] = value
        elif field in _SUBGRAPH_LISTS:
            called.update({f"{_SUBGRAPH_LISTS[field]}_{n}": index for n, index in enumerate(value or ())})
    return called


def renumber_subgraphs(operator: Record, numbers: Mapping[int, int]) -> None:
    """Point a newly written operator at the final places of its subgraphs."""
    for _, record in filter(None, map(operator.get, UNIONS)):
        for field in record.keys() & _SUBGRAPH_ATTRS.keys():
            record[field] = numbers[record[field]]
        for field in record.keys() & _SUBGRAPH_LISTS.keys():
            record[field] = [numbers[index] for index in record[field]]


def read_options(op: str, operator: Record, format: str) -> dict[str, Any]:
    """Every field but those that name subgraphs."""
    if (found := _stored_options(op, operator)) is None:
        return {}
    layout, record = found
    return {
        field: _to_attr(layout, field, kind, record[field], format)
        for field, (_, kind) in layout.fields.items()
        if field not in _SUBGRAPH_ATTRS
        and field not in _SUBGRAPH_LISTS
        and (field != _ONLY_IF_SET or record[field])
    }


def write_options(node: Node, stored: Record, format: str, index_of: Callable[[Graph], int]) -> Record:
    """The operator's options fields. `stored` is the operator it was read from, if any."""
    attrs = {name: value for name, value in node.attrs.items() if name != "intermediates"}
    fields: Record = dict.fromkeys(UNIONS)
    if found := _table_of(node.op):
        union, layout = found
        record = {UNKNOWN: True} if UNKNOWN in (stored.get(union) or ("", {}))[1] else {}
        fields[union] = (layout.name, record | _take_fields(node, layout, attrs, format, index_of))
    if attrs:
        raise SaveError(f"{node.label} has the attribute {next(iter(attrs))!r}, which its op does not take.")
    return fields


def _take_fields(
    node: Node, layout: Table, attrs: dict[str, Any], format: str, index_of: Callable[[Graph], int]
) -> Record:
    """Move the attrs that the table has a field for into a record."""
    record: Record = {}
    for field, (_, kind) in layout.fields.items():
        if name := _SUBGRAPH_ATTRS.get(field):
            if not isinstance(attrs.get(name), Graph):
                raise SaveError(f"{node.label} needs a graph as its attribute {name!r}.")
            record[field] = index_of(attrs.pop(name))
        elif name := _SUBGRAPH_LISTS.get(field):
            record[field] = []
            while (graph := attrs.pop(f"{name}_{len(record[field])}", None)) is not None:
                record[field].append(index_of(graph))
        elif (value := attrs.pop(field, None)) is not None:
            try:
                record[field] = _to_field(layout, field, kind, value, format)
            except (KeyError, TypeError, ValueError):
                raise SaveError(f"{node.label} cannot have {value!r} as its attribute {field!r}.") from None
        elif not isinstance(kind, Scalar) and field != _ONLY_IF_SET:
            record[field] = b""  # LiteRT refuses an absent vector where it takes an empty one.
    return record


def _enum_of(layout: Table, field: str, kind: Kind) -> str | None:
    if field == "padding" and isinstance(kind, Numbers):  # StableHLO's are amounts.
        return None
    return _MODE_ENUMS.get(layout.name) if field == "mode" else _ENUMS.get(field)


def _to_attr(layout: Table, field: str, kind: Kind, value: Any, format: str) -> object:
    """A number that its enum does not have stays a number."""
    if isinstance(kind, String):
        return (value or b"").decode(errors="surrogateescape")
    if isinstance(kind, Blob):
        return bytes(value or b"")
    if field in _TYPE_FIELDS:
        dtype = dtypes.dtype_of(value, format)
        return value if dtype is None else dtype
    names = enum_names(name) if (name := _enum_of(layout, field, kind)) else {}
    if isinstance(kind, Numbers):
        return tuple(names.get(number, number) for number in value or ())
    return names.get(value, value)


def _to_field(layout: Table, field: str, kind: Kind, value: Any, format: str) -> object:
    if isinstance(kind, String):
        return str(value).encode(errors="surrogateescape")
    if isinstance(kind, Blob):
        return bytes(value)
    if field in _TYPE_FIELDS and not isinstance(value, int):
        return dtypes.code_of(np.dtype(value), format)
    numbers = enum(name) if (name := _enum_of(layout, field, kind)) else {}
    if isinstance(kind, Numbers):
        return [numbers[entry] if isinstance(entry, str) else entry for entry in value]
    return numbers[value] if isinstance(value, str) else value
