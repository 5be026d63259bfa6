"""Inferred shapes in the form in which a file states them."""

from dataclasses import replace

from shapestep.dims import Dim, symbols_of
from shapestep.infer.inference import Inference
from shapestep.infer.inputs import Inputs
from shapestep.infer.naming import declared_shapes
from shapestep.infer.trace import Trace
from shapestep.infer.walk import SymbolTable, Walk
from shapestep.ir import Declared, DeclaredDim, Value
from shapestep.ops import Basis, ShapeContext
from shapestep.ops.spatial.pool import OnnxPool

_LONGEST_STATED_FORMULA = 120


def exported_types(inference: Inference) -> dict[Value, Declared]:
    """The type to save for each value. Raises ShapeError if overrides have made the model invalid."""
    inputs, graph = inference.inputs, inference.module.graph
    as_loaded = declared_shapes(inference.module)
    changed = [value for value in graph.inputs if inputs.shapes[value.name] != as_loaded[value.name]]
    if changed:
        inference.raise_if_invalid()
    elif inference.errors:
        return {}  # A file that came broken is kept as it is, for whoever will debug it.
    spelling = _file_spelling(inputs)
    stated = {value: _stated(inference.trace, value, spelling) for value in changed}
    pending, disputed = [inference.trace], _disputed_by_onnx(inference)
    while pending:
        trace = pending.pop()
        own = [*trace.graph.producers, *(trace.graph.inputs if trace.outer and changed else ())]
        for value in own:
            if trace.fact(value).basis is not Basis.UNVERIFIED and (changed or trace.outer is None):
                declared = stated[value] = _stated(trace, value, spelling)
                if value in disputed and declared.shape is not None:
                    stated[value] = replace(declared, shape=(None,) * len(declared.shape))
        pending += [inner for step in trace.steps for inner in step.inner]
    return stated


def _disputed_by_onnx(inference: Inference) -> set[Value]:
    """The values to which onnx's own inference gives other sizes than runtimes do, so none can be stated."""
    disputed: set[Value] = set()
    for trace, step in inference.trace.all_steps():
        if isinstance(step.op, OnnxPool) and step.op.ceil_mode and not step.failure:
            scratch = Trace(trace.graph, trace.solver.fork(), outer=trace)
            context = ShapeContext(step.node, Walk(inference.module, scratch, SymbolTable(())))
            if context.fact(0).shape is not None and step.op.drops_a_window_that_onnx_counts(context):
                disputed.update(step.node.results)
        if disputed and not disputed.isdisjoint(
            [*step.node.reads, *(v for t in step.inner for v in t.graph.outputs)]
        ):
            disputed.update(step.node.results)
    return disputed


def _file_spelling(inputs: Inputs) -> dict[str, DeclaredDim]:
    """Our name for each input dim, to the file's own: "batch size" is `batch_size` to us."""
    as_loaded = declared_shapes(inputs.module)
    spelling: dict[str, DeclaredDim] = {name: name for name in inputs.symbols}
    for value in inputs.module.graph.inputs:
        for declared, dim in zip(value.declared.shape or (), as_loaded[value.name] or ()):
            if isinstance(declared, str):
                spelling[str(dim)] = declared
    return spelling


def _stated(trace: Trace, value: Value, spelling: dict[str, DeclaredDim]) -> Declared:
    def stated_dim(dim: Dim) -> DeclaredDim:
        if isinstance(dim, int):
            return dim if dim < 2**63 else None
        text = str(dim)
        # Runtimes take two dims of one name for equal, which holds for formulas of the inputs only.
        is_of_inputs = symbols_of(dim) <= spelling.keys() and len(text) <= _LONGEST_STATED_FORMULA
        return spelling.get(text, text) if is_of_inputs else None

    fact, declared = trace.settled(value), value.declared
    if fact.sequence is not None:
        kind = declared.kind if declared.kind != "tensor" else "sequence"
        return Declared(fact.dtype if declared.dtype is None else declared.dtype, None, kind)
    shape = None if fact.shape is None else tuple(map(stated_dim, fact.shape))
    return replace(declared, dtype=declared.dtype if fact.dtype is None else fact.dtype, shape=shape)
