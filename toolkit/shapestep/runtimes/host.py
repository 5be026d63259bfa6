"""The program that runs models on another runtime, in a child process.

It is started by its path and imports nothing of ours, so that it starts quickly.
"""

import functools
import itertools
import json
import os
import queue
import runpy
import signal
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

_MOST_KEPT, _MOST_KEPT_BYTES = 32, 1 << 28
"""The limits on the model files that are kept, and on those that stay loaded."""


def pack(data: Sequence[Any], path: str) -> list[Any]:
    """Write arrays to an .npz file. Returns their layout: a key, a list of keys or None for each."""
    arrays: dict[str, Any] = {}

    def place(datum: Any) -> Any:
        if datum is None or isinstance(datum, list):
            return datum and [place(item) for item in datum]
        array, key = np.asarray(datum), f"a{len(arrays)}"
        arrays[key] = array.astype(str) if array.dtype.kind in "OS" else array
        return key

    layout = [place(datum) for datum in data]
    np.savez(path, **arrays)
    return layout


def unpack(layout: Sequence[Any], path: str) -> list[Any]:
    with np.load(path, allow_pickle=False) as arrays:

        def fetch(key: Any) -> Any:
            if not isinstance(key, str):
                return key and [fetch(item) for item in key]
            array = arrays[key]
            return array.astype(object) if array.dtype.kind == "U" else array

        return [fetch(key) for key in layout]


def serve(answer: Callable[[Any, Callable[[object], None]], None]) -> None:
    """Hand each request to `answer`, with a function that replies. Exits when the parent does."""
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # Send what libraries print to stderr, so that it is not read as a reply.
    requests: queue.SimpleQueue[str] = queue.SimpleQueue()

    def listen() -> None:
        for line in sys.stdin:
            requests.put(line)
        with suppress(OSError, AttributeError):  # The group holds what we started, such as iree-compile.
            os.killpg(os.getpid(), signal.SIGKILL)
        os._exit(0)  # Even if the main thread hangs in native code.

    threading.Thread(target=listen, daemon=True).start()
    while True:
        answer(json.loads(requests.get()), lambda reply: print(json.dumps(reply), file=replies))


def how_many_to_keep(models: Sequence[str]) -> int:
    """How many of these files, counted from the last, fit in a cache. The last one always does."""
    sizes = [sum(entry.stat().st_size for entry in os.scandir(os.path.dirname(path))) for path in models]
    totals = itertools.accumulate(reversed(sizes[-_MOST_KEPT:]))
    return max(1, sum(total <= _MOST_KEPT_BYTES for total in totals))


@functools.cache
def _driver(path: str) -> dict[str, Any]:
    return runpy.run_path(path)


_loaded: dict[tuple[str, str], Callable[[dict[str, Any]], Sequence[Any]]] = {}
"""By file and options, the least recently used first. Locating a failure asks for the same ones again."""


def _run_model(request: Any, stage: Callable[[str], None]) -> list[Any]:
    key = (request["model"], repr(request["options"]))
    run = _loaded.pop(key, None)
    present = [old for old in _loaded if os.path.exists(old[0])]
    kept = [*present, key][-how_many_to_keep([path for path, _ in (*present, key)]) :]
    for old in _loaded.keys() - kept:
        del _loaded[old]
    _loaded[key] = run or _driver(request["driver"])["load"](request["model"], stage, **request["options"])
    stage("run")
    inputs = dict(zip(request["names"], unpack(request["layout"], request["arrays"])))
    return pack(_loaded[key](inputs), request["arrays"])


def _answer(request: Any, reply: Callable[[object], None]) -> None:
    tempfile.tempdir = request["scratch"]  # A child that is killed cannot clean up, so the parent does.
    try:
        driver = _driver(request["driver"])
        if "call" in request:
            reply({"stage": "compile"})
            reply({"result": driver[request["call"]](**request["arguments"])})
        else:
            reply({"result": _run_model(request, lambda stage: reply({"stage": stage}))})
    except Exception as error:  # Each runtime has error types of its own.
        reply({"error": _described(error)})


def _described(error: Exception) -> str:
    """The text of a KeyError or an AssertionError says little without its type and its place."""
    if str(error) and (isinstance(error, RuntimeError | ValueError) or type(error).__module__ != "builtins"):
        return str(error)
    function = traceback.extract_tb(error.__traceback__)[-1].name
    place = f" in {function}" if function.isidentifier() else ""  # Not a C++ signature.
    return f"{type(error).__name__}{place}: {error}".rstrip(": ")


if __name__ == "__main__":
    # TVM imports torch if it is installed, which takes seconds and is of no use here.
    sys.modules["torch"] = None  # type: ignore[assignment]
    serve(_answer)
