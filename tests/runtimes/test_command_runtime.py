import tempfile
import zipfile

import pytest

from shapestep import UsageError, check, load, replay
from support.faults import named
from support.planted import command, run_repro


@pytest.fixture
def model():
    return load(named("g (float[2] x) => (float[2] y) { y = Neg(x) }"))


@pytest.mark.parametrize("style", ["none", "unnamed"])
def test_outputs_come_by_name_or_in_order(model, tmp_path, style):
    assert model.compare(runtime=command(tmp_path, style)).ok


def test_paths_stay_text_even_inside_the_users_quotes(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "it's $(touch ran) `touch ran`; x").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    assert model.compare(runtime=command(tmp_path).replace("{model}", '"{model}"')).ok
    assert not (tmp_path / "ran").exists()


def test_a_failing_command_is_a_finding_under_its_label(model, tmp_path):
    result = model.compare(runtime=f"board: {command(tmp_path, 'exit')}")
    assert result.finding.stage == "run"
    assert "board exited with status 1: the board is on fire" in result.finding.message


def test_a_report_never_holds_the_command(model, tmp_path):
    wrong = command(tmp_path, "wrong")
    report = model.report(tmp_path / "bug.zip", runtime=wrong)
    with zipfile.ZipFile(report.path) as archive:
        assert not any(b"secret_tool" in archive.read(name) for name in archive.namelist())
    with pytest.raises(UsageError, match="Give it yourself"):
        replay(report.path)
    assert replay(report.path, runtime=wrong).reproduces
    assert "WRONG: 'y'" in run_repro(report.path, wrong).stdout


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("tool {model} {inputs}", r"lacks \{outputs\}"),
        ("true {model} {inputs} {outputs}", "wrote nothing"),
        ("cp {model} {outputs} # {inputs}", "Cannot read what the command wrote"),
        ("no-such-tool-here {model} {inputs} {outputs}", "Cannot run"),
    ],
)
def test_a_command_that_breaks_the_contract_is_refused(model, line, words):
    with pytest.raises(UsageError, match=words):
        model.compare(runtime=line)


def test_two_commands_in_a_check_need_labels():
    with pytest.raises(UsageError, match="Label each command"):
        check("example:yolo", runtime=[f"{tool} {{model}} {{inputs}} {{outputs}}" for tool in "ab"])
