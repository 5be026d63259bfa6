"""Reports come from strangers. Whatever is in one, only our own errors come out, and nothing is written."""

import copy
import io
import json
import random
import struct
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from shapestep import LoadError, ShapestepError, replay
from shapestep.report import archive

SOUND = Path(__file__).with_name("report-v1.zip")
ODD_VALUES = [None, True, -1, 0, 7, 2**70, 1.5, 1e400, "", "x", "seq", "../x", "1//0", "model.onnx"]
ODD_VALUES += ["inputs.npz", "check", "passes", [], [[1], 2], ["seq > 9"], {}, {"x": [1]}, {"x": {"a": 1}}]

with zipfile.ZipFile(SOUND) as sound:
    FILES = {name: sound.read(name) for name in sound.namelist() if not name.startswith("report.")}
MANIFEST = json.loads(FILES["manifest.json"])


def packed(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as target:
        for name, data in files.items():
            target.writestr(name, data)
    return buffer.getvalue()


@pytest.fixture
def replayed(tmp_path):
    def call(data):
        (tmp_path / "report.zip").write_bytes(data)
        return replay(tmp_path / "report.zip")

    yield call
    assert [path.name for path in tmp_path.iterdir()] == ["report.zip"]


def with_manifest(**fields):
    return packed(FILES | {"manifest.json": json.dumps(MANIFEST | fields)})


def pickled_inputs():
    np.savez(buffer := io.BytesIO(), x=np.array([{}], object))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: b"<html>", "no ZIP file"),
        (lambda: packed({"a.txt": "hello"}), "no manifest.json"),
        (lambda: with_manifest(version=2), "Upgrade shapestep"),
        (lambda: with_manifest(model={"file": "/tmp/model.onnx"}), "lacks the file"),
        (lambda: with_manifest(test={"kind": "runtime", "runtime": "os"}, other=None), "test.runtime"),
        (lambda: packed(FILES | {"manifest.json": "[" * 100_000}), "not valid JSON"),
        (lambda: packed(FILES | {"inputs.npz": pickled_inputs()}), "unsafe to load"),
        (lambda: packed(FILES | {"../outside.txt": "x"}), "outside its folder"),
        (lambda: packed(FILES | {"/tmp/outside.txt": "x"}), "outside its folder"),
        (lambda: packed(FILES | {"a\\..\\..\\outside.txt": "x"}), "outside its folder"),
        (lambda: packed(FILES | {"zeros": bytes(40 << 20)}), "too large"),
        (lambda: packed(FILES | {"inputs.npz": packed({"x.npy": bytes(40 << 20)})}), "too large"),
        (lambda: packed(FILES | {str(number): "" for number in range(1100)}), "too large"),
        (lambda: packed(FILES, zipfile.ZIP_BZIP2), "other than deflate"),
    ],
)
def test_what_is_no_sound_report_is_refused_with_the_reason(replayed, make, words):
    with pytest.raises(LoadError, match=words):
        replayed(make())


def test_an_oversized_archive_is_refused(replayed, monkeypatch):
    monkeypatch.setattr(archive, "MOST_BYTES", 1000)
    with pytest.raises(LoadError, match="too large"):
        replayed(SOUND.read_bytes())


def test_a_member_that_understates_its_size_is_refused(replayed):
    honest = packed(FILES | {"zeros": bytes(1 << 20)})
    with pytest.raises(LoadError, match="damaged"):
        replayed(honest.replace(struct.pack("<I", 1 << 20), struct.pack("<I", 10)))


def test_sizes_that_no_memory_holds_are_refused_before_anything_is_made(replayed):
    model = {"file": "model.onnx", "overrides": {"dims": {"seq": 2_000_000_000}}}
    with pytest.raises(ShapestepError, match="would hold"):
        replayed(with_manifest(model=model, inputs=None))


def places(item):
    for key in item if isinstance(item, dict) else range(len(item)) if isinstance(item, list) else ():
        yield item, key
        yield from places(item[key])


@pytest.mark.parametrize("seed", range(3))
def test_a_manifest_with_odd_values_raises_only_our_errors(replayed, seed):
    rng = random.Random(seed)
    for _ in range(150):
        manifest = copy.deepcopy(MANIFEST)
        manifest["model"]["overrides"] |= {
            "shapes": {"x": [2, "seq", 3]},
            "assume": ["seq > 0"],
            "values": {},
        }
        holder, key = rng.choice(list(places(manifest)))
        holder[key] = rng.choice(ODD_VALUES)
        with suppress(ShapestepError):
            json.dumps(replayed(with_manifest(**manifest)).to_dict())


@pytest.mark.parametrize("member", [None, "manifest.json", "inputs.npz"])
def test_damaged_bytes_raise_only_our_errors(replayed, member):
    rng = random.Random(member or "archive")
    for _ in range(250):
        data = bytearray(FILES[member] if member else packed(FILES))
        for _ in range(rng.randint(1, 3)):
            data[rng.randrange(len(data))] = rng.randrange(256)
        data = bytes(data[: rng.randrange(len(data))] if rng.random() < 0.1 else data)
        with suppress(ShapestepError):
            repr(replayed(packed(FILES | {member: data}) if member else data))
