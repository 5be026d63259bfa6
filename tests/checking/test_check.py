import json
from concurrent.futures import Executor, Future
from pathlib import Path

import numpy as np
import onnx
import pytest

from shapestep import LoadError, UsageError, check
from shapestep.checking.checklist import read_baseline
from support.faults import layers, named

VERSION_1 = Path(__file__).with_name("baseline-v1.json")
SABOTAGE = """
import os, time
from shapestep.checking import stages

sound = stages._stage
def faulty(stage, case, *rest):
    if stage == "optimize" and case.module.name == "a":
        FAULT
    return sound(stage, case, *rest)
stages._stage = faulty
"""


def misshapen(size):
    return named(f"g (float[{size}] x) => (float[] y) {{ y = Reshape(x, to) }}", to=np.array([size + 1]))


def statuses(result, model):
    return [outcome.status for outcome in result.models[model].values()]


@pytest.fixture(scope="module")
def zoo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("check")
    (folder / "zoo/deep").mkdir(parents=True)
    for name, proto in {"sound": layers(), "bad": misshapen(3), "deep/worse|<b>": misshapen(5)}.items():
        onnx.save(proto, folder / f"zoo/{name}.onnx")
    (folder / "zoo/empty.TFLITE").touch()
    (folder / "zoo/notes.txt").touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        return folder, check("zoo", VERSION_1)


def test_each_model_gets_as_far_as_it_can(zoo):
    _, result = zoo
    assert statuses(result, "zoo/sound.onnx") == ["passed"] * 5
    assert statuses(result, "zoo/bad.onnx") == ["passed", "failed", "not run", "not run", "not run"]
    assert statuses(result, "zoo/empty.TFLITE") == ["failed"] + ["not run"] * 4
    assert len(result.models) == 4


def test_failures_are_grouped_by_cause(zoo):
    ((stage, cause), models), _ = zoo[1].causes.items()
    assert stage == "infer" and "Reshape" in cause
    assert models == ["zoo/bad.onnx", "zoo/deep/worse|<b>.onnx"]


def test_only_what_passed_in_the_baseline_is_a_regression(zoo):
    _, result = zoo
    assert result.regressions == [("zoo/bad.onnx", "infer")] and not result.ok
    assert "passed → failed" in repr(result) and "failed → passed" in repr(result)


def test_names_stay_text_in_markdown_and_html(zoo):
    assert "| zoo/deep/worse\\|\\<b\\>.onnx | passed | failed |" in zoo[1].to_markdown()
    assert "<b>" not in zoo[1]._repr_html_()


def test_a_result_is_its_own_baseline(zoo, monkeypatch, tmp_path):
    folder, result = zoo
    monkeypatch.chdir(folder)
    result.save(tmp_path / "baseline.json")
    again = check("zoo/empty.TFLITE", tmp_path / "baseline.json")
    assert again.ok and "3 models of the baseline" in repr(again)
    with pytest.raises(UsageError, match="None of these models"):
        check("example:yolo", tmp_path / "baseline.json")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_baseline_loads_with_a_bom_and_crlf(tmp_path, encoding):
    (tmp_path / "b.json").write_text(VERSION_1.read_text(), encoding, newline="\r\n")
    assert read_baseline(tmp_path / "b.json")["zoo/bad.onnx"]["infer"] == "passed"


@pytest.mark.parametrize(
    "text", ["", "[]", "{}", json.dumps({"format": "shapestep-check", "version": 1, "models": {"m": 3}})]
)
def test_what_is_no_baseline_is_refused(tmp_path, text):
    (tmp_path / "b.json").write_text(text)
    with pytest.raises(LoadError, match="baseline"):
        check("example:yolo", tmp_path / "b.json")


def test_a_crash_spoils_no_other_stage_and_no_other_model(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(SABOTAGE.replace("FAULT", "os.kill(os.getpid(), 9)"))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    for name in "ab":
        onnx.save(layers(), f"{name}.onnx")
    result = check(".", stages="optimize,run")
    assert statuses(result, "a.onnx") == ["passed", "passed", "failed", "passed", "not run"]
    assert statuses(result, "b.onnx") == ["passed"] * 4 + ["not run"]
    assert result.causes == {("optimize", "crash"): ["a.onnx"]}


def test_a_hang_is_a_failure(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import time; time.sleep(60)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    result = check(["example:yolo", "example:llama"], timeout=0.1)
    assert result.causes == {("load", "timeout"): ["example:yolo", "example:llama"]}


def test_a_lost_worker_is_a_failure_of_its_model():
    class Broken(Executor):
        def submit(self, *call):
            (future := Future()).set_exception(ConnectionError("the worker left"))
            return future

    assert "the worker left" in repr(check("example:yolo", executor=Broken()))


def test_a_dask_cluster_runs_the_models():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard": False}}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        models = ["example:yolo", "example:llama"]
        result = check(models, stages="infer", dims={"H": 250}, executor=client.get_executor())
    assert [statuses(result, model)[1] for model in models] == ["failed", "passed"]


@pytest.mark.parametrize(
    ("options", "words"),
    [({"paths": "nowhere"}, "no file or folder"), ({"paths": "example:yolo", "stages": "ran"}, "'run'")],
)
def test_unusable_arguments_are_refused(options, words):
    with pytest.raises(UsageError, match=words):
        check(**options)
