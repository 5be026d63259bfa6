"""How a feature adds itself to the debugger: one module in `tools/` that defines a `TOOL`."""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from shapestep.infer import Diagnostic
from shapestep_widgets import tools
from shapestep_widgets.blocks import Block, Command
from shapestep_widgets.view_state import ViewState

Blocks: TypeAlias = Callable[[ViewState], Sequence[Block]]
"""Called after every action, so it reads `view_state.now` and `.results` and starts no long work."""
Place: TypeAlias = Literal["inspector", "inputs", "passes"]


@dataclass(frozen=True)
class Shading:
    """A choice under "Colour by"."""

    label: str
    note: str
    nodes: Mapping[int, tuple[float, str]]
    """A strength from 0 to 1 and a label, by node id. A folded group shows its strongest node's."""


@dataclass(frozen=True)
class Tool:
    name: str
    title: str = ""
    tab: Blocks | None = None
    """A tab of the drawer, under `title`. It is described only while it is open."""
    cards: Mapping[Place, Blocks] = field(default_factory=dict)
    """Blocks at the foot of a panel."""
    offers: Callable[[ViewState, Diagnostic], Sequence[Block]] | None = None
    """Buttons beside a problem, in the Problems tab and at the failing step."""
    shading: Callable[[ViewState], Shading | None] | None = None
    commands: Sequence[Command] = ()
    """Each takes the view state and JSON arguments. One that returns a `ViewState` opens it."""


@functools.cache
def all_tools() -> Mapping[str, Tool]:
    modules = (
        importlib.import_module(f"{tools.__name__}.{m.name}") for m in pkgutil.iter_modules(tools.__path__)
    )
    return {module.TOOL.name: module.TOOL for module in modules if hasattr(module, "TOOL")}


def cards_at(view_state: ViewState, place: Place) -> list[Block]:
    return [b for tool in all_tools().values() if place in tool.cards for b in tool.cards[place](view_state)]


def offers_for(view_state: ViewState, problem: Diagnostic) -> list[Block]:
    return [
        block for tool in all_tools().values() if tool.offers for block in tool.offers(view_state, problem)
    ]
