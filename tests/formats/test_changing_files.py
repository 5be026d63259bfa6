"""A loaded model gives its old results or asks to be loaded again, whatever happens to its files."""

import gc
import os
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import shapestep
from shapestep.errors import FileChangedError, LoadError
from shapestep.formats import has_changed, to_bytes
from shapestep.ir import Declared, Graph, Module, Node, Value
from shapestep.ir.weight_cache import CACHE
from support.onnx_files import parse

WIDTH = 1100
"""A square of float32 this wide is too large to be read while loading."""
ONES = [np.ones((1, WIDTH), np.float32)]


def product(fill, width=WIDTH):
    proto = parse(f"g (float[n, {width}] x) => (float[n, {width}] y) {{ y = MatMul(x, w) }}")
    proto.graph.initializer.append(numpy_helper.from_array(np.full((width, width), fill, np.float32), "w"))
    return proto


def inline(folder, fill, width=WIDTH):
    onnx.save(product(fill, width), folder / "m.onnx")
    return folder / "m.onnx"


def external(folder, fill, width=WIDTH, location="w.data"):
    (folder / "w.data").write_bytes(np.full((width, width), fill, np.float32).tobytes())
    proto = product(0, width)
    onnx.external_data_helper.set_external_data(weights := proto.graph.initializer[0], location)
    weights.ClearField("raw_data")
    (folder / "m.onnx").write_bytes(proto.SerializeToString())
    return folder / "m.onnx"


def tflite(folder, fill, width=WIDTH):
    x, y = (Value(name, Declared(np.dtype("float32"), (1, width))) for name in "xy")
    weights = Value.of("w", np.full((width, width), fill, np.float32))
    node = Node("FULLY_CONNECTED", (x, weights, None), (y,), dialect="lite")
    (folder / "m.tflite").write_bytes(to_bytes(Module("tflite", Graph((node,), (x,), (y,)))))
    return folder / "m.tflite"


def result(model):
    return model.run(ONES).outputs["y"][0, 0]


every_layout = pytest.mark.parametrize("export", [inline, external, tflite])


@every_layout
@pytest.mark.parametrize("width", [WIDTH, 3])
def test_exporting_again_never_shows_the_new_weights(export, width, tmp_path):
    path = export(tmp_path, 1)
    has_run, has_not = shapestep.load(path), shapestep.load(path)
    result(has_run)
    assert has_run.module.is_as_read and not has_changed(has_run.module)
    export(tmp_path, 2, width)
    assert has_changed(has_run.module)
    assert result(has_run) == WIDTH
    assert has_not.infer().shape("y")[1] == WIDTH
    for use in (result, lambda model: model.save(tmp_path / "copy")):
        with pytest.raises(FileChangedError, match="Load the model again"):
            use(has_not)


def test_a_change_that_restores_the_time_is_noticed(tmp_path):
    model, before = shapestep.load(inline(tmp_path, 1)), (tmp_path / "m.onnx").stat()
    os.utime(inline(tmp_path, 2), ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(FileChangedError):
        result(model)


def test_a_small_model_outlives_its_files(tmp_path):
    (folder := tmp_path / "export").mkdir()
    model = shapestep.load(external(folder, 1, 64))
    shutil.rmtree(folder)
    assert model.run([np.ones((1, 64), np.float32)]).outputs["y"][0, 0] == 64


def test_a_pt2_file_that_is_replaced_is_noticed(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "support/exported/convnet.pt2", path := tmp_path / "m.pt2")
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("padding", bytes(5 << 20))
    has_run, has_not = shapestep.load(path), shapestep.load(path)
    before = has_run.run().outputs
    path.write_bytes(b"")
    np.testing.assert_equal(dict(has_run.run().outputs), dict(before))
    with pytest.raises(FileChangedError):
        has_not.run()


@every_layout
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_no_file_stays_open_or_mapped(export, tmp_path):
    model = shapestep.load(export(tmp_path, 1))
    result(model)
    held = [os.path.realpath(descriptor) for descriptor in Path("/proc/self/fd").iterdir()]
    assert str(tmp_path) not in "".join(held) + Path("/proc/self/maps").read_text()


@every_layout
def test_a_model_stays_usable_after_we_save_over_its_file(export, tmp_path):
    path = export(tmp_path, 1)
    (elsewhere := tmp_path / "other").mkdir()
    model, twin = shapestep.load(path), shapestep.load(path)
    model.save(path)
    shapestep.load(export(elsewhere, 2)).save(path)
    assert (result(model), result(twin), result(shapestep.load(path))) == (WIDTH, WIDTH, 2 * WIDTH)


def test_the_cache_keeps_to_its_budget_and_results_stay(tmp_path, monkeypatch):
    monkeypatch.setattr(CACHE, "budget", 10 << 20)
    path = inline(tmp_path, 1)
    models = [shapestep.load(path) for _ in range(4)]
    assert [result(model) for model in models * 2] == [WIDTH] * 8
    assert sum(model.module.graph.values["w"].constant.cached is not None for model in models) <= 2
    held = CACHE.held
    del models
    gc.collect()
    assert CACHE.held < held <= CACHE.budget


def linked(link, target):
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(os.path.relpath(target, link.parent))
    return link


def hub_cache(root, shared):
    """The snapshot of a repository, of whose files those in `shared` live in the store of the whole cache."""
    external(root, 1, 8)
    for name, prefix in (("m.onnx", "1f"), ("w.data", "2e")):
        blob = root / "models--a--b/blobs" / f"{prefix}00"
        home = root / "blobs" / prefix / f"{prefix}00" if name in shared else blob
        os.renames(root / name, home)
        if name in shared:
            linked(blob, home)
        linked(root / "models--a--b/snapshots/main/onnx" / name, blob)
    return root / "models--a--b/snapshots/main/onnx/m.onnx"


@pytest.mark.parametrize("shared", [(), ("m.onnx",), ("w.data",), ("m.onnx", "w.data")])
def test_external_data_loads_from_hugging_faces_cache(shared, tmp_path):
    model = shapestep.load(hub_cache(tmp_path, shared))
    assert model.run([np.ones((1, 8), np.float32)]).outputs["y"][0, 0] == 8


@pytest.mark.parametrize("secret", ["secret", "private/ab/secret", "blobs/keys/secret"])
def test_a_blob_that_links_out_of_the_store_is_not_read(secret, tmp_path):
    path = hub_cache(tmp_path, ("m.onnx", "w.data"))
    os.renames(tmp_path / "blobs/2e/2e00", tmp_path / secret)
    (blob := tmp_path / "models--a--b/blobs/2e00").unlink()
    linked(blob, tmp_path / secret)
    with pytest.raises(LoadError, match="inside its own folder"):
        shapestep.load(path).run()


@pytest.mark.parametrize("location", ["../secret", "a\\..\\..\\secret", "link", "", "{root}/secret"])
def test_weights_that_we_will_not_read_stop_only_what_needs_them(location, tmp_path):
    (folder := tmp_path / "model").mkdir()
    (tmp_path / "secret").write_bytes(bytes(256))
    linked(folder / "link", tmp_path / "secret")
    model = shapestep.load(external(folder, 1, 8, location.format(root=tmp_path)))
    assert model.infer().shape("y")[1] == 8 and "MatMul" in model.draw().svg
    with pytest.raises(LoadError, match="inside its own folder"):
        model.run()
