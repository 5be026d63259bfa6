"""Source lines, which PyTorch's dynamo exporter keeps in each node's `metadata_props`."""

import re

from onnx import NodeProto

from shapestep.formats.onnx.names import text
from shapestep.ir.source import SourceLocation, source_of

_STACK_TRACE = "pkg.torch.onnx.stack_trace"
_SCOPES = "pkg.torch.onnx.name_scopes"
"""A Python list as text: the path of each enclosing module, and then the node's own name."""
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")


def read_source(proto: NodeProto) -> SourceLocation | None:
    notes = {
        entry.key: text(entry.value) for entry in proto.metadata_props if entry.key in (_STACK_TRACE, _SCOPES)
    }
    modules = [single or double for single, double in _QUOTED.findall(notes.get(_SCOPES, ""))[:-1]]
    innermost = next((path for path in reversed(modules) if not path.startswith("_empty_nn_module")), "")
    return source_of(notes.get(_STACK_TRACE, ""), innermost)


def write_source(source: SourceLocation, proto: NodeProto) -> None:
    """For a node that a rewrite made, so that its line survives a save."""
    proto.metadata_props.add(key=_STACK_TRACE, value=source.stack_trace)
    proto.metadata_props.add(key=_SCOPES, value=repr([source.module, proto.name]))
