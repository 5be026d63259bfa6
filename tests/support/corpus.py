"""The models under SHAPESTEP_CORPUS: each folder's manifest.json lists them, with inputs to try."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import shapestep
from support.lite import run_in_litert
from support.onnx_ops import run_in_onnxruntime


@dataclass(frozen=True)
class Listed:
    folder: Path
    fields: dict

    @property
    def name(self):
        parts = [
            self.folder.name,
            self.fields.get("name") or self.fields["file"],
            self.fields.get("signature"),
        ]
        return "/".join(filter(None, parts))

    @property
    def path(self):
        if "file" in self.fields:
            return self.folder / self.fields["file"]
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(self.fields["repo"], self.fields["filename"]))

    def load(self, path=None):
        return shapestep.load(path or self.path, signature=self.fields.get("signature"))

    def cases(self):
        """Pairs of inputs and right outputs: stored ones from torch, or else those of the file's runtime."""
        for index, specs in enumerate(self.fields["cases"]):
            if "expected" in self.fields:
                stored = dict(np.load(self.folder / self.fields["expected"][index]))
                feeds = {name: stored.pop(f"in{position}") for position, name in enumerate(specs)}
                yield feeds, [stored[f"out{position}"] for position in range(len(stored))]
            else:
                feeds = feeds_from(specs)
                yield feeds, self.in_its_runtime(self.path, feeds)

    def in_its_runtime(self, path, feeds):
        if path.suffix == ".onnx":
            return run_in_onnxruntime(str(path), feeds)
        resolver = self.fields.get("resolver", "BUILTIN_REF")
        return run_in_litert(path.read_bytes(), feeds, resolver, self.fields.get("signature"))

    def assert_close(self, got, want):
        """Floats within a share of the output's peak, and quantized numbers within one step."""
        assert [(x.dtype, x.shape) for x in got] == [(x.dtype, x.shape) for x in want]
        for ours, right in zip(got, want):
            if right.dtype.kind == "f":
                room = self.fields.get("tolerance", 1e-3) * np.abs(right[np.isfinite(right)]).max(initial=0)
            else:
                room = int(right.dtype.kind != "b" and right.itemsize <= 2)
            np.testing.assert_allclose(ours.astype(float), right.astype(float), 0, float(room) + 1e-12)


def feeds_from(specs):
    return {
        name: _filled(spec, np.random.default_rng(seed)) for seed, (name, spec) in enumerate(specs.items())
    }


def _filled(spec, rng):
    kind, _, limit = spec.get("fill", "value").partition(":")
    count = int(np.prod(spec["shape"]))
    fills = {
        "value": lambda: spec["value"],
        "normal": lambda: rng.standard_normal(count),
        "ones": lambda: np.ones(count),
        "arange": lambda: np.arange(count),
        "randint": lambda: rng.integers(int(limit), size=count),
    }
    return np.array(fills[kind]()).astype(spec["dtype"]).reshape(spec["shape"])


def listed_models():
    root = os.environ.get("SHAPESTEP_CORPUS")
    manifests = sorted(Path(root).glob("*/manifest.json")) if root else []
    return [Listed(path.parent, fields) for path in manifests for fields in json.loads(path.read_text())]


def each_model(wanted=lambda listed: True):
    """Parametrizes a test's `listed` over the corpus. Without one, the test skips."""
    absent = pytest.param(None, marks=pytest.mark.skip("set SHAPESTEP_CORPUS to the folder of test models"))
    cases = [pytest.param(listed, id=listed.name) for listed in listed_models() if wanted(listed)]
    return pytest.mark.parametrize("listed", cases or [absent])
