"""The call stack: the step, the subgraphs around it, its pass and its phase."""

from dataclasses import dataclass

from shapestep.dap.sources import Source, Sources
from shapestep.ir.source import SourceFrame
from shapestep.session import PassStep, RewriteStep, Session, Step
from shapestep.text import counted, shorten

_MOST_CALLERS = 20
_PHASE_TITLES = {"shapes": "Inferring shapes", "passes": "Optimizing", "run": "Running"}


@dataclass(frozen=True)
class StackFrame:
    name: str
    step: Step
    source: Source | None = None
    """None for a label frame, such as the phase or the pass."""
    python: SourceFrame | None = None
    """The line of Python that this frame stands for, if it is one that the node was traced from."""

    @property
    def line(self) -> int:
        if self.source is None:
            return 0
        listing, node = self.source.listing, self.step.node
        return listing.line_of.get(node.id, listing.first_line) if node else listing.first_line


def frames_of(session: Session, sources: Sources) -> list[StackFrame]:
    """The innermost first."""
    first, last = session.stack[0], len(session.timeline(session.phase)) - 1
    frames = [StackFrame(f"{_PHASE_TITLES[session.phase]}: step {session.path[0]} of {last}", first)]
    if isinstance(first, RewriteStep):
        frames.append(StackFrame(f"Pass {first.pass_name}, round {first.rewrite.round}", first))
    elif isinstance(first, PassStep):
        rewrites = counted(first.sweep.stop - first.sweep.start, "rewrite")
        frames.append(StackFrame(f"Pass {first.pass_name}: {rewrites}", first))
    for step, source in zip(session.stack, sources.of_stack(session)):
        if step.scope:
            frames.append(StackFrame(f"Subgraph {shorten(step.scope, 100)}", step))
        if step.node and (location := step.node.source):
            *callers, innermost = (*location.frames,) or (None,)
            frames += [
                StackFrame(call.text(), step, python=call) for call in callers[-_MOST_CALLERS:] if call
            ]
            frames.append(StackFrame(str(location), step, python=innermost))
        frames.append(StackFrame(shorten(step.title, 100), step, source))
    return frames[::-1]
