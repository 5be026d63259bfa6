"""Operator codes: which op a node is, and which version of it."""

from shapestep.errors import SaveError
from shapestep.formats.lite.layout import Record
from shapestep.formats.lite.schema import enum, enum_names
from shapestep.formats.lite.source import StoredOperator, text
from shapestep.ir import Node

BUILTIN, CUSTOM = "lite", "lite.custom"

# LiteRT registers every other op from version 1, and its kernels take all that later versions added.
_FIRST_VERSIONS = {"BROADCAST_TO": 2}
_LARGEST_NARROW_CODE = 127


def identify(code: Record) -> tuple[str, str]:
    """The dialect and the op. A builtin that is newer than our schema is named by its number."""
    numbers = code["narrow_code"], code["code"]
    number = min(numbers) if min(numbers) < 0 else max(numbers)
    op = enum_names("BuiltinOperator").get(number, f"BUILTIN_{number}")
    return (CUSTOM, text(code["custom_code"]) or op) if op == "CUSTOM" else (BUILTIN, op)


def stored_operator(node: Node) -> StoredOperator | None:
    """The node's record in the file, unless the node has since become another op."""
    stored = node.native
    return stored if isinstance(stored, StoredOperator) and stored.op == node.op else None


def operator_code(node: Node, format: str) -> Record:
    stored, builtins = stored_operator(node), enum("BuiltinOperator")
    is_inherited = not stored and isinstance(node.native, StoredOperator)
    version = (0 if is_inherited else node.version) or _FIRST_VERSIONS.get(node.op, 1)
    if node.dialect == CUSTOM:
        number, custom_code = builtins["CUSTOM"], stored.code["custom_code"] if stored else node.op.encode()
    elif node.dialect == BUILTIN and node.op in builtins and (builtins[node.op] >= 0 or format == "circle"):
        number, custom_code = builtins[node.op], None
    elif node.dialect == BUILTIN and stored and node.op not in builtins:
        return {**stored.code, "version": version}
    else:
        raise SaveError(f"A .{format} file cannot hold {node.label}: it has no such op of {node.dialect!r}.")
    narrow_code = min(number, _LARGEST_NARROW_CODE)
    return {"narrow_code": narrow_code, "custom_code": custom_code, "version": version, "code": number}
