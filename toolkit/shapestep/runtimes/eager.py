"""Our kernels against a module in eager PyTorch. It runs in this process, since it lives here."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import ml_dtypes
import numpy as np

from shapestep.compare.case import Case
from shapestep.compare.criterion import Criterion, Failing, finding_at
from shapestep.compare.finding import Finding, at_sizes, generalized
from shapestep.compare.peer import NoResult
from shapestep.compare.tolerance import Tolerance
from shapestep.errors import UsageError
from shapestep.formats.pt2.live import CallingConvention, evaluating
from shapestep.ir import Node, Value
from shapestep.progress import Progress
from shapestep.text import counted, shorten
from shapestep_kernels.arrays import Array


class AgainstEager(Criterion):
    kind = "eager"
    name = "eager PyTorch"
    clean_bill = "The model computes the same as the module in eager PyTorch"

    def __init__(self, module: Any, tolerance: Tolerance) -> None:
        self._module, self._tolerance = module, tolerance
        self._unmatched = 0

    def notes(self, case: Case, found: Failing | None, progress: Progress) -> list[str]:
        notes = ["The module is in training mode. It was run as after eval(), and left as it was."]
        extra = [f"The module gives {counted(self._unmatched, 'more result')}, which the model lacks."]
        return notes * bool(self._module.training) + extra * bool(self._unmatched)

    def observe(self, case: Case) -> Finding | None:
        ours, sizes = case.outputs, at_sizes(case.sizes)
        try:
            results = self._results(case)
        except NoResult as lost:
            seen, cause = f"The module raises {lost}", f"error: {generalized(str(lost))}"
            message = f"Our kernels run the model {sizes}, but the module raises {lost}"
            return finding_at(case, None, "divergence", cause, message, expected="It runs.", seen=seen)
        if len(results) < len(ours):
            raise UsageError(
                f"The model has {counted(len(ours), 'output')}, and the module gives {len(results)}. "
                "Compare with a module that returns the same tensors in the same order."
            )
        self._unmatched = len(results) - len(ours)
        if (found := self._tolerance.first_difference(case, dict(zip(ours, results)), ours)) is None:
            return None
        (output, wrong), located = found, self._first_wrong_module(case)
        lines = [f"Against {self.name} {sizes}, the model's output {wrong}."]
        if located:
            lines.append(
                f"The first module whose result differs is {located[0]!r}: look in it, or just before it."
            )
        node = located[1] if located else case.graph.producers.get(output)
        expected, seen = "The model computes what the module does.", f"The output {wrong}."
        return finding_at(
            case, node, "divergence", wrong.kind, "\n".join(lines), expected=expected, seen=seen
        )

    def _results(self, case: Case) -> list[Array]:
        import torch

        args, kwargs = self._arguments(case)
        try:
            with evaluating(self._module), torch.no_grad():
                return _arrays_in(self._module(*args, **kwargs))
        except Exception as error:  # It is the user's code.
            raise NoResult("error", f"{type(error).__name__}: {shorten(str(error), 600)}") from error

    def _arguments(self, case: Case) -> tuple[Sequence[object], Mapping[str, object]]:
        """As at the export if that is known, else by name if `forward` has these names, else in order."""
        device = next((parameter.device for parameter in self._module.parameters()), "cpu")
        fed = {value: datum for value, datum in case.data.items() if value.default is None}
        tensors = {value: _tensor(np.asarray(datum)).to(device) for value, datum in fed.items()}
        if isinstance(convention := case.module.native, CallingConvention):
            return convention.arguments({value.name: tensor for value, tensor in tensors.items()})
        named = {case.module.alias_of(value): tensor for value, tensor in tensors.items()}
        signature = inspect.signature(self._module.forward)
        args, kwargs = ((), named) if named.keys() <= signature.parameters.keys() else ([*named.values()], {})
        try:
            signature.bind(*args, **kwargs)
        except TypeError as error:
            raise UsageError(
                f"The model's inputs ({', '.join(named)}) do not fit {type(self._module).__name__}.forward: "
                f"{error}. Wrap it in a module that takes them by these names or in this order."
            ) from None
        return args, kwargs

    def _first_wrong_module(self, case: Case) -> tuple[str, Node] | None:
        """The first submodule whose result none of its nodes gives, and the last of those nodes."""
        paths = _aligned(case.graph.nodes, {path for path, _ in self._module.named_modules() if path})
        scopes = {node: f"{path}." for node, path in paths.items()}
        matched: list[Value] = []
        suspects: list[tuple[str, Node]] = []

        def check(path: str) -> Callable[..., None]:
            def hook(module: object, args: object, result: object) -> None:
                own = [
                    value
                    for node, scope in scopes.items()
                    if scope.startswith(f"{path}.")
                    for value in node.results
                ]
                for array in _arrays_in(result)[:1] if own else ():
                    alike = (
                        v for v in reversed(own) if getattr(case.tensors.get(v), "shape", None) == array.shape
                    )
                    same = next(
                        (v for v in alike if not self._tolerance.difference(case, v, array, case.tensors[v])),
                        None,
                    )
                    if same:
                        matched.append(same)
                    else:
                        suspects.append((path, case.graph.producers[own[-1]]))

            return hook

        with ExitStack() as hooks:
            for path, inner in self._module.named_modules():
                if path and not hasattr(inner, "_c"):  # TorchScript takes no hooks.
                    hooks.enter_context(inner.register_forward_hook(check(path)))
            self._results(case)
        # An exporter may fuse a module into the next. Whatever leads to a right result is taken as right.
        cleared = set(case.graph.ancestors(matched))
        return next((suspect for suspect in suspects if suspect[1] not in cleared), None)


def _aligned(nodes: Sequence[Node], known: set[str]) -> dict[Node, str]:
    """Each node's path among the module's own. What was exported may be a part of it, or a wrapper."""
    stated = {node: _module_path(node) for node in nodes}
    roots = ["", *sorted(f"{path}." for path in known if path.count(".") < 2)]

    def moved(path: str, root: str, dropped: int) -> str:
        return root + ".".join(path.split(".")[dropped:])

    moves = [*((root, 0) for root in roots), ("", 1), ("", 2)]
    distinct = set(stated.values())
    best = max(moves, key=lambda move: sum(moved(path, *move) in known for path in distinct))
    return {node: moved(path, *best) for node, path in stated.items()}


def _module_path(node: Node) -> str:
    """From the node's source, or from a name such as TorchScript's `/layers/layers.0/Add`."""
    if node.source:
        return node.source.module
    path = ".".join(node.name.split("/")[1:-1])
    return re.sub(r"(?<!\w)(\w+(?:\.\d+)*)\.\1(?=\.\d)", r"\1", path)


def _tensor(array: Array) -> Any:
    import torch

    if array.dtype == ml_dtypes.bfloat16:
        return torch.tensor(array.astype(np.float32)).bfloat16()
    return torch.tensor(array.copy())  # The module may write into it.


def _arrays_in(result: object) -> list[Array]:
    """The tensors and numbers in whatever a module returned, in the order in which torch exports them."""
    import torch
    from torch.utils import _pytree as pytree

    arrays = []
    for leaf in pytree.tree_leaves(result):
        if isinstance(leaf, torch.Tensor) and leaf.dtype == torch.bfloat16:
            arrays.append(leaf.float().numpy(force=True).astype(ml_dtypes.bfloat16))
        elif isinstance(leaf, torch.Tensor):
            arrays.append(leaf.numpy(force=True))
        elif isinstance(leaf, int | float):
            arrays.append(np.asarray(leaf))
    return arrays
