"""The runtimes and compilers that we compare with, and choosing one by name or as a command."""

from __future__ import annotations

import importlib.util
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from shapestep.compare.peer import Stage
from shapestep.errors import UnsupportedError, UsageError, unknown_name
from shapestep.ir import Module
from shapestep.runtimes.commands import require_placeholders

TIMEOUT = 120.0
"""Seconds for one stage of a runtime, or for one run of a user's command."""
COMMAND = "command"
"""What a report records in place of a user's command."""
EXAMPLE_COMMAND = "COMMAND {model} {inputs} {outputs}"


@dataclass(frozen=True)
class Runtime:
    name: str
    driver: str = ""
    """Its file in `drivers`."""
    packages: Mapping[str, str] = field(default_factory=dict)
    """What pip calls each package that it needs, by the name under which Python imports it."""
    formats: tuple[str, ...] = ()
    """The first is the one that it reads. The others are siblings, which are converted to that."""
    stages: tuple[Stage, ...] = ("run", "result")
    options: Mapping[str, object] = field(default_factory=dict)
    """For the driver's `load`."""
    takes_dynamic_shapes: bool = True
    is_compiler: bool = False
    """A compiler needs the rank of each output, and takes an input's default for a constant."""
    command: str | None = field(default=None, repr=False)
    """The user's shell line, in place of a driver. It gets the model in the format that it came in."""

    @property
    def is_installed(self) -> bool:
        return all(map(_can_import, self.packages))

    @property
    def install_command(self) -> str:
        flags = ["--pre"] if "onert" in self.packages else []  # It has only development releases.
        return " ".join(["pip install", *flags, *self.packages.values()])

    @property
    def recorded_name(self) -> str:
        return COMMAND if self.command else self.name

    @property
    def plain(self) -> Runtime | None:
        """The same runtime with its optimizations off, if it has such a mode."""
        return None if self.command else RUNTIMES.get(f"{self.name}-plain")


def driver_path(driver: str) -> Path:
    return Path(__file__).with_name("drivers") / f"{driver}.py"


def _with_plain(runtime: Runtime) -> tuple[Runtime, Runtime]:
    return runtime, replace(runtime, name=f"{runtime.name}-plain", options={"optimized": False})


def _compiler(name: str, packages: Mapping[str, str]) -> Runtime:
    stages: tuple[Stage, ...] = ("import", "compile", "run", "result")
    return Runtime(name, name, {**packages, "onnx": "onnx"}, ("onnx",), stages, is_compiler=True)


_LITE = ("tflite", "circle")
ONNXRUNTIME = Runtime(
    "onnxruntime", "onnxruntime", {"onnxruntime": "onnxruntime"}, ("onnx",), ("compile", "run", "result")
)
RUNTIMES = {
    runtime.name: runtime
    for runtime in (
        *_with_plain(ONNXRUNTIME),
        *_with_plain(
            Runtime(
                "litert", "litert", {"ai_edge_litert": "ai-edge-litert"}, _LITE, ("import", "run", "result")
            )
        ),
        Runtime(
            "onert",
            "onert",
            {"onert": "onert"},
            _LITE,
            ("compile", "run", "result"),
            takes_dynamic_shapes=False,
        ),
        _compiler("tvm", {"tvm": "apache-tvm"}),
        _compiler("iree", {"iree.compiler": "iree-base-compiler", "iree.runtime": "iree-base-runtime"}),
    )
}


def parse_runtime(text: str) -> Runtime:
    """A runtime's name, or a shell command, which may be labelled as in "board: COMMAND ..."."""
    if text.lower() in RUNTIMES:
        return RUNTIMES[text.lower()]
    if not re.search(r"[\s{]", text.strip()):
        error = unknown_name("runtime", text, RUNTIMES)
        raise UsageError(f"{error} Or give a command, as {EXAMPLE_COMMAND!r}.")
    labelled = re.fullmatch(r"([\w.-]+): +(.*)", text, re.DOTALL)
    name, command = labelled.groups() if labelled else (COMMAND, text)
    require_placeholders(command, EXAMPLE_COMMAND, "{model}", "{inputs}", "{outputs}")
    return Runtime(name, command=command)


def choose_runtime(text: str | None, module: Module) -> Runtime:
    """The runtime that `text` gives, or else the usual one for the model's format."""
    runtime = None if text is None else parse_runtime(text)
    if runtime and runtime.command:
        return runtime
    fitting = [each for each in RUNTIMES.values() if module.format in each.formats]
    if not fitting:
        raise UsageError(f"No runtime here reads {module.format} files. Compare with another model.")
    if (runtime := runtime or fitting[0]) not in fitting:
        names = ", ".join(each.name for each in fitting)
        raise UsageError(f"{runtime.name} does not read {module.format} files. Choose from {names}.")
    require_installed(runtime)
    return runtime


def require_installed(runtime: Runtime) -> None:
    if not runtime.is_installed:
        raise UnsupportedError(f"{runtime.name} is not installed. Get it with `{runtime.install_command}`.")


def _can_import(package: str) -> bool:
    try:
        return importlib.util.find_spec(package) is not None
    except ModuleNotFoundError:  # Its parent package is missing.
        return False
