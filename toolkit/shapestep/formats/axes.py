"""Names for the axes that a file leaves without one."""

import re

from shapestep.dims import identifier
from shapestep.formats import format_of
from shapestep.ir import Module, Value

_AUDIO = re.compile("wav|audio|pcm|signal|speech", re.IGNORECASE)


def axis_name(module: Module, value: Value, axis: int, taken: set[str], *, qualified: bool = False) -> str:
    """An unused name that says what an axis probably is."""
    owner = re.sub(r"^serving_default_|^.*::|:\d+$", "", module.alias_of(value)) or "input"
    role = _role(module, value, axis)
    if role is None or qualified or role in taken:
        return identifier(f"{owner}_{role or f'dim{axis}'}", taken)
    return role


def _role(module: Module, value: Value, axis: int) -> str | None:
    shape = value.declared.shape or ()
    rank, last = len(shape), len(shape) - 1
    if axis == last and rank <= 2 and _AUDIO.search(module.alias_of(value)):
        return "samples"
    if rank == 1:
        return "length"
    if axis == 0:
        return "batch"
    if rank == 4:
        first, channels = (1, shape[3]) if format_of(module).channels_last else (2, shape[1])
        is_image = isinstance(channels, int) and "mask" not in value.name
        return {first: "height", first + 1: "width"}.get(axis) if is_image else None
    return "length" if axis == 1 and rank in (2, 3) else None
