"""An ONNX file, binary or text, to a `Module`."""

from __future__ import annotations

import itertools
import re
from functools import partial
from typing import NamedTuple

import onnx
from google.protobuf import json_format, text_format
from google.protobuf.message import DecodeError, EncodeError
from onnx import ModelProto

from shapestep.errors import FileChangedError, LoadError
from shapestep.formats.contents import Contents
from shapestep.formats.onnx.format import Syntax
from shapestep.formats.onnx.functions import local_functions
from shapestep.formats.onnx.graph_reader import MAX_NESTING, OnnxGraphReader
from shapestep.formats.onnx.names import opsets_of
from shapestep.formats.onnx.wire import ByteRange, CutShort, skeleton_of
from shapestep.formats.sniff import not_a_model
from shapestep.formats.weight_files import WeightFiles
from shapestep.ir import Module

FIRST_IR_WITH_DEFAULTS = 4
"""Before this IR version every initializer is listed as an input, and is a constant all the same."""

_MAX_TEXT_NESTING = 100
_QUOTED_OR_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*+"?|#[^\n]*|([(\[{])|([)\]}])', re.DOTALL)


class ModelRecord(NamedTuple):
    """The `native` of a module."""

    proto: ModelProto
    """The model as parsed, in which large initializers have no data."""
    files: WeightFiles


def snapshot(proto: ModelProto) -> Contents:
    """The bytes of a proto whose owner may go on to change it."""
    if not proto.HasField("graph"):
        raise LoadError("The ModelProto has no graph. Build it with onnx.helper.make_model.")
    try:
        return Contents(memoryview(proto.SerializeToString()))
    except (EncodeError, ValueError):
        raise LoadError(
            "The ModelProto is over 2 GB or nested too deeply to serialize. "
            "Save a large one with external data and load it by its path."
        ) from None


def read(contents: Contents, syntax: Syntax) -> Module:
    proto, spans = _parse_binary(contents) if syntax == "protobuf" else (_parse_text(contents, syntax), {})
    if not proto.HasField("graph"):
        raise not_a_model(contents)
    opsets, files = _opsets(proto, contents), WeightFiles(contents.path)
    reader = OnnxGraphReader(opsets, files, has_defaults=proto.ir_version >= FIRST_IR_WITH_DEFAULTS)
    raw_data = {index: partial(contents.read, *span) for index, span in spans.items()}
    try:
        graph = reader.graph(proto.graph, raw_data=raw_data)
        functions = local_functions(proto, opsets, files)
    except FileChangedError:
        raise
    except LoadError as error:
        raise LoadError(f"{contents.label} cannot be loaded. {error}") from None
    record = ModelRecord(proto, files)
    return Module("onnx", graph, contents.name, opsets, functions, path=contents.path, native=record)


def _opsets(proto: ModelProto, contents: Contents) -> dict[str, int]:
    if proto.opset_import:
        return opsets_of(proto.opset_import)
    if proto.ir_version in (1, 2):  # Opset imports came with IR 3.
        return {"onnx": 1}
    if not proto.ir_version:
        raise not_a_model(contents)
    raise LoadError(
        f"{contents.label} does not say which opset it uses, so its ops have no meaning. "
        "It may be truncated: download or export it again."
    )


def _parse_binary(contents: Contents) -> tuple[ModelProto, dict[int, ByteRange]]:
    data = contents.data
    try:
        with contents.open() as file:
            skeleton = skeleton_of(file, len(data))
        return ModelProto.FromString(skeleton.serialized), skeleton.spans
    except (ValueError, DecodeError) as error:
        # Real files open with a small ir_version, and then the tag of a string or of the graph.
        if not re.match(rb"\x08[\x01-\x1f]([\x12\x1a\x22\x28\x32\x3a\x42]|$)", bytes(data[:3])):
            raise not_a_model(contents) from None
        if isinstance(error, CutShort):
            problem = f"is truncated: it has {len(data):,} bytes and needs at least {error.needed:,}"
        else:
            problem = f"is damaged, or its subgraphs are nested more than {MAX_NESTING} deep"
        raise LoadError(
            f"{contents.label} starts like an ONNX model but {problem}. Download or export it again."
        ) from None


def _parse_text(contents: Contents, syntax: Syntax) -> ModelProto:
    try:
        source = str(contents.data[:], "utf-8-sig")
        if syntax == "json":
            return json_format.Parse(source, ModelProto())
        if syntax == "textproto":
            return text_format.Parse(source, ModelProto())
        _check_nesting(source)
        return onnx.parser.parse_model(source)
    except (
        json_format.Error,
        text_format.Error,
        onnx.parser.ParseError,
        DecodeError,
        ValueError,
        IndexError,
        RuntimeError,
    ) as error:
        detail = " ".join(str(error).split())[:300]
        raise LoadError(
            f"{contents.label} looks like ONNX as {syntax}, but does not parse: {detail}"
        ) from None


def _check_nesting(source: str) -> None:
    """onnx parses its own syntax by recursion in C++, where a full stack kills the process."""
    steps = (bool(opens) - bool(closes) for opens, closes in _QUOTED_OR_BRACKET.findall(source))
    if max(itertools.accumulate(steps), default=0) > _MAX_TEXT_NESTING:
        raise ValueError(f"brackets are nested more than {_MAX_TEXT_NESTING} deep")
