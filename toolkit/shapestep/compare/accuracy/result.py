"""What an accuracy analysis found, as data, text and HTML."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from shapestep.compare.accuracy.meter import least_sqnr_db
from shapestep.compare.accuracy.twin import Twin
from shapestep.errors import unknown_name
from shapestep.markup import details, element, notebook_html, table
from shapestep.text import counted, first_few, printable_lines, short_name, terminal_safe
from shapestep_kernels.arrays import Array

_SHOWN, _MOST_NODES_SHOWN = 8, 12
FELT_DB = 0.05
_HEADINGS = ("layer", "op", "SQNR dB", "alone dB", "gain dB")
LEGEND = (
    "SQNR is the tensor's in the whole run, and 'alone' that of the layer on exact inputs. "
    "The gain is the outputs' if only this layer is exact; ~ marks an estimate."
)


@dataclass(frozen=True)
class OutputAccuracy:
    sqnr_db: float
    cosine: float
    balanced_sqnr_db: float
    """With channels of very different scales, such as boxes and scores, counting alike."""

    def __str__(self) -> str:
        words = f"SQNR {self.sqnr_db:z.1f} dB, cosine {self.cosine:.4f}"
        if abs(self.balanced_sqnr_db - self.sqnr_db) < 1:
            return words
        return f"{words}, but {self.balanced_sqnr_db:z.1f} dB with each channel on its own scale"


@dataclass(frozen=True)
class LayerAccuracy:
    tensor: str
    node: str | None
    """As the reference names them. An input has no node."""
    op: str
    twin: str
    """The other model's name for the tensor."""
    depth: int
    """Its place in running order."""
    sqnr_db: float
    cosine: float
    range: tuple[float, float]
    twin_range: tuple[float, float]
    local_sqnr_db: float
    """Of this layer alone, on exact inputs."""
    gain_db: float
    """What the outputs gain if this alone is exact."""
    is_measured: bool
    """Whether that gain comes from a rerun, and not from how the errors of one run flow."""
    joint_gain_db: float | None = None
    """For one of several faults that hide each other: what the outputs gain if all of them are exact."""
    notes: Sequence[str] = ()

    def to_dict(self) -> dict[str, Any]:
        ranges = {
            key: [x if math.isfinite(x) else str(x) for x in getattr(self, key)]
            for key in ("range", "twin_range")
        }
        return {**asdict(self), **ranges, "notes": list(self.notes)}

    @property
    def harm_db(self) -> float:
        return self.gain_db if self.joint_gain_db is None else self.joint_gain_db

    @property
    def cells(self) -> list[str]:
        gain = f"{'' if self.is_measured else '~'}{self.gain_db:z.1f}"
        joint = "" if self.joint_gain_db is None else f" ({self.joint_gain_db:z.1f} jointly)"
        name = short_name(self.node or self.tensor, 56)
        return [name, self.op, f"{self.sqnr_db:z.1f}", f"{self.local_sqnr_db:z.1f}", gain + joint]


@dataclass(frozen=True)
class Advice:
    """Nodes to leave in float, and the outputs of a rerun in which they were."""

    tensors: Sequence[str]
    nodes: Sequence[str]
    argument: str
    """The quantizer's name for the list of such nodes."""
    tool: str
    outputs: Mapping[str, OutputAccuracy]
    ok: bool
    """Whether every output then reaches the target."""

    @property
    def cosine(self) -> float:
        """That of the worst output."""
        return min(output.cosine for output in self.outputs.values())

    @property
    def sqnr_db(self) -> float:
        return min(output.balanced_sqnr_db for output in self.outputs.values())

    def to_dict(self) -> dict[str, Any]:
        lists = {"tensors": list(self.tensors), "nodes": list(self.nodes)}
        return {**asdict(self), **lists, "cosine": self.cosine, "sqnr_db": self.sqnr_db}

    @terminal_safe
    def __repr__(self) -> str:
        return f"{self.argument}={list(self.nodes)!r}"

    @property
    def effect(self) -> str:
        count = counted(len(self.nodes), "node")
        return f"{count} in float: cosine {self.cosine:.4f}, SQNR {self.sqnr_db:z.1f} dB"


@dataclass(frozen=True, eq=False, repr=False)
class Accuracy:
    reference: str
    other: str
    inputs: str
    """What both ran on, in words."""
    is_generated: bool
    target: float
    ok: bool
    """Whether every output reaches the target cosine, and the SQNR that goes with it."""
    outputs: Mapping[str, OutputAccuracy]
    layers: Sequence[LayerAccuracy]
    """The most harmful first."""
    advice: Advice | None
    smaller_advice: Sequence[Advice]
    """The steps on the way to it, which leave less in float and gain less."""
    notes: Sequence[str]
    twins: Mapping[str, Twin]

    def tensors(self, name: str) -> tuple[Array, Array]:
        """A tensor of the reference and its twin as reals, on the set of inputs that fared worst."""
        if name not in self.twins:
            raise unknown_name("tensor with a twin", name, self.twins)
        return self.twins[name].exact, self.twins[name].actual

    def to_dict(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "reference": self.reference,
            "other": self.other,
            "inputs": self.inputs,
            "generated": self.is_generated,
            "target": self.target,
            "outputs": {name: asdict(output) for name, output in self.outputs.items()},
            "layers": [layer.to_dict() for layer in self.layers],
            "advice": self.advice and self.advice.to_dict(),
            "smaller_advice": [advice.to_dict() for advice in self.smaller_advice],
            "notes": list(self.notes),
        }

    @property
    def summary(self) -> list[str]:
        worst = sorted(self.outputs, key=lambda name: self.outputs[name].balanced_sqnr_db)
        lines = first_few([f"{name}: {self.outputs[name]}" for name in worst], 4, "and {:,} better outputs")
        return [f"{self.other} against {self.reference}, on {self.inputs}:", *(f"  {line}" for line in lines)]

    @property
    def conclusion(self) -> list[str]:
        """What to do."""
        target = (
            f"the target, a cosine of {self.target:g} with an SQNR of {least_sqnr_db(self.target):.0f} dB"
        )
        verdict = f"The outputs {'reach' if self.ok else 'miss'} {target}."
        if (advice := self.advice) is None:
            in_vain = "Leaving layers in float does not help. The models may differ in more than precision."
            return [verdict, "No one layer stands out." if self.ok else in_vain]
        steps = [f"With {each.effect}." for each in self.smaller_advice]
        short = "" if advice.ok else " That is the best found, and short of the target."
        return [verdict, *steps, f"With {advice.effect}.{short}", f"For {advice.tool}:"]

    @property
    def culprits(self) -> list[LayerAccuracy]:
        """The first layers that the outputs feel, alone or as part of the advice."""
        advised = set(self.advice.tensors if self.advice else ())
        return [each for each in self.layers if each.harm_db >= FELT_DB or each.tensor in advised][:_SHOWN]

    def __repr__(self) -> str:
        sections = [self.summary, [*self._table()], self.notes, [*self.conclusion, *self._argument()]]
        return printable_lines("\n\n".join("\n".join(lines) for lines in sections if lines))

    def _table(self) -> Iterator[str]:
        if not (layers := self.culprits):
            return
        rows = [list(_HEADINGS), *(layer.cells for layer in layers)]
        widths = [max(map(len, column)) for column in zip(*rows)]
        for row, notes in zip(rows, [(), *(layer.notes for layer in layers)]):
            cells = (
                cell.rjust(width) if 2 <= place < 4 else cell.ljust(width)
                for place, (cell, width) in enumerate(zip(row, widths))
            )
            yield "  ".join(cells).rstrip()
            yield from (f"    {note}" for note in notes)
        yield LEGEND

    def _argument(self) -> list[str]:
        if self.advice is None:
            return []
        nodes = self.advice.nodes
        if len(nodes) <= _MOST_NODES_SHOWN:
            return [f"  {self.advice!r}"]
        rest = f"and {len(nodes) - 3:,} more: all are in result.advice.nodes, and in the output of --json"
        return [f"  {self.advice.argument}=[{', '.join(map(repr, nodes[:3]))}, …]", f"  {rest}"]

    def _repr_html_(self) -> str:
        headline, *outputs = self.summary
        rows = [[*layer.cells, "; ".join(layer.notes)] for layer in self.culprits]
        return notebook_html(
            element("strong", headline),
            element("pre", "\n".join(outputs)),
            *([table([*_HEADINGS, "why"], rows), element("p", LEGEND)] if rows else []),
            *(element("p", line) for line in (*self.notes, *self.conclusion)),
            *(
                [
                    details(
                        self.advice.argument, element("pre", repr(self.advice), style="white-space:pre-wrap")
                    )
                ]
                if self.advice
                else []
            ),
        )
