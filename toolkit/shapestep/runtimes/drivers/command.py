"""A user's command, for `repro.py` only. A report does not hold the command, so it is an argument."""

import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np


def load(path: str, stage: Callable[[str], None], outputs: list[str]) -> Callable[[dict[str, Any]], Any]:
    if len(sys.argv) != 2:
        sys.exit("Usage: python repro.py 'COMMAND {model} {inputs} {outputs}'")

    def run(inputs: dict[str, Any]) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            source, target = os.path.join(folder, "inputs.npz"), os.path.join(folder, "outputs.npz")
            np.savez(source, **inputs)
            line = sys.argv[1]
            for placeholder, file in (("{model}", path), ("{inputs}", source), ("{outputs}", target)):
                line = line.replace(placeholder, shlex.quote(file))
            subprocess.run(line, shell=True, check=True)
            with np.load(target) as results:
                return [results[name] for name in (outputs if {*outputs} <= {*results} else results)]

    return run
