"""Op versions decide which runtimes load a TFLite file."""

import re
from dataclasses import replace

import numpy as np
import pytest

import shapestep
from shapestep import formats
from shapestep.examples import example_path
from shapestep.formats.lite.versions import first_release, required_version, stated_release
from support.corpus import listed_models
from support.lite_files import made, packed, unpacked
from support.rewritten import LiteGraph, saved


def deconvolution_with_relu(runtime=None):
    g, filters = LiteGraph((1, 4, 4, 2)), np.ones((3, 3, 3, 2), np.float32)
    g("RELU", g("TRANSPOSE_CONV", [1, 4, 4, 3], filters, g.x, stride_w=1, stride_h=1, padding="SAME"))
    record = unpacked(g.file())
    if runtime:
        record.metadata = [made("Metadata", name="min_runtime_version", buffer=len(record.buffers))]
        record.buffers.append(made("Buffer", data=list(runtime.ljust(16, b"\0"))))
    return shapestep.load(packed(record))


def versions(model):
    return [(node.op, node.version) for node in shapestep.load(saved(model)).module.graph.nodes]


@pytest.mark.parametrize("runtime", [None, b"2.13.0"])
def test_a_fused_activation_makes_a_transposed_convolution_version_4(runtime):
    assert versions(deconvolution_with_relu(runtime).optimize().model) == [("TRANSPOSE_CONV", 4)]


def test_a_pass_does_not_ask_for_a_newer_runtime_than_the_file_states():
    assert versions(deconvolution_with_relu(b"2.11.0").optimize().model) == [
        ("TRANSPOSE_CONV", 1),
        ("RELU", 1),
    ]


def test_an_edit_that_outgrows_the_stated_runtime_drops_the_statement():
    module = deconvolution_with_relu(b"2.11.0").module
    first, second = module.graph.nodes
    graph = replace(module.graph, nodes=(first.with_attr("fused_activation_function", "RELU"), second))
    assert unpacked(formats.to_bytes(module)).metadata
    assert not unpacked(formats.to_bytes(module.with_graph(graph))).metadata


CONVERTED = [each.path for each in listed_models() if re.fullmatch(r"lite/(?!.*int16).*tflite", each.name)]
"""The 16-bit quantizer leaves some ops at their 8-bit version, so its files are no reference."""


@pytest.mark.parametrize("path", [example_path("yamnet"), *CONVERTED], ids=lambda path: path.name)
def test_no_version_or_release_is_later_than_the_converters(path):
    module = formats.read(path)
    stated = stated_release(module.native.file)
    for node in module.graph.all_nodes():
        version = required_version(node, lambda value: value.declared)
        assert version <= node.version, node
        assert stated is None or first_release(node.op, version) <= stated, node


def test_a_static_file_made_dynamic_still_allocates_before_any_resize():
    from ai_edge_litert.interpreter import Interpreter

    g = LiteGraph((1, 8, 8, 2))
    g("CONV_2D", g.x, np.ones((1, 5, 5, 2), np.float32), [0.0], stride_w=1, stride_h=1, padding="VALID")
    model = shapestep.load(g.file()).override(shapes={"x": [1, "H", "W", 2]}).resized()
    runtime = Interpreter(model_content=saved(model))
    runtime.allocate_tensors()
    [details] = runtime.get_input_details()
    assert (details["shape"].tolist(), details["shape_signature"].tolist()) == ([1, 8, 8, 2], [1, -1, -1, 2])
