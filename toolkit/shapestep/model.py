"""The model that users hold."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal

from numpy.typing import ArrayLike

from shapestep import formats
from shapestep.compare.accuracy.analysis import RERUNS, TARGET, accuracy
from shapestep.compare.accuracy.input_sets import ManyFeeds
from shapestep.compare.accuracy.result import Accuracy
from shapestep.compare.case import Case
from shapestep.compare.comparison import Comparison, compare
from shapestep.compare.tolerance import Tolerance
from shapestep.draw import Picture, model_overview, optimization_html, picture_of
from shapestep.draw.plot import Plot
from shapestep.editing import edited, extracted
from shapestep.execute import FeedsLike, Runner, RunResult
from shapestep.execute.curves import curve_of
from shapestep.execute.tables import ModelTables, RecordTable
from shapestep.formats.pt2 import live
from shapestep.infer import DimLike, Inference, Inputs, ShapeLike, infer
from shapestep.infer.export_types import exported_types
from shapestep.infer.parameters import parameters_of, with_weights
from shapestep.infer.typed_listing import typed_listing
from shapestep.ir import Module, Node
from shapestep.ir.listing import ListingText
from shapestep.markup import element, notebook_html
from shapestep.ops import OpTable
from shapestep.passes import PassChoice, choose_passes
from shapestep.passes.dynamic_to_static import use_known_bounds
from shapestep.progress import Progress, unwatched
from shapestep.reduce.criteria import choose_criterion
from shapestep.repair import Repair, restore
from shapestep.repair.padding import Padding, padded
from shapestep.report.reduction import Reduction, reduce
from shapestep.report.replay import Replay
from shapestep.report.replay import replay as replay_report
from shapestep.report.writer import Report, write_report
from shapestep.rewriting import Rewrite, RewriteLog, Verification, run_passes, verify
from shapestep.rollout.result import Rollout, roll_out
from shapestep.rollout.schedule import RolloutOptions, schedule_for
from shapestep.runtimes.eager import AgainstEager
from shapestep.runtimes.onnxruntime_passes import Tool, passes_through
from shapestep.runtimes.runtime import TIMEOUT, choose_runtime
from shapestep.session import Phase, Session
from shapestep.text import counted, terminal_safe

if TYPE_CHECKING:
    import torch

    from shapestep_widgets import Debugger


def load(source: formats.Source, signature: str | None = None) -> Model:
    """Read a model from a path, bytes, an `onnx.ModelProto`, an `ExportedProgram` or a name.

    A name is like "example:yamnet" or "hf://owner/repo/model.onnx". The format is told by content.
    `signature` picks one entry point of a TFLite or Circle file.
    """
    return Model(Inputs.of(formats.read(source, signature)))


def from_torch(
    module: torch.nn.Module, args: Any, dynamic_shapes: Any = None, *, kwargs: Mapping[str, Any] | None = None
) -> Model:
    """Export a module, in evaluation mode, from example inputs. Raises LoadError with torch's reason.

    `dynamic_shapes` is as for `torch.export.export`, and its dims keep their names. A dim may also be a
    plain string, as in `({2: "height"},)`, for which torch works out the conditions itself.
    """
    exported, derived = live.export_module(module, args, kwargs, dynamic_shapes)
    return Model(Inputs.of(exported).override(dims=derived))


def debug(source: formats.Source | Model | None = None, signature: str | None = None) -> Debugger:
    """The debugger widget for a model or anything that `load` takes. Without one, it asks for a model."""
    from shapestep_widgets import Debugger

    if source is None:
        return Debugger()
    return Debugger((source if isinstance(source, Model) else load(source, signature)).session())


def replay(
    path: str | os.PathLike[str],
    *,
    passes: PassChoice = None,
    check: str | Callable[[Model], object] | None = None,
    runtime: str | None = None,
    timeout: float = TIMEOUT,
    progress: Progress = unwatched,
) -> Replay[Model]:
    """Open a bug report and say whether it still reproduces. Nothing in it is unpacked or run as code.

    So a report about its author's own passes, check or command as a `runtime` needs that given here.
    """
    return replay_report(
        path,
        Model,
        passes=passes,
        check=_on_inputs(check),
        runtime=runtime,
        timeout=timeout,
        progress=progress,
    )


def _recorded_page(progress: Progress, session: Session) -> str:
    from shapestep_widgets import recorded_page

    return recorded_page(session.snapshot(), progress=progress)


def _as_model(source: Model | formats.Source) -> Model:
    return source if isinstance(source, Model) else load(source)


def _on_inputs(check: str | Callable[[Model], object] | None) -> str | Callable[[Inputs], object] | None:
    return check if check is None or isinstance(check, str) else lambda inputs: check(Model(inputs))


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A graph and the sizes at which it is looked at. Immutable: methods return new models."""

    inputs: Inputs
    _earlier: Inference | None = field(default=None, kw_only=True)
    """That of the model which this one overrides, whose formulas spare it most of its own inference."""

    @property
    def module(self) -> Module:
        return self.inputs.module

    def override(
        self,
        shapes: Mapping[str, ShapeLike] | None = None,
        dims: Mapping[str, DimLike] | None = None,
        assume: Iterable[str] | str | None = None,
        values: Mapping[str, ArrayLike] | None = None,
    ) -> Model:
        """The model at other sizes.

        `shapes` gives inputs whole shapes, in which a name makes even a static dim symbolic.
        `dims` sets a symbol to a number, to a formula (which ties it), to a new name, or to None (free).
        `assume` adds conditions such as "H % 32 == 0". `values` fixes the contents of small inputs.
        """
        earlier = next((runner.inference for runner in self._runners.values()), self._earlier)
        return Model(self.inputs.override(shapes, dims, assume, values), _earlier=earlier)

    def infer(self) -> Inference:
        """Every shape, and what the sizes must meet. An invalid model gives diagnostics, not an exception."""
        return self._runner.inference

    def listing(self) -> ListingText:
        """The graph as text, one node a line, with the type of each result."""
        return typed_listing(self.infer(), self.module.graph).text

    def nodes(self) -> RecordTable:
        """A row for each node, with its op, source, shape, bytes and FLOPs. `pandas.DataFrame` takes it."""
        return ModelTables(self.infer()).nodes()

    def tensors(self) -> RecordTable:
        """A row for each input, constant and result, with its producer. `pandas.DataFrame` takes it."""
        return ModelTables(self.infer()).tensors()

    def plot(
        self,
        what: str,
        axis: int | None = None,
        *,
        against: str | None = None,
        between: tuple[int, int] | None = None,
    ) -> Plot:
        """A tensor's dim, "flops" or "memory" (the peak, weights aside) against a symbol, without a run.

        Other symbols keep their sizes, or take the smallest that work. Invalid sizes are hatched.
        """
        return Plot(curve_of(self.infer(), what, axis, against, between), self.infer())

    def run(
        self,
        feeds: FeedsLike = None,
        fallback: bool = True,
        *,
        seed: int = 0,
        only: Iterable[str] | str | None = None,
        replace: Mapping[str, ArrayLike] | None = None,
        stop_at: Literal["nan", "nonfinite"] | None = None,
        profile: bool = False,
        sample_rate: int | None = None,
        memory_limit: int | None = None,
        progress: Progress | None = None,
    ) -> RunResult:
        """Run on the NumPy kernels.

        `feeds` holds arrays or files (.npy, .npz, .pb, WAV), by name or in order; missing ones are made
        from `seed`. `fallback` lets rare ONNX ops run on onnx.reference. `only` names the tensors to return,
        and nothing else is computed. `replace` supplies intermediate tensors. `stop_at` raises at the first
        NaN, or NaN or Inf. `sample_rate` is the rate that WAV files must have. `memory_limit` is in bytes.
        """
        return self._runner.run(
            feeds,
            fallback=fallback,
            seed=seed,
            only=only,
            replace=replace,
            stop_at=stop_at,
            profile=profile,
            sample_rate=sample_rate,
            memory_limit=memory_limit,
            progress=progress,
        )

    def rollout(
        self,
        steps: int,
        carry: Mapping[str, str] | None = None,
        feeds: FeedsLike = None,
        *,
        seed: int = 0,
        chunk: int | None = None,
        overlap: int = 0,
        sample_rate: int | None = None,
        run: bool = True,
        progress: Progress = unwatched,
    ) -> Rollout[Model]:
        """Run a decoder or a streaming model `steps` times, feeding outputs back. Step 0 has today's sizes.

        `carry` maps outputs to inputs; by default they are paired by name and by formula. `feeds` are the
        inputs of step 0, or a recording to cut into pieces of `chunk` samples, of which `overlap` repeat.
        A step that fails ends the rollout, and is its `failure`. `run=False` only forecasts from formulas.
        """
        options = RolloutOptions(carry, feeds, seed, chunk, overlap, sample_rate)
        return roll_out(schedule_for(self.with_weights()._runner, options), steps, Model, progress, run=run)

    def optimize(
        self,
        passes: PassChoice = None,
        *,
        through: Iterable[Tool] | Tool = (),
        skip: Iterable[int] = (),
        stop_after: int | None = None,
        progress: Progress = unwatched,
    ) -> Optimization:
        """Rewrite the graph until no pass finds more to do. The result holds at every valid size.

        `passes` lists names and your own rules; "default" stands for the default ones and "-name" drops one.
        `through` is "onnxruntime" or a tool as for `external_pass`. It runs alone, or after any `passes`.
        `skip` leaves out rewrites by number, and `stop_after` ends after that many.
        """
        if through:
            passes = [*choose_passes(passes or ()), *passes_through(through)]
        log = run_passes(
            self.infer(), choose_passes(passes), skip={*skip}, stop_after=stop_after, progress=progress
        )
        log.raise_if_failed()
        return Optimization(log)

    def save(self, path: str | os.PathLike[str], *, external_data: bool | None = None) -> None:
        """Write the model in the format it came from, with today's input and inferred shapes.

        A model that the overrides make invalid is refused. The write is atomic.
        """
        model = self.with_weights()
        formats.write(model.module, path, exported_types(model.infer()), external_data=external_data)

    def with_weights(self) -> Model:
        """The model with its parameters, if a `Builder` gave it any, made constants at today's sizes."""
        if not parameters_of(self.inputs):
            return self
        self.infer().raise_if_invalid()
        return Model(with_weights(self.inputs))

    def resized(self) -> Model:
        """The model fixed at its overridden shapes, ready to save. With no symbol left, it is fully static.

        Raises ShapeError if it is invalid there, or if a node allows a symbol only one size.
        """
        inference = self.infer()
        inference.raise_if_invalid()
        inference.raise_if_frozen()
        return self.optimize([use_known_bounds] if self.inputs.free_symbols else ["dynamic_to_static"]).model

    def repair(
        self,
        like: Model | formats.Source | None = None,
        *,
        choose: Mapping[str, int] | None = None,
        progress: Progress = unwatched,
    ) -> Repair[Model]:
        """Make dynamic the dims that `override` has freed, by restoring the formulas that the exporter baked.

        `like` is a second export at other sizes, which settles doubtful numbers and checks the result.
        `choose` settles them by hand. Raises ShapeError if weights fix a size, or if a doubt is left.
        """
        second = None if like is None else _as_model(like).module
        return Repair(restore(self.with_weights().inputs, second, choose, progress), Model, self.inputs.sizes)

    def padded(self) -> PaddedModel:
        """The model made to pad its inputs with zeros to the next valid size.

        An output is cropped again on the axes that provably follow an input's. `padding` says which.
        """
        return PaddedModel(*padded(self.infer()))

    def extract(
        self, inputs: Iterable[str] | str | None = None, outputs: Iterable[str] | str | None = None
    ) -> Model:
        """The part between some tensors, by default the model's inputs and outputs. Dims stay symbolic."""
        return Model(extracted(self.infer(), inputs, outputs))

    def edit(
        self,
        node: Node | str,
        attrs: Mapping[str, Any] | None = None,
        inputs: Mapping[int | str, Any] | None = None,
    ) -> Model:
        """The model with one node changed. It is named by its own name or that of a result.

        `inputs` maps a position to numbers or a tensor's name. None removes an attribute or an input.
        """
        return Model(edited(self.infer(), node, attrs, inputs))

    def compare(
        self,
        other: Model | formats.Source | torch.nn.Module | None = None,
        *,
        runtime: str | None = None,
        feeds: FeedsLike = None,
        seed: int = 0,
        tolerance: float | None = None,
        timeout: float = TIMEOUT,
        progress: Progress = unwatched,
    ) -> Comparison:
        """Compare with a model, a runtime or a torch module at several sizes, and say where they diverge.

        `runtime` is "onnxruntime" or "litert" (with "-plain" added, unoptimized), "onert", "tvm", "iree" or
        a command with `{model}`, `{inputs}` and `{outputs}`; by default the format's own. It runs in a child
        process, for `timeout` seconds a stage. `feeds` and `seed` are as for `run`.
        `tolerance` is the error allowed in floats, as a share of their peak.
        """
        if live.is_torch_module(other) and runtime is None:
            return compare(self._case(None, feeds, seed), AgainstEager(other, Tolerance(tolerance)), progress)
        case = self._case(other, feeds, seed)
        if other is None and runtime is None:
            runtime = choose_runtime(None, self.module).name
        criterion = choose_criterion(case, runtime=runtime, tolerance=tolerance, timeout=timeout)
        return compare(case, criterion, progress)

    def accuracy(
        self,
        other: Model | formats.Source,
        feeds: ManyFeeds = None,
        *,
        seed: int = 0,
        target: float = TARGET,
        reruns: float = RERUNS,
        memory_limit: int | None = None,
        progress: Progress = unwatched,
    ) -> Accuracy:
        """Find the layers of a quantized or float16 version that its outputs suffer from, and what to do.

        `feeds` is one set of inputs as for `run`, a list or an iterator of sets, or a folder of files. The
        advice aims at a cosine of `target`. About `reruns` runs go into measuring gains, and the others are
        estimated. Tensors beyond `memory_limit` bytes are kept in temporary files.
        """
        case = self._case(other, None, seed)
        return accuracy(
            case, feeds, target=target, reruns=reruns, memory_limit=memory_limit, progress=progress
        )

    def reduce(
        self,
        other: Model | formats.Source | None = None,
        *,
        runtime: str | None = None,
        passes: PassChoice = None,
        check: str | Callable[[Model], object] | None = None,
        feeds: FeedsLike = None,
        seed: int = 0,
        tolerance: float | None = None,
        timeout: float = TIMEOUT,
        progress: Progress = unwatched,
    ) -> Reduction[Model]:
        """Shrink a failing model to a few nodes and small sizes that fail alike. Dims stay symbolic.

        The failure is a difference from `other` or a `runtime`, a fault of `passes`, or that of a `check`:
        a function that raises or returns False, or a command with `{}` for the file that exits nonzero.
        With none of those, it is the model's own shape or run error. An interrupt keeps the best so far.
        """
        case = self._case(other, feeds, seed)
        criterion = choose_criterion(
            case,
            runtime=runtime,
            passes=passes,
            check=_on_inputs(check),
            tolerance=tolerance,
            timeout=timeout,
        )
        return reduce(case, criterion, Model, progress)

    def report(
        self,
        path: str | os.PathLike[str],
        other: Model | formats.Source | None = None,
        *,
        runtime: str | None = None,
        passes: PassChoice = None,
        check: str | Callable[[Model], object] | None = None,
        private: bool = False,
        record: bool = False,
        step: tuple[Phase, int] | None = None,
        feeds: FeedsLike = None,
        seed: int = 0,
        tolerance: float | None = None,
        timeout: float = TIMEOUT,
        progress: Progress = unwatched,
    ) -> Report:
        """Write a .zip with all that `shapestep.replay` needs to see a failure, named as for `reduce`.

        `private` scrambles weights, inputs and names, and confirms that the failure survives. `step` is
        the phase and position at which its notebook opens the debugger; by default, at the failure.
        `record` adds a page in which the report's own model can be stepped through with no Python.
        """
        case = self._case(other, feeds, seed)
        criterion = choose_criterion(
            case,
            runtime=runtime,
            passes=passes,
            check=_on_inputs(check),
            tolerance=tolerance,
            timeout=timeout,
        )
        page = partial(_recorded_page, progress) if record else None
        return write_report(
            path, case, criterion, private=private, step=step, record_page=page, progress=progress
        )

    def _case(self, other: Model | formats.Source | None, feeds: FeedsLike, seed: int) -> Case:
        models = [self] if other is None else [self, _as_model(other)]
        case = Case.of(self.inputs, feeds, seed, None if other is None else models[1].inputs)
        return replace(case, runners=tuple(model._runner for model in models))

    def session(self) -> Session:
        """A debugger without a widget: the timeline of inference, passes and a run, to step from Python."""
        return Session(self.infer())

    def debug(self) -> Debugger:
        """The debugger widget. Its `session` is shared with Python, both ways."""
        return debug(self)

    def draw(self, other: Model | formats.Source | None = None) -> Picture:
        """The graph with its shapes, or what differs in `other`. It shows in a notebook and saves as SVG."""
        return picture_of(self.infer(), None if other is None else _as_model(other).infer())

    def _repr_html_(self) -> str:
        return notebook_html(model_overview(self.infer()))

    @terminal_safe
    def __repr__(self) -> str:
        module, size = self.module, counted(sum(1 for _ in self.module.graph.all_nodes()), "node")
        return f"{module.name} ({module.format}, {size})\n{self.infer()!r}"

    @property
    def _runner(self) -> Runner:
        """Kept from run to run, until the user registers an op."""
        if (registered := OpTable.current) not in self._runners:
            self._runners.clear()
            earlier = self._earlier if self._earlier and self._earlier.ops is registered else None
            inference = earlier.at(self.inputs) if earlier else infer(self.module, self.inputs)
            self._runners[registered] = Runner(inference)
        return self._runners[registered]

    @cached_property
    def _runners(self) -> dict[OpTable, Runner]:
        return {}


@dataclass(frozen=True, eq=False, repr=False)
class PaddedModel(Model):
    padding: Padding

    @terminal_safe
    def __repr__(self) -> str:
        return f"{super().__repr__()}\n{self.padding}"

    def _repr_html_(self) -> str:
        return notebook_html(element("pre", repr(self.padding)), model_overview(self.infer()))


@dataclass(frozen=True, eq=False, repr=False)
class Optimization:
    """An optimized model, and every rewrite that led to it."""

    log: RewriteLog

    @cached_property
    def model(self) -> Model:
        return self.after(len(self.steps))

    @property
    def steps(self) -> list[Rewrite]:
        return self.log.rewrites

    def to_dict(self) -> dict[str, Any]:
        return self.log.to_dict()

    def __repr__(self) -> str:
        return repr(self.log)

    def _repr_html_(self) -> str:
        return optimization_html(self.log)

    def verify(
        self, *, seed: int = 0, tolerance: float | None = None, progress: Progress = unwatched
    ) -> Verification:
        """Run the model before and after at several valid sizes, and find the first rewrite that changes it.

        Inputs are made from `seed`. `tolerance` is the error allowed in floats, as a share of their peak.
        """
        return verify(self.log, seed=seed, tolerance=tolerance, progress=progress)

    def after(self, count: int) -> Model:
        """The model after the first `count` rewrites."""
        return Model(self.log.inference.inputs.settled(self.log.module_after(count)))
