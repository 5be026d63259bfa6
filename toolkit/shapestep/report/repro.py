"""A report's `repro.py`: the very driver that we ran, so that a maintainer need not install shapestep."""

from __future__ import annotations

import ast
import io
import sys
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from shapestep import formats
from shapestep.compare.case import Case
from shapestep.compare.difference import tolerance_for
from shapestep.compare.peer import NoResult
from shapestep.compare.tolerance import Tolerance, is_quantized
from shapestep.execute.inputs.npz import write_npz
from shapestep.ir import Value
from shapestep.ops import Datum
from shapestep.runtimes.diagnosis import RuntimeCriterion
from shapestep.runtimes.model_files import ModelSlice, fitted
from shapestep.runtimes.process import fed_inputs
from shapestep.runtimes.runtime import COMMAND, EXAMPLE_COMMAND, Runtime, driver_path
from shapestep_kernels.arrays import Array

SCRIPT = "repro.py"
_DATA = "repro.npz"
_HEADING = '''"""Runs {model} on {runtime}, and prints what was expected and what came.

    {usage}

It exits 1 if they differ. {data} has the inputs, and the outputs of shapestep's reference kernels.
"""'''


def repro_usage(runtime: Runtime) -> list[str]:
    """The shell lines that run the script."""
    if runtime.command:
        return ["pip install numpy", f"python {SCRIPT} '{EXAMPLE_COMMAND}'"]
    return [f"{runtime.install_command} numpy", f"python {SCRIPT}"]


def repro_files(case: Case, criterion: RuntimeCriterion, files: Mapping[str, bytes]) -> dict[str, bytes]:
    """What to add to a report's `files`. Nothing, if an input is a sequence or an empty optional."""
    inputs, runtime = fed_inputs(case), criterion.process.runtime
    if not all(isinstance(datum, np.ndarray) for datum in inputs.values()):
        return {}
    module, types = fitted(case, runtime, ModelSlice(case.graph.outputs))
    model, name = formats.to_bytes(module, types, metadata=False), f"model.{module.format}"
    added = {} if files.get(name) == model else {(name := f"repro.{module.format}"): model}
    options = {"outputs": [v.name for v in case.graph.outputs]} if runtime.command else runtime.options
    return {SCRIPT: _script(runtime, name, options).encode(), _DATA: _data(case, inputs, criterion), **added}


def _script(runtime: Runtime, model: str, options: Mapping[str, object]) -> str:
    """The driver and `reproduce`, without their docstrings and with their imports joined."""
    imports: set[str] = set()
    bodies = []
    for driver in (COMMAND if runtime.command else runtime.driver, "reproduce"):
        source = driver_path(driver).read_text(encoding="utf-8")
        statements = [
            each for each in ast.parse(source).body if isinstance(each, ast.Import | ast.ImportFrom)
        ]
        imports |= {ast.unparse(each) for each in statements}
        bodies.append("\n".join(source.splitlines()[statements[-1].end_lineno :]).strip())
    ordered = sorted({*imports, "import sys"}, key=lambda line: (line.startswith("from"), line))
    standard = [line for line in ordered if line.split()[1].partition(".")[0] in sys.stdlib_module_names]
    lines = "\n    ".join(repro_usage(runtime))
    heading = _HEADING.format(model=model, runtime=runtime.recorded_name, usage=lines, data=_DATA)
    head = "\n".join([heading, "", *standard, "", *(line for line in ordered if line not in standard)])
    arguments = "".join(f", {key}={value!a}" for key, value in options.items())
    main = f'if __name__ == "__main__":\n    sys.exit(reproduce(load, "{model}"{arguments}))\n'
    return "\n\n\n".join([head, *bodies, main])


def _data(case: Case, inputs: Mapping[Value, Datum], criterion: RuntimeCriterion) -> bytes:
    graph, results = case.graph, {}
    with criterion, suppress(NoResult):
        results = criterion.process.run(case)
    unspecified = {graph.producers[value] for value in case.unspecified}
    arrays: dict[str, Datum] = {f"input{index}": datum for index, datum in enumerate(inputs.values())}
    allowed = np.zeros(len(graph.outputs))
    for index, value in enumerate(graph.outputs):
        # No runtime repeats our random numbers, so what depends on them has no expected value.
        expected = case.outputs[value]
        if isinstance(expected, np.ndarray) and unspecified.isdisjoint(graph.ancestors([value])):
            arrays[f"expected{index}"] = expected
            allowed[index] = _allowed_error(case, value, expected, results.get(value), criterion.tolerance)
    arrays["input_names"] = np.array([value.name for value in inputs], str)
    arrays["output_names"] = np.array([value.name for value in graph.outputs], str)
    write_npz({**arrays, "allowed_errors": allowed}, buffer := io.BytesIO())
    return buffer.getvalue()


def _allowed_error(case: Case, value: Value, expected: Array, actual: Datum, tolerance: Tolerance) -> float:
    """The script has one bound for a whole tensor. It is made tight enough to catch what we caught."""
    if expected.dtype.kind not in "fc":
        return float(is_quantized(case, value))
    peak = float(np.abs(expected[np.isfinite(expected)]).max(initial=0)) or 1.0
    allowed = tolerance_for(expected.dtype, tolerance.share) * peak
    if isinstance(actual, np.ndarray):
        found = tolerance.difference(case, value, expected, actual)
        if found and found.kind == "values" and found.index is not None:
            return min(allowed, abs(complex(actual[found.index]) - complex(expected[found.index])) / 2)
    return allowed
