"""A page that steps with no Python: what the debugger would send at each step, stored for `player.js`.

Each section's distinct values are stored once, side by side, where gzip finds what they share.
"""

from __future__ import annotations

import base64
import gzip
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from importlib import resources

from markupsafe import Markup

from shapestep.errors import ShapestepError, UsageError
from shapestep.execute import pick_sizes
from shapestep.infer import DimLike, Inference
from shapestep.infer.failures import sizes_text
from shapestep.ir.literals import learned_numbers_withheld
from shapestep.markup import element
from shapestep.progress import Progress, unwatched
from shapestep.session import Phase, Session, SessionView, Step
from shapestep_widgets import assets
from shapestep_widgets.panels import loading
from shapestep_widgets.protocol import SECTIONS
from shapestep_widgets.view_state import Json, ViewState

MOST_STEPS = 300
"""Of each phase at each size."""

_LEFT_OUT = ("code", "overview", "place", "picture_style")
"""These serve a notebook that is being saved, and the code holds the model's path."""
_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline' blob:; style-src 'unsafe-inline'; img-src data: blob:"
)


def recorded_page(
    now: SessionView,
    sizes: Sequence[Mapping[str, DimLike]] | None = None,
    steps: int = MOST_STEPS,
    progress: Progress = unwatched,
) -> str:
    """See `Debugger.record`."""
    if steps < 1:
        raise UsageError(f"A page records 1 step or more, not {steps}.")
    recorder = _Recorder(now, steps, progress)
    others = _usual_sizes(now.inference) if sizes is None else [_at(now.inference, dims) for dims in sizes]
    labelled: dict[str, Inference] = {}
    for inference in (now.inference, *others):
        labelled.setdefault(sizes_text(inference.inputs.sizes) or "Symbolic", inference)
    with learned_numbers_withheld():
        takes = [{"label": label, "frames": recorder.frames(each)} for label, each in labelled.items()]
    phase: Phase = "passes" if now.phase == "passes" else "shapes"
    contents = {
        "script": assets.script("hosts/player.js"),
        "styles": assets.styles(),
        "recording": {"takes": takes, "values": recorder.values, "start": _key(phase, _path_in(now, phase))},
    }
    packed = base64.b64encode(gzip.compress(json.dumps(contents).encode(), mtime=0)).decode()
    unpacker = resources.files(__package__).joinpath("unpack.js").read_text(encoding="utf-8")
    page = Markup(
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta http-equiv="Content-Security-Policy" content="{}">{}<link rel="icon" href="data:,">'
        "<body><noscript>This page needs JavaScript to step.</noscript>{}{}</body></html>"
    )
    return page.format(
        _POLICY,
        element("title", f"{now.module.name} in shapestep"),
        element("script", packed, type="application/gzip"),
        element("script", Markup(unpacker), type="module"),
    )


def _at(inference: Inference, dims: Mapping[str, DimLike]) -> Inference:
    return inference.at(inference.inputs.override(dims=dims))


def _usual_sizes(inference: Inference) -> list[Inference]:
    """No sizes at all, and a choice that works."""
    symbolic = inference.symbolic
    try:
        return [symbolic, _at(symbolic, pick_sizes(symbolic))]
    except ShapestepError:  # No size works, which the symbolic steps explain.
        return [symbolic]


class _Recorder:
    def __init__(self, now: SessionView, steps: int, progress: Progress) -> None:
        self._now, self._steps, self._progress = now, steps, progress
        self._numbers: dict[str, dict[str, int]] = defaultdict(dict)

    @property
    def values(self) -> dict[str, list[str]]:
        """Each section's values, as JSON text, so that the page parses only those that it shows."""
        return {name: list(numbers) for name, numbers in self._numbers.items()}

    def frames(self, inference: Inference) -> dict[str, dict[str, int]]:
        """For each step, in order, the number of each section's value."""
        session = Session(inference)
        session.set_passes(self._now.pass_options.passes)
        if inference is self._now.inference:
            options = self._now.pass_options
            session.set_passes(options.passes, skip=options.skip, stop_after=options.stop_after)
        view_state, frames = ViewState(session, unwatched), {}
        phases: list[Phase] = ["shapes"] if inference.errors else ["shapes", "passes"]
        for phase in phases:
            places = _places(session, phase)
            paths = self._around([path for path, _ in places], _path_in(self._now, phase))
            keys = {step.node: _key(phase, path) for path, step in places} if phase == "shapes" else {}
            for done, path in enumerate(paths):
                self._progress(f"Recording the {phase}", done, len(paths))
                session.go(phase, path)
                view_state.catch_up()
                boxes = view_state.scene.boxes.values()
                targets = {box.id: keys[box.nodes[0]] for box in boxes if box.nodes and box.nodes[0] in keys}
                frames[_key(phase, path)] = self._numbered({**_sections(view_state), "targets": targets})
        return frames

    def _around(self, paths: list[tuple[int, ...]], current: tuple[int, ...]) -> list[tuple[int, ...]]:
        here = sum(path < current for path in paths)
        first = max(min(here - self._steps // 2, len(paths) - self._steps), 0)
        window = paths[first : first + self._steps]
        return sorted({path[:depth] for path in window for depth in range(1, len(path) + 1)})

    def _numbered(self, sections: Json) -> dict[str, int]:
        return {
            name: self._numbers[name].setdefault(json.dumps(value), len(self._numbers[name]))
            for name, value in sections.items()
        }


def _sections(view_state: ViewState) -> Json:
    sections = {name: describe(view_state) for name, describe in SECTIONS.items() if name not in _LEFT_OUT}
    return {"model": loading.describe(view_state), **sections}


def _places(session: Session, phase: Phase) -> list[tuple[tuple[int, ...], Step]]:
    """Every step of a phase with its path, each followed by those inside it."""

    def within(steps: Sequence[Step], outer: tuple[int, ...]) -> Iterator[tuple[tuple[int, ...], Step]]:
        for position, step in enumerate(steps):
            yield (*outer, position), step
            yield from within(step.children, (*outer, position))

    timeline = session.timeline(phase)
    return list(within([timeline.step(position) for position in range(len(timeline))], ()))


def _path_in(now: SessionView, phase: Phase) -> tuple[int, ...]:
    """A run is not recorded, but its steps through the main graph are those of the shapes."""
    if now.phase == phase:
        return now.path
    return now.path[:1] if (now.phase, phase) == ("run", "shapes") else (0,)


def _key(phase: Phase, path: Sequence[int]) -> str:
    return "/".join([phase, *map(str, path)])
