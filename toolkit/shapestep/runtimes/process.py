"""Running a case on a runtime, a compiler or a user's command, outside our own process."""

from __future__ import annotations

import copy
import re
import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from shapestep.compare.case import Case
from shapestep.compare.peer import NoResult, Stage
from shapestep.errors import UnsupportedError
from shapestep.ir import Value
from shapestep.ops import Datum
from shapestep.runtimes import host
from shapestep.runtimes.child import Child, ChildLost
from shapestep.runtimes.command_runtime import run_on_command
from shapestep.runtimes.model_files import ModelFiles, ModelSlice
from shapestep.runtimes.runtime import TIMEOUT, Runtime, driver_path

START_TIMEOUT = 120.0
"""Seconds for the child to import a runtime, which is no part of any stage."""
_LONGEST_MESSAGE = 600


class Host:
    """The child process that runs `host.py`. A new one takes over if it is lost."""

    def __init__(self, timeout: float, on_stage: Callable[[], None] = lambda: None) -> None:
        self.timeout, self.on_stage = timeout, on_stage
        self.folder = Path(tempfile.mkdtemp(prefix="shapestep-"))
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        self._child: Child | None = None

    def ask(self, driver: str, **request: object) -> Any:
        """The answer to a request. Raises NoResult, with the last stage that the child announced."""
        self._child = self._child or Child(host.__file__)
        stage: Stage | None = None
        try:
            self._child.send({"driver": str(driver_path(driver)), "scratch": str(self.folder), **request})
            while "stage" in (reply := self._child.receive(self.timeout if stage else START_TIMEOUT)):
                stage = reply["stage"]
                self.on_stage()
        except ChildLost as lost:
            self.close()
            reply = {"error": str(lost), "kind": lost.kind}
        except BaseException:  # After an interrupt, the late answer would pass for the next one.
            self.close()
            raise
        if "error" not in reply:
            return reply["result"]
        if stage is None:
            raise UnsupportedError(
                f"Cannot start {driver}, whose installation may be broken: {reply['error']}"
            )
        raise NoResult(reply.get("kind", "error"), reply["error"], stage)

    def close(self) -> None:
        if self._child is not None:
            self._child.close()
            self._child = None


class RuntimeProcess:
    """A runtime as a `Peer`."""

    def __init__(
        self, runtime: Runtime, timeout: float = TIMEOUT, on_stage: Callable[[], None] = lambda: None
    ) -> None:
        self.runtime = runtime
        self.host = Host(timeout, on_stage)
        self._fixed_sizes = False
        self._files = ModelFiles(self.host.folder)
        self._refusals: dict[tuple[Path, str], NoResult] = {}
        """Files that did not import or compile, which no size of the inputs can change."""

    @property
    def name(self) -> str:
        return self.runtime.name

    def variant(self, runtime: Runtime, *, fixed_sizes: bool = False) -> RuntimeProcess:
        """The runtime with other options, or given static dims. It shares this one's child and files."""
        other = copy.copy(self)
        other.runtime, other._fixed_sizes = runtime, fixed_sizes
        return other

    def run(
        self, case: Case, outputs: Sequence[Value] | None = None, count: int | None = None
    ) -> dict[Value, Datum]:
        """The model's outputs, or these tensors of its first `count` nodes. Raises NoResult."""
        wanted = case.graph.outputs if outputs is None else tuple(dict.fromkeys(outputs))
        for value in (*case.graph.inputs, *wanted):
            if (dtype := case.dtype_of(value)) is not None and dtype.isbuiltin == 2:
                raise UnsupportedError(f"{value.name!r} is {dtype}, which cannot pass to a runtime in NumPy.")
        if self.runtime.takes_dynamic_shapes:
            return self._run(case, wanted, count)
        # The copy with fixed sizes has no shape arithmetic left to ask for: constant folding removed it.
        folded = {value: data.array for value in wanted if (data := case.inference.fact(value).data)}
        computed = tuple(value for value in wanted if value not in folded)
        return {**folded, **(self._run(case, computed, count) if computed else {})}

    def close(self) -> None:
        self.host.close()

    def _run(self, case: Case, wanted: tuple[Value, ...], count: int | None) -> dict[Value, Datum]:
        inputs, runtime = fed_inputs(case), self.runtime
        if runtime.is_compiler and (overridden := [v.name for v in inputs if v.default is not None]):
            raise UnsupportedError(
                f"{runtime.name} takes the default of {overridden[0]!r} for a constant. Leave that input out."
            )
        path = self._files.path_of(case, runtime, ModelSlice(wanted, count, self._fixed_sizes))
        if runtime.command:
            self.host.on_stage()
            return run_on_command(runtime.command, path, inputs, wanted, self.host.timeout)
        key = (path, repr(runtime.options))
        if key not in self._refusals:
            try:
                return dict(zip(wanted, self._ask(path, inputs)))
            except NoResult as lost:
                if lost.stage == "run":
                    raise
                self._refusals[key] = lost
        raise self._refusals[key].with_traceback(None)

    def _ask(self, path: Path, inputs: Mapping[Value, Datum]) -> list[Datum]:
        arrays = str(self.host.folder / "arrays.npz")
        try:
            layout = self.host.ask(
                self.runtime.driver,
                model=str(path),
                options=dict(self.runtime.options),
                names=[value.name for value in inputs],
                layout=host.pack(list(inputs.values()), arrays),
                arrays=arrays,
            )
        except NoResult as lost:
            if lost.kind != "error":
                raise
            said = str(lost).replace(str(path), "the model")
            said = _first_diagnostic(said) if self.runtime.is_compiler else " ".join(said.split())
            raise NoResult("error", f"fails: {said}", lost.stage) from None
        return host.unpack(layout, arrays)


def fed_inputs(case: Case) -> dict[Value, Datum]:
    """Inputs that have their default value are left out, so that a runtime may treat them as constants."""
    return {v: x for v, x in case.data.items() if v.default is None or x is not v.default.array}


def _first_diagnostic(message: str) -> str:
    """The gist of a compiler's error, which goes on with dumps of its IR and its command line."""
    if diagnostic := re.search(r"\berror: (.+)", message):
        # MLIR prints the whole operation. Of that, only the ONNX op's name means something in the model.
        message = re.sub(r': (%\S+ = )?"torch.operator".*?name = "([\w.]+)".*', r": \2", diagnostic[1])
        message = re.sub(r' loc\(.*|: %\S+ = ".*', "", message)
    # TVM prints an op's whole declaration.
    message = re.sub(r'ir\.Op\(span=.*?name="([\w.]+)".*?support_level=\d+\)', r"\1", message)
    text = " ".join(message.split())
    return (
        text
        if len(text) <= _LONGEST_MESSAGE
        else f"{text[: _LONGEST_MESSAGE // 2]} … {text[-_LONGEST_MESSAGE // 2 :]}"
    )
