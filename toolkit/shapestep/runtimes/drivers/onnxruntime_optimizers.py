"""onnxruntime's graph optimizers. It has no API that lists them, so their names are read from its log."""

import os
import re
import tempfile
from collections.abc import Iterator, Sequence

import onnx
import onnxruntime

_APPLIED = re.compile(rb"GraphTransformer (\w+) modified: ([01])")


def optimize(model: str, disabled: Sequence[str], target: str | None = None) -> dict[str, object]:
    """Load a model, and save the optimized graph as `target`.

    The answer has each transformer that ran, in order, with whether it changed the graph, and any error.
    """
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 1
    options.add_session_config_entry("session.disable_prepacking", "1")
    if target:
        options.optimized_model_filepath = target
        weights = f"{os.path.basename(target)}.data"
        options.add_session_config_entry("session.optimized_model_external_initializers_file_name", weights)
    error, stderr = None, os.dup(2)
    with tempfile.TemporaryFile() as log:
        os.dup2(log.fileno(), 2)
        try:
            onnxruntime.InferenceSession(
                model, options, providers=["CPUExecutionProvider"], disabled_optimizers=list(disabled)
            )
        except Exception as raised:  # Its error types share no narrower base.
            error = str(raised)
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
        log.seek(0)
        lines = _APPLIED.findall(log.read())
    if target and error is None:
        _drop_added_defaults(model, target)
    changing = {name for name, modified in lines if modified == b"1"}
    return {"transformers": {name.decode(): name in changing for name, _ in lines}, "error": error}


def _drop_added_defaults(source: str, target: str) -> None:
    """onnxruntime spells out every attribute that has a default, which a diff would show as a change."""
    before, after = (onnx.load(path, load_external_data=False) for path in (source, target))
    given = {(n.name or tuple(n.output), a.name) for n in _nodes(before.graph) for a in n.attribute}
    opsets = {entry.domain: entry.version for entry in after.opset_import}
    for node in _nodes(after.graph):
        if node.domain in opsets and onnx.defs.has(node.op_type, opsets[node.domain], node.domain):
            schema = onnx.defs.get_schema(node.op_type, opsets[node.domain], node.domain)
            defaults = [each.default_value for each in schema.attributes.values()]
            for attribute in list(node.attribute):
                if attribute in defaults and (node.name or tuple(node.output), attribute.name) not in given:
                    node.attribute.remove(attribute)
    onnx.save(after, target)


def _nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from _nodes(attribute.g)
