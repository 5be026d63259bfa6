"""The program that runs models on another runtime, in a child process.

It is started by its path and imports nothing of ours, so that it starts quickly.
"""

import functools
import json
import os
import queue
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

Run: TypeAlias = Callable[[Sequence[str], Sequence[Any]], Sequence[Any]]
"""From the names and the data of the inputs to the outputs, in the file's order."""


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
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # Send what libraries print to stderr, so that it is not read as a reply.
    requests: queue.SimpleQueue[str] = queue.SimpleQueue()

    def listen() -> None:
        for line in sys.stdin:
            requests.put(line)
        os._exit(0)  # Even if the main thread hangs in native code.

    threading.Thread(target=listen, daemon=True).start()
    while True:
        answer(json.loads(requests.get()), lambda reply: print(json.dumps(reply), file=replies))


def _onnxruntime(path: str, optimized: bool) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda names, data: session.run(None, {n: x for n, x in zip(names, data) if x is not None})


def _litert(path: str, optimized: bool) -> Run:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    def run(names: Sequence[str], data: Sequence[Any]) -> Sequence[Any]:
        # A new interpreter each time, since an LSTM's state would survive from run to run.
        resolver = OpResolverType.AUTO if optimized else OpResolverType.BUILTIN_REF
        interpreter = Interpreter(model_path=path, num_threads=1, experimental_op_resolver_type=resolver)
        indices = [detail["index"] for detail in interpreter.get_input_details()]
        for index, array in zip(indices, data):
            interpreter.resize_tensor_input(index, array.shape)
        interpreter.allocate_tensors()
        for index, array in zip(indices, data):
            interpreter.set_tensor(index, array.astype(str) if array.dtype.kind == "O" else array)
        interpreter.invoke()
        return [output(interpreter, detail) for detail in interpreter.get_output_details()]

    def output(interpreter: Any, detail: Any) -> Any:
        if 0 in detail["shape"]:  # LiteRT has no buffer for an empty tensor, and refuses to read it.
            return np.empty(detail["shape"], detail["dtype"])
        return interpreter.get_tensor(detail["index"])

    return run


def _onert(path: str, optimized: bool) -> Run:
    from onert import infer

    def run(names: Sequence[str], data: Sequence[Any]) -> Sequence[Any]:
        session = infer.session(path)  # It owns the outputs' memory, so copy them while it lives.
        return [np.array(output) for output in session.infer(list(data))]

    return run


@functools.lru_cache(maxsize=2)
def _loaded(package: str, path: str, optimized: bool) -> Run:
    return {"onnxruntime": _onnxruntime, "ai_edge_litert": _litert, "onert": _onert}[package](path, optimized)


def _run_model(request: Any, reply: Callable[[object], None]) -> None:
    try:
        run = _loaded(request["package"], request["model"], request["optimized"])
        outputs = run(request["names"], unpack(request["layout"], request["arrays"]))
        reply({"layout": pack(outputs, request["arrays"])})
    except Exception as error:  # Each runtime has error types of its own.
        reply({"error": str(error) or type(error).__name__})


if __name__ == "__main__":
    serve(_run_model)
