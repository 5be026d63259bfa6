"""Writing the IR as a TFLite or Circle file, with all that the old file held around the graph."""

import struct
from collections.abc import Iterator

from shapestep.errors import SaveError
from shapestep.formats.base import Types
from shapestep.formats.contents import Contents
from shapestep.formats.lite.archive import moved_archive
from shapestep.formats.lite.calls import Calls
from shapestep.formats.lite.encode import encode
from shapestep.formats.lite.format import LiteFormat
from shapestep.formats.lite.layout import Record
from shapestep.formats.lite.opcodes import identify
from shapestep.formats.lite.reader import LiteGraphReader, reporting_damage
from shapestep.formats.lite.schema import model_table
from shapestep.formats.lite.source import File, StoredModel, StoredSubgraph, StoredTensor
from shapestep.formats.lite.versions import STATED_RELEASE, first_release, stated_release
from shapestep.formats.lite.write_graphs import Subgraphs, Written
from shapestep.ir import Graph, Module, Value

_MEMORY_PLANS = {b"OfflineMemoryAllocation", b"ONE_execution_plan_table"}
_POSITIONAL_METADATA = {*_MEMORY_PLANS, b"model_control_dependencies", b"ONE_op_table", b"ONE_source_table"}
"""Metadata that refers to tensors or ops by their index."""


def serialize(module: Module, format: LiteFormat, declared: Types) -> Iterator[bytes | memoryview]:
    """The file, in chunks. `declared` holds the inferred types to write in."""
    source = module.native if isinstance(module.native, StoredModel) else _blank(module, format)
    size = 0
    try:
        with reporting_damage(source.file.name):
            model = _model(module, format, source, declared)
        for chunk in encode(model, model_table(format.name), format.identifier):
            size += len(chunk)
            yield chunk
    except (struct.error, OverflowError) as error:
        raise SaveError(f"An attribute does not fit its field in a {format.suffix} file: {error}.") from None
    yield moved_archive(source.file.contents, size)


def _blank(module: Module, format: LiteFormat) -> StoredModel:
    """Stands in for the file of a module that was built in memory."""
    model = {**model_table(format.name).defaults, "version": format.schema_version}
    model["subgraphs"] = [{"tensors": None, "operators": None}]
    return StoredModel(File(module.name, format.name, Contents(memoryview(b"")), model), 0, module.graph)


def _model(module: Module, format: LiteFormat, source: StoredModel, declared: Types) -> Record:
    file, calls = source.file, Calls(source.file)
    metadata = file.model["metadata"] or []
    is_as_read = _is_as_read(module.graph, source.graph)
    is_indexed = is_as_read and any(entry["name"] in _POSITIONAL_METADATA for entry in metadata)
    subgraphs = Subgraphs(file, format, calls.shared, keep_unused_tensors=is_indexed)
    places = {
        root: subgraphs.add(module.graph, declared)
        if root == source.index
        else subgraphs.add(LiteGraphReader(file, calls).graph(root, is_entry=True), {})
        for root in calls.roots
    }
    numbers = subgraphs.arrange(first=places[0])
    signatures = []
    for signature in file.signatures:
        place = places[signature["subgraph"]]
        record = _signature(signature, file, subgraphs.written[place])
        signatures.append({**record, "subgraph": numbers[place]})
    stale = _stale_metadata(subgraphs, is_as_read)
    if format.has_op_versions and _outgrows_stated_release(subgraphs, file):
        stale = stale | {STATED_RELEASE}
    buffers = subgraphs.buffers
    return {
        **file.model,
        "version": file.model["version"] if format.name == file.format else format.schema_version,
        "operator_codes": subgraphs.codes,
        "subgraphs": [subgraphs.written[place].record for place in numbers],
        "metadata_buffer": [buffers.add_metadata(file, at) for at in file.model["metadata_buffer"] or ()]
        or None,
        "metadata": [
            {**entry, "buffer": buffers.add_metadata(file, entry["buffer"])}
            for entry in metadata
            if entry["name"] not in stale
        ],
        "signatures": signatures,
        "buffers": buffers.records(),
        "external_buffer_groups": None,
        "external_buffers": None,
    }


def _is_as_read(graph: Graph, original: Graph) -> bool:
    """Whether the graph has the nodes that the file had, in the file's order."""
    same = (graph.nodes, graph.inputs, graph.outputs) == (original.nodes, original.inputs, original.outputs)
    return same and all(getattr(node.native, "index", None) == at for at, node in enumerate(graph.nodes))


def _stale_metadata(subgraphs: Subgraphs, is_as_read: bool) -> set[bytes]:
    if not is_as_read:
        return _POSITIONAL_METADATA
    for written in subgraphs.written:
        for value, tensor in zip(written.tensors.values, written.record["tensors"]):
            if isinstance(value.native, StoredTensor) and tensor["shape"] != (
                value.native.record["shape"] or ()
            ):
                return _MEMORY_PLANS
    return set()


def _outgrows_stated_release(subgraphs: Subgraphs, file: File) -> bool:
    """Passes never cause this, but an edit by hand may."""
    stated, old = stated_release(file), file.model["operator_codes"] or ()
    known = {(identify(code), code["version"]) for code in old}
    added = {(identify(code), code["version"]) for code in subgraphs.codes} - known
    return stated is not None and any(first_release(op, version) > stated for (_, op), version in added)


def _signature(signature: Record, file: File, written: Written) -> Record:
    """Point a signature's aliases at the new tensors. An alias whose tensor is gone is dropped."""
    record, graph = dict(signature), written.graph
    for side, values in (("inputs", graph.inputs), ("outputs", graph.outputs)):
        old = file.subgraphs[signature["subgraph"]][side] or ()
        moved = _moved(old, values, written.record[side], graph)
        entries = signature[side] or ()
        record[side] = [
            {**e, "tensor_index": moved[e["tensor_index"]]} for e in entries if e["tensor_index"] in moved
        ]
        # A signature runner can reach only what has an alias, so what a cut made an input or output gets one.
        kept = set(moved.values())
        added = {index: value for index, value in zip(written.record[side], values) if index not in kept}
        record[side] += [
            {"name": value.name.encode(), "tensor_index": index} for index, value in added.items()
        ]
    return record


def _moved(old: tuple[int, ...], values: tuple[Value, ...], new: list[int], graph: Graph) -> dict[int, int]:
    """The new index of each old input or output: by its record, or by name if a rewrite replaced that."""
    originals = graph.native.values if isinstance(graph.native, StoredSubgraph) else ()
    by_name = {originals[index].name: index for index in old if index < len(originals)}
    moved = {}
    for value, index in zip(values, new):
        if value.name in by_name:
            moved[by_name[value.name]] = index
        elif isinstance(value.native, StoredTensor) and value.native.index in old:
            moved.setdefault(value.native.index, index)
    return moved
