"""Operator codes: which op a node is, and which version of it."""

from shapestep.errors import SaveError
from shapestep.formats.base import TypeOf
from shapestep.formats.lite.layout import Record
from shapestep.formats.lite.schema import enum, enum_names
from shapestep.formats.lite.source import StoredModel, StoredOperator, text
from shapestep.formats.lite.versions import first_release, required_version, stated_release
from shapestep.ir import Module, Node

BUILTIN, CUSTOM = "lite", "lite.custom"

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


def is_unedited(node: Node) -> bool:
    """Compares attributes by identity, since they may hold anything. A false no costs only time."""
    stored = stored_operator(node)
    if stored is None or node.attrs.keys() != stored.attrs.keys():
        return False
    return all(value is stored.attrs[name] for name, value in node.attrs.items())


def version_of(node: Node, type_of: TypeOf | None) -> int:
    """The version to write. Without `type_of`, for Circle, it does not depend on what the node uses."""
    stored = stored_operator(node)
    is_inherited = not stored and isinstance(node.native, StoredOperator)
    own = 0 if is_inherited else node.version
    if node.dialect != BUILTIN or type_of is None:
        return own or (2 if node.op == "BROADCAST_TO" else 1)  # No runtime has its version 1.
    if own and stored and is_unedited(node):
        were_given = [index >= 0 for index in stored.record["inputs"] or ()]
        if were_given == [value is not None for value in node.inputs] and not node.made_by:
            return own
    return max(own, required_version(node, type_of))


def why_too_new(module: Module, node: Node, type_of: TypeOf) -> str | None:
    stated = stated_release(module.native.file) if isinstance(module.native, StoredModel) else None
    if stated is None or node.dialect != BUILTIN:
        return None
    version, stored = version_of(node, type_of), stored_operator(node)
    needed = first_release(node.op, version)
    if needed <= stated or (stored and version <= stored.code["version"]):
        return None
    return (
        f"version {version} of {node.op} needs TFLite {needed[0]}.{needed[1]}, "
        f"and the file says that it runs on {stated[0]}.{stated[1]}"
    )


def operator_code(node: Node, version: int, format: str) -> Record:
    stored, builtins = stored_operator(node), enum("BuiltinOperator")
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
