"""Opening a session from the settings in launch.json."""

from pathlib import Path

from shapestep import formats
from shapestep.dap.arguments import LaunchArguments
from shapestep.errors import UsageError, unknown_name
from shapestep.model import load
from shapestep.session import PHASES, Phase, Session


def first_phase(settings: LaunchArguments) -> Phase:
    for phase in PHASES:
        if phase == settings.phase:
            return phase
    raise unknown_name("phase", settings.phase, PHASES)


def open_session(settings: LaunchArguments) -> Session:
    def path(text: str) -> Path:
        return Path(settings.cwd) / Path(text).expanduser()

    first_phase(settings)
    if settings.seed < 0:
        raise UsageError(f"'seed' is 0 or more, not {settings.seed}.")
    source = settings.model if formats.is_name(settings.model) else path(settings.model)
    model = load(source, settings.signature or None)
    session = model.override(settings.shapes, settings.dims, settings.assume, settings.values).session()
    if settings.inputs or settings.seed:
        session.feed({name: path(file) for name, file in settings.inputs.items()}, seed=settings.seed)
    if settings.passes is not None:
        session.set_passes(settings.passes)
    return session
