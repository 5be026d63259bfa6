"""The time of an accuracy analysis of MiniLM, in plain runs, and onnxruntime's verdict on its advice.

python tests/benchmarks/accuracy_time.py
"""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).parents[1]))

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

import shapestep
from support.quantized import quantize_static

MOST_RUNS = 30


def tokens(rows, length):
    """Random words between [CLS] and [SEP], each row shorter than the one before."""
    ends = np.linspace(length, length // 2, rows).astype(int)
    mask = (np.arange(length) < ends[:, None]).astype(np.int64)
    ids = np.random.default_rng(0).integers(2000, 12000, (rows, length)) * mask
    ids[:, 0], ids[np.arange(rows), ends - 1] = 101, 102
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def seconds(work, *arguments):
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def confirmed_cosine(source, other, feeds):
    a, b = (onnxruntime.InferenceSession(path).run(None, feeds)[0].ravel() for path in (source, other))
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def main(folder):
    source, calibration = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), [tokens(8, 32)]
    reference = shapestep.load(source)
    other = shapestep.load(quantize_static(source, f"{folder}/int8.onnx", calibration))
    print("| Inputs | One run, ms | Analysis, ms | Runs |\n|---|--:|--:|--:|")
    ratios = []
    for feeds in (tokens(4, 16), tokens(1, 128), tokens(8, 32)):
        reference.run(feeds), other.run(feeds)
        rounds = [
            (seconds(reference.run, feeds), seconds(reference.accuracy, other, feeds)) for _ in range(3)
        ]
        run, analysis = map(statistics.median, zip(*rounds))
        ratios.append(analysis / run)
        shape = " × ".join(map(str, feeds["input_ids"].shape))
        print(f"| {shape} | {run * 1e3:.0f} | {analysis * 1e3:,.0f} | {ratios[-1]:.0f} |")
    result = reference.accuracy(other, calibration)
    print(
        f"\nFirst row: {result.layers[0].node}\n\n| Nodes in float | Predicted | onnxruntime |\n|--:|--:|--:|"
    )
    steps = [([], next(iter(result.outputs.values())).cosine)]
    for nodes, cosine in steps + [
        (each.nodes, each.cosine) for each in (*result.smaller_advice, result.advice)
    ]:
        mended = quantize_static(source, f"{folder}/mended.onnx", calibration, nodes_to_exclude=nodes)
        print(f"| {len(nodes)} | {cosine:.3f} | {confirmed_cosine(source, mended, calibration[0]):.3f} |")
    return int(max(ratios) > MOST_RUNS)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(scratch))
