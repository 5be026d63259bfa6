"""A repair as users hold it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, TypeVar

from shapestep.draw import optimization_html
from shapestep.infer import Inputs
from shapestep.infer.export_types import exported_types
from shapestep.infer.failures import sizes_text
from shapestep.markup import element, notebook_html
from shapestep.repair.applying import repair_pass
from shapestep.repair.restoring import Restored
from shapestep.rewriting import Rewrite
from shapestep.session import Session
from shapestep.text import counted, printable_lines

RepairedModel = TypeVar("RepairedModel")


@dataclass(frozen=True, eq=False, repr=False)
class Repair(Generic[RepairedModel]):
    """A model made dynamic: each change, what the changes assume, and what was run to check them."""

    restored: Restored
    make_model: Callable[[Inputs], RepairedModel]
    sizes: Mapping[str, int]
    """The numbers that the user had set, which the repaired model has too."""

    @cached_property
    def model(self) -> RepairedModel:
        inference = self.restored.inference
        # The file's own shapes are those of the export, and would be taken for baked sizes again.
        stated = {value: replace(value, declared=each) for value, each in exported_types(inference).items()}
        module = inference.module.with_graph(inference.module.graph.substituted(stated))
        inputs = replace(inference.inputs, module=module)
        return self.make_model(
            inputs.override(dims={n: s for n, s in self.sizes.items() if n in inputs.symbols})
        )

    @property
    def steps(self) -> list[Rewrite]:
        return self.restored.log.rewrites

    @cached_property
    def assumptions(self) -> list[str]:
        """What was taken to be the author's intent, each with the first node that it concerns."""
        nodes: dict[str, list[str]] = {}
        plan = self.restored.plan
        for node, edit in plan.edits.items():
            for assumption in dict.fromkeys(edit.assumptions):
                nodes.setdefault(assumption, []).append(node.label)
        for choice in plan.choices.values():
            node = self.restored.export.module.graph.nodes[choice.position]
            if choice.is_guess and node not in plan.edits:
                nodes.setdefault(
                    f"{choice.subject.removeprefix(f'{node.label}: ')} is {choice.reading.text}", []
                ).append(node.label)
        found = [
            f"{first}{f' and {len(others)} more' if others else ''}: {assumption}."
            for assumption, (first, *others) in nodes.items()
        ]
        if batch := self.restored.export.unit_batch:
            found.insert(0, f"{batch} counts rows that do not depend on each other.")
        if self.steps:
            found.append("Every other number in the file is the same at all sizes.")
        return found

    @property
    def checks(self) -> list[str]:
        return self.restored.evidence.checks

    @property
    def unconfirmed(self) -> list[str]:
        """The freed dims at another size of which no reference was there to check the values."""
        return [name for name in self.restored.export.baked if name not in self.restored.evidence.confirmed]

    def session(self) -> Session:
        """A debugger in which each change is a step with its diff, shown at the exported sizes."""
        session = Session(self.restored.export.inference)
        session.set_passes([repair_pass(self.restored.plan)])
        return session

    def to_dict(self) -> dict[str, Any]:
        restored, edits = self.restored, {node.id: edit for node, edit in self.restored.plan.edits.items()}
        data = restored.log.to_dict()
        for entry, step in zip(data["steps"], self.steps):
            entry["assumptions"] = list(dict.fromkeys(edits[step.node.id].assumptions))
        return {
            "exported": dict(restored.export.baked),
            **data,
            "assumptions": self.assumptions,
            "requires": [str(each.condition) for each in restored.inference.requirements],
            "checks": self.checks,
            "unconfirmed": self.unconfirmed,
        }

    def __repr__(self) -> str:
        export, inference = self.restored.export, self.restored.inference
        before, after = self.restored.log.node_counts()
        names, module = ", ".join(export.baked), inference.module
        added = counted(abs(after - before), "node")
        growth = "with no new node" if after == before else f"{added} {'more' if after > before else 'fewer'}"
        changes = f"{counted(len(self.steps), 'change')}, {growth}" if self.steps else "no node had to change"
        lines = [f"Made {names} dynamic (exported at {sizes_text(export.baked)}): {changes}."]
        ports = (*module.graph.inputs, *module.graph.outputs)
        sections = {
            "Shapes": [f"{module.alias_of(value)}: {inference.fact(value)}" for value in ports],
            "Requires": [str(each) for each in self.restored.limits],
            "Assumes": self.assumptions,
            "Checked": self.checks,
        }
        for title, items in sections.items():
            lines += [title, *(f"  {item}" for item in items)] if items else []
        if self.unconfirmed:
            lines.append(
                f"Nothing confirms the values at another {' or '.join(self.unconfirmed)}. "
                "A second export would (like=, --like)."
            )
        return printable_lines("\n".join(lines))

    def _repr_html_(self) -> str:
        return notebook_html(element("pre", repr(self))) + (
            optimization_html(self.restored.log) if self.steps else ""
        )
