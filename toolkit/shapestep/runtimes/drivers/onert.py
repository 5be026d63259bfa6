"""onert, which takes static shapes only."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onert import infer


def load(path: str, stage: Callable[[str], None]) -> Callable[[dict[str, Any]], Any]:
    def run(inputs: dict[str, Any]) -> Any:
        stage("compile")
        session = infer.session(path)  # It owns the outputs' memory, so copy them while it lives.
        stage("run")
        return [np.array(output) for output in session.infer(list(inputs.values()))]

    return run
