"""Parameters: inputs that stand for weights, which can be made only once their sizes are known."""

from collections.abc import Container, Mapping
from dataclasses import replace

from shapestep.dims import evaluate, format_shape, symbols_of
from shapestep.errors import UsageError
from shapestep.infer.inputs import Inputs
from shapestep.ir import Value
from shapestep_kernels.arrays import Array


def parameters_of(inputs: Inputs) -> list[Value]:
    return [value for value in inputs.module.graph.inputs if value.initialize is not None]


def check_sized(inputs: Inputs, known: Container[str] = ()) -> None:
    """Refuse to guess the size of a weight. `known` has the symbols that fed data has settled."""
    first_use: dict[str, Value] = {}
    for value in parameters_of(inputs):
        for dim in inputs.shapes[value.name] or ():
            for name in sorted(symbols_of(dim)):
                if name not in known:
                    first_use.setdefault(name, value)
    if first_use:
        example = next(iter(first_use.values()))
        dims = ", ".join(f"{name!r}: 64" for name in first_use)
        raise UsageError(
            f"There are no weights yet: parameter {example.name!r} is "
            f"{format_shape(inputs.shapes[example.name])}. "
            f"Give {' and '.join(first_use)} a size first, as in override(dims={{{dims}}})."
        )


def initial_weights(inputs: Inputs, parameter: Value, sizes: Mapping[str, int]) -> Array:
    assert parameter.initialize is not None
    return parameter.initialize(tuple(evaluate(dim, sizes) for dim in inputs.shapes[parameter.name] or ()))


def with_weights(inputs: Inputs) -> Inputs:
    """The same model with a constant in place of each parameter."""
    check_sized(inputs)
    graph, fixed = inputs.module.graph, inputs.values
    constants = {
        value: Value.of(
            value.name, fixed[value.name] if value.name in fixed else initial_weights(inputs, value, {})
        )
        for value in parameters_of(inputs)
    }
    kept = tuple(value for value in graph.inputs if value not in constants)
    return replace(
        inputs,
        module=inputs.module.with_graph(replace(graph, inputs=kept).substituted(constants)),
        patterns={value.name: inputs.patterns[value.name] for value in kept},
        values={value.name: fixed[value.name] for value in kept if value.name in fixed},
    )
