"""A user's command as a runtime: it reads a model and an .npz of inputs, and writes an .npz of outputs."""

import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from shapestep.compare.peer import NoResult
from shapestep.errors import UnsupportedError, UsageError
from shapestep.execute.inputs.npz import write_npz
from shapestep.ir import Value
from shapestep.ops import Datum
from shapestep.runtimes.commands import TIMED_OUT, run_command

_CONTRACT = "It must write an .npz file there, with each of the model's outputs by name or in order."


def run_on_command(
    command: str, model: Path, inputs: Mapping[Value, Datum], wanted: Sequence[Value], timeout: float
) -> dict[Value, Datum]:
    """Raises NoResult if the command fails, and UsageError if it does not keep to the contract."""
    if unfit := [value.name for value, datum in inputs.items() if isinstance(datum, list)]:
        raise UnsupportedError(f"{unfit[0]!r} is a sequence, which an .npz file cannot pass to a command.")
    source, target = model.parent.with_name("inputs.npz"), model.parent.with_name("outputs.npz")
    with source.open("wb") as file:
        write_npz({value.name: datum for value, datum in inputs.items()}, file)
    target.unlink(missing_ok=True)
    if how := run_command(command, {"{model}": model, "{inputs}": source, "{outputs}": target}, timeout):
        raise NoResult("timeout" if how.startswith(TIMED_OUT) else "error", how, "run")
    arrays = _read_outputs(target)
    if all(value.name in arrays for value in wanted):
        return {value: arrays[value.name] for value in wanted}
    if len(arrays) == len(wanted) and not any(value.name in arrays for value in wanted):
        return dict(zip(wanted, arrays.values()))
    missing = next(value.name for value in wanted if value.name not in arrays)
    raise NoResult("error", f"wrote no output named {missing!r}", "result")


def _read_outputs(path: Path) -> dict[str, Datum]:
    if not path.exists():
        raise UsageError(f"The command succeeded, and wrote nothing to {{outputs}}. {_CONTRACT}")
    try:
        with path.open("rb") as raw, np.lib.npyio.NpzFile(raw, allow_pickle=False) as file:
            return {name: np.asarray(file[name]) for name in file.files}
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UsageError(f"Cannot read what the command wrote to {{outputs}}: {error}. {_CONTRACT}") from None
