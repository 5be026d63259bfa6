"""Running the user's own command line on files that we wrote."""

import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from shapestep.errors import UsageError
from shapestep.runtimes.child import ending_text, kill_group, last_line

TIMED_OUT = "did not end within"
_CANNOT_START = (126, 127)
"""The shell's statuses for a command that is not executable, or not found."""


def check_timeout(timeout: float) -> None:
    if not 0 < timeout < 1e7:
        raise UsageError(f"The timeout is a positive number of seconds, not {timeout!r}.")


def require_placeholders(command: str, example: str, *placeholders: str) -> None:
    if missing := [placeholder for placeholder in placeholders if placeholder not in command]:
        raise UsageError(
            f"The command {command!r} lacks {' and '.join(missing)}. Write it as in {example!r}."
        )


def run_command(command: str, files: Mapping[str, Path], timeout: float) -> str | None:
    """Run a shell command with paths for its placeholders. Returns how it failed, or None if it did not."""
    quote = (lambda path: f'"{path}"') if os.name == "nt" else shlex.quote
    # We quote each path, so the user's own quotes around a placeholder would undo that.
    placeholder = rf"""(["']?)({"|".join(map(re.escape, files))})\1"""
    line = re.sub(placeholder, lambda found: quote(str(files[found[2]])), command)
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            line, shell=True, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=log, process_group=0
        )
        try:
            status = process.wait(timeout)
        except subprocess.TimeoutExpired:
            return f"{TIMED_OUT} {timeout:g} s"
        finally:
            kill_group(process)
        said = last_line(log).replace(line, "COMMAND")
    if status in _CANNOT_START:
        raise UsageError(f"Cannot run {command!r}: {said}")
    for path in files.values():
        said = said.replace(str(path), path.name)
    return None if status == 0 else ending_text(status, said)
