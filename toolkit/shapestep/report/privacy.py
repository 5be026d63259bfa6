"""What no report holds, private or not: a file's notes, and details of this machine."""

from __future__ import annotations

import getpass
import os
import re
from contextlib import suppress

from shapestep import formats
from shapestep.compare.case import Case

_ABSOLUTE_PATH = re.compile(r"""(?<![\w.])((?:[A-Za-z]:)?[/\\][^\s'"/\\:]+)[^\s'":,)]*""")


def bare_file(case: Case) -> bytes:
    """A model's file without its notes and metadata, in which exporters leave stack traces and paths."""
    return formats.to_bytes(case.module, case.file_types, metadata=False)


def without_local_details(text: str) -> str:
    """A message without this machine's paths and user name. ONNX's node names only look like paths."""
    text = _ABSOLUTE_PATH.sub(lambda m: os.path.basename(m[0]) if os.path.isdir(m[1]) else m[0], text)
    with suppress(KeyError, OSError):
        text = re.sub(rf"(?<![\w/]){re.escape(getpass.getuser())}(?![\w/])", "USER", text)
    return text
