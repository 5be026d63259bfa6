"""What happens before a command does any work."""

import subprocess
import sys

import pytest

from shapestep.cli.app import COMMANDS


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_help_lists_every_command_without_importing_numpy():
    code = "import sys; sys.modules['numpy'] = None; from shapestep.cli import main; main(['--help'])"
    child = python(code)
    assert child.returncode == 0, child.stderr
    assert [name for name in COMMANDS if f"\n  {name} " not in child.stdout] == []


INTERRUPTED_IMPORT = """
import signal, sys
class Finder:
    def find_spec(self, name, *_):
        if name == {module!r}:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                raise {error} from None
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Finder())
from shapestep.cli import main
main(["shapes", "example:yolo"])
"""


@pytest.mark.parametrize(("module", "error"), [("typer", "KeyboardInterrupt"), ("numpy", "ImportError")])
def test_ctrl_c_during_an_import_prints_no_traceback(module, error):
    child = python(INTERRUPTED_IMPORT.format(module=module, error=error))
    assert (child.returncode, child.stderr.strip()) == (130, "")


def test_released_names_need_only_the_one_import():
    code = "import shapestep; shapestep.ops.layout.Reshape; shapestep.dims.symbol; print(*dir(shapestep))"
    child = python(f"{code}; from shapestep import *; assert callable(check) and callable(rewrite)")
    assert child.returncode == 0, child.stderr
    assert "load" in child.stdout.split()


def test_shapes_imports_no_feature_above_inference():
    code = "import sys; sys.modules['shapestep.model'] = None; from shapestep.cli import main"
    child = python(f"{code}; main(['shapes', 'example:yolo'])")
    assert child.returncode == 0, child.stderr
