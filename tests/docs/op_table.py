"""The lists of docs/ops.md, from the registry. Refresh them with `python tests/docs/op_table.py`."""

from collections import defaultdict
from pathlib import Path

from onnx import defs

from shapestep.formats.lite.schema import enum
from shapestep.ops import Op
from shapestep.ops.core.registry import registered
from shapestep.ops.fallback.classical import RULES
from shapestep.ops.fallback.schemas import has_body

PAGE = Path(__file__).parents[2] / "docs/ops.md"
MARK = "<!-- Generated from here on by tests/docs/op_table.py. -->\n"
TITLES = {
    "onnx": "ONNX",
    "com.microsoft": "ONNX, `com.microsoft`",
    "com.microsoft.nchwc": "ONNX, `com.microsoft.nchwc`",
    "lite": "TFLite and Circle",
    "circle": "Circle only",
    "lite.custom": "TFLite custom ops",
    "aten": "torch.export",
}


def rows_by_dialect():
    rows = defaultdict(lambda: defaultdict(list))
    builtins = enum("BuiltinOperator")
    own = {(dialect, name): definition for dialect, name, definition in registered()}

    def add(dialect, name, row):
        rows["circle" if dialect == "lite" and builtins.get(name, 0) < 0 else dialect][row].append(name)

    for (dialect, name), definition in own.items():
        add(dialect, name, family_of(definition) if definition.run is not Op.run else "*Shapes only*")
    for schema in defs.get_all_schemas():
        if (schema.domain or "onnx", schema.name) not in own and schema.name != "Constant":
            borrowed = "*Our shapes, borrowed kernel*" if schema.name in RULES else "*Borrowed*"
            add("onnx", schema.name, "*By its function body*" if has_body(schema) else borrowed)
    for name in builtins:
        if ("lite", name) not in own and name not in (
            "CUSTOM",
            "DELEGATE",
            "PLACEHOLDER_FOR_GREATER_OP_CODES",
        ):
            add("lite", name, "*No rule*")
    return rows


def family_of(definition):
    family = definition.__module__.split(".")[2]
    return "ATen's own" if family == "aten" else family.capitalize()


def generated():
    rows, sections = rows_by_dialect(), []
    for dialect in [*TITLES, *sorted(rows.keys() - TITLES.keys())]:
        ordered = sorted(rows[dialect].items(), key=lambda row: (row[0].startswith("*"), row[0]))
        lines = [f"| {row} | {', '.join(f'`{name}`' for name in sorted(names))} |" for row, names in ordered]
        if lines:
            sections.append(
                "\n".join([f"\n## {TITLES.get(dialect, dialect)}\n", "| Family | Ops |", "|---|---|", *lines])
            )
    return "\n".join(sections) + "\n"


def refreshed():
    return PAGE.read_text().partition(MARK)[0] + MARK + generated()


if __name__ == "__main__":
    PAGE.write_text(refreshed())
