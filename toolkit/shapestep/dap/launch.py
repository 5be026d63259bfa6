"""Launch settings to a session."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shapestep import examples
from shapestep.dap.protocol import RequestArguments
from shapestep.errors import UsageError, unknown_name
from shapestep.model import load
from shapestep.session import PHASES, Phase, Session


@dataclass(frozen=True)
class Launch:
    """How debugging starts."""

    settings: RequestArguments
    phase: Phase
    stops_on_entry: bool
    only_reports: bool

    @classmethod
    def of(cls, settings: RequestArguments) -> Launch:
        wanted = settings.get("phase", "shapes")
        for phase in PHASES:
            if phase == wanted:
                return cls(settings, phase, settings.get("stopOnEntry", True), settings.get("noDebug", False))
        raise unknown_name("phase", wanted, PHASES)


def open_session(settings: RequestArguments) -> Session:
    folder = Path(settings.get("cwd", "."))

    def path(text: str) -> Path:
        return folder / Path(text).expanduser()

    def table(key: str) -> dict[str, Any]:
        return settings.get(key, dict[str, Any]())

    source, files = settings.need("model", str), RequestArguments(table("inputs"))
    model = load(
        source if source.startswith(examples.PREFIX) else path(source), settings.get("signature", "") or None
    )
    model = model.override(table("shapes"), table("dims"), settings.each("assume", str), table("values"))
    if (seed := settings.get("seed", 0)) < 0:
        raise UsageError(f"'seed' is 0 or more, not {seed}.")
    session = model.session()
    if files.given or seed:
        session.feed({name: path(files.need(name, str)) for name in files.given}, seed=seed)
    if settings.given.get("passes") is not None:
        session.set_passes(settings.each("passes", str))
    return session
