"""Our time over a peer's, both measured in turn in one process, on one thread.

SHAPESTEP_CORPUS=... python tests/benchmarks/peers.py [BENCHMARK...]

The benchmarks are run, narrow, decode, wait, infer, optimize and growth.
`decode` needs SHAPESTEP_DECODERS, the folder of exports that docs/benchmarks.md describes.
"""

import gc
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import numpy as np
import onnx
import onnx_ir
import onnxslim
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from onnx_shape_inference import infer_symbolic_shapes
from threadpoolctl import threadpool_limits

import shapestep
from shapestep.examples import example_path
from support.corpus import feeds_from, listed_models
from support.large import int4_layers, residual_chain
from support.onnx_ops import noise, onnxruntime_session

ROUNDS = 7
CORPUS = {listed.name: listed for listed in listed_models()}


def path_of(name):
    return str(CORPUS[name].path)


def first_case(name):
    return feeds_from(CORPUS[name].fields["cases"][0])


def against_onnxruntime(title, path, feeds):
    peer = partial(onnxruntime_session(str(path)).run, None, feeds)
    return title, partial(shapestep.load(path).run, feeds), "onnxruntime", peer


def run():
    for title, name, feeds in [
        ("MiniLM, 128 tokens", "hub/minilm", first_case("hub/minilm")),
        ("Piper, 40 phonemes", "hub/piper", first_case("hub/piper")),
        ("U-Net, 256×256", "onnx/unet_ts.onnx", {"image": noise(1, 3, 256, 256)}),
    ]:
        yield against_onnxruntime(title, path_of(name), feeds)
    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    litert = Interpreter(str(example_path("yamnet")), num_threads=1, experimental_op_resolver_type=resolver)
    clip = noise(160_000)
    peer = partial(litert.get_signature_runner(), waveform=clip)
    yield "YAMNet, 10 s", partial(shapestep.load("example:yamnet").run, [clip]), "LiteRT", peer


def narrow():
    from onnxruntime.transformers.float16 import convert_float_to_float16

    tokens = first_case("hub/minilm")
    with tempfile.TemporaryDirectory() as folder:
        half, int4 = Path(folder, "half.onnx"), Path(folder, "int4.onnx")
        onnx.save(convert_float_to_float16(onnx.load(path_of("hub/minilm")), keep_io_types=True), half)
        onnx.save(int4_layers(24, 1024), int4)
        yield against_onnxruntime("MiniLM in int8", path_of("hub/minilm_q"), tokens)
        yield against_onnxruntime("MiniLM in float16", half, tokens)
        yield against_onnxruntime("24 int4 layers of 1024×1024, one token", int4, {"x0": noise(1, 1024)})


def decode():
    """One new token after 32."""
    if not (folder := os.environ.get("SHAPESTEP_DECODERS")):
        return
    for title, name in [("SmolLM2 in float32", "smollm2"), ("SmolLM2 in int4", "smollm2_int4")]:
        path = Path(folder, name, "model.onnx")
        feeds = {"input_ids": [[100]], "attention_mask": [[1] * 33], "position_ids": [[32]]}
        names = [value.name for value in shapestep.load(path).module.graph.inputs]
        feeds = {name: np.int64(feeds[name]) if name in feeds else noise(1, 3, 32, 64) for name in names}
        yield against_onnxruntime(title, path, feeds)


def wait():
    def python(*words):
        return partial(subprocess.run, [sys.executable, *words], check=True, capture_output=True)

    for words in (["--help"], ["shapes", "example:yolo"]):
        ours = python("-m", "shapestep", *words)
        yield f"`shapestep {' '.join(words)}`", ours, "`import onnx`", python("-c", "import onnx")
    path, feeds, lengths = path_of("hub/piper"), first_case("hub/piper"), itertools.count(3)
    ours, peer = lambda: shapestep.load(path).run(feeds), lambda: onnxruntime_session(path).run(None, feeds)
    yield "Piper, load and first run", ours, "onnxruntime", peer
    model = shapestep.load(path)
    model.infer()

    def at_a_new_size():
        return model.override(dims={"phonemes": next(lengths)}).infer().errors

    yield "Piper, a new size", at_a_new_size, "load and infer", lambda: shapestep.load(path).infer().errors


def load_and_infer(path):
    return shapestep.load(path).infer().to_dict()


def load_and_optimize(path):
    return shapestep.load(path).optimize().model


def infer():
    def peer(path):
        return infer_symbolic_shapes(onnx_ir.load(path))

    for title, name in [
        ("MiniLM", "hub/minilm"),
        ("Piper", "hub/piper"),
        ("wav2vec2", "onnx/wav2vec2_ts.onnx"),
    ]:
        path = path_of(name)
        yield title, partial(load_and_infer, path), "onnx-shape-inference", partial(peer, path)


def optimize():
    for title, name in [("Llama", "onnx/llama2_ts.onnx"), ("MiniLM", "hub/minilm"), ("Piper", "hub/piper")]:
        path = path_of(name)
        yield title, partial(load_and_optimize, path), "onnxslim", partial(onnxslim.slim, path)


def growth():
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small.onnx"), Path(folder, "large.onnx")
        onnx.save(residual_chain(10_000), small)
        onnx.save(residual_chain(100_000), large)
        for title, work in [("Infer", load_and_infer), ("Optimize", load_and_optimize)]:
            yield f"{title} 100,000 nodes", partial(work, large), "10,000 nodes", partial(work, small)


def milliseconds(work):
    gc.collect()
    began = time.perf_counter()
    work()
    return (time.perf_counter() - began) * 1000


def report(benchmark):
    print(f"\n{benchmark.__name__}\n| Case | Ours, ms | Peer | Peer, ms | Ratio |\n|---|--:|---|--:|--:|")
    for title, ours, peer_name, peer in benchmark():
        _warm_up, *rounds = ([milliseconds(ours), milliseconds(peer)] for _ in range(ROUNDS + 1))
        own, other, ratio = map(statistics.median, zip(*((a, b, a / b) for a, b in rounds)))
        print(f"| {title} | {own:,.0f} | {peer_name} | {other:,.0f} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    if not CORPUS:
        sys.exit("Set SHAPESTEP_CORPUS to the folder of test models.")
    with threadpool_limits(1):
        for benchmark in (run, narrow, decode, wait, infer, optimize, growth):
            if benchmark.__name__ in (sys.argv[1:] or [benchmark.__name__]):
                report(benchmark)
