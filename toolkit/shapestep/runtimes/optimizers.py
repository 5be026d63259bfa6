"""onnxruntime's optimizers: their names, and the fewest to switch off to make a failure go away."""

from __future__ import annotations

import functools
from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

from shapestep.runtimes.process import Host
from shapestep.runtimes.runtime import ONNXRUNTIME, TIMEOUT, require_installed

RULES = {
    "Level1_RuleBasedTransformer": (
        "EliminateIdentity",
        "EliminateSlice",
        "UnsqueezeElimination",
        "EliminateDropout",
        "ExpandElimination",
        "CastElimination",
        "PreShapeNodeElimination",
        "NoopElimination",
        "DivMulFusion",
        "FuseReluClip",
        "GemmSumFusion",
        "GemmTransposeFusion",
        "NotWhereFusion",
        "ConvAddFusion",
        "ConvMulFusion",
        "ConvBNFusion",
        "Pad_Fusion",
        "MatMul_BatchNormalization_Fusion",
        "LabelEncoderFusion",
    ),
    "Level2_RuleBasedTransformer": ("ClipQuantRewrite", "ReluQuantRewrite"),
}
"""The log names transformers, but not the rules inside these two. A rule that is missing from this table is
still found, under the name of its transformer."""
_MOST_ALTERNATIVES = 3


@functools.cache
def transformer_names() -> tuple[str, ...]:
    """The transformers of the installed onnxruntime that can be switched off, in the order they run."""
    from onnx import parser

    require_installed(ONNXRUNTIME)
    probe = '<ir_version: 8, opset_import: ["": 17]> g (float[1] x) => (float[1] y) { y = Neg(x) }'
    with closing(Host(TIMEOUT)) as host:
        (path := host.folder / "probe.onnx").write_bytes(parser.parse_model(probe).SerializeToString())
        names = list(optimize(host, model=str(path), disabled=[])["transformers"])
        required = optimize(host, model=str(path), disabled=names)["transformers"]
    return tuple(name for name in names if name not in required)


def optimize(host: Host, **arguments: object) -> Any:
    """See `drivers/onnxruntime_optimizers.py`."""
    return host.ask("onnxruntime_optimizers", call="optimize", arguments=arguments)


def sets_to_disable(is_cured: Callable[[Sequence[str]], bool]) -> list[list[str]]:
    """Disjoint sets of optimizers, the smallest first. Each cures the failure, and has no member to spare.

    A fault often needs two optimizers, one of which prepares the pattern that the other gets wrong. Then
    either is a cure, and the later one is listed first.
    """
    cures = functools.cache(lambda names: is_cured(sorted(names)))
    transformers = transformer_names()
    # A rule comes before its transformer, so that it is preferred, and later optimizers before earlier ones.
    candidates = [name for each in reversed(transformers) for name in (*reversed(RULES.get(each, ())), each)]
    found: list[list[str]] = []
    while len(found) < _MOST_ALTERNATIVES and candidates and cures(frozenset(candidates)):
        needed = minimal_subset(candidates, cures)
        found.append(needed)
        holders = [holder for holder, rules in RULES.items() if not {*rules}.isdisjoint(needed)]
        candidates = [name for name in candidates if name not in (*needed, *holders)]
    return sorted(filter(None, found), key=len)


def minimal_subset(candidates: Sequence[str], suffices: Callable[[frozenset[str]], bool]) -> list[str]:
    """Bisect for the shortest prefix that suffices. Its last member is needed: keep that, and repeat."""
    needed: list[str] = []
    while not suffices(frozenset(needed)):
        lengths = range(1, len(candidates))
        last = bisect_left(lengths, True, key=lambda n: suffices(frozenset([*needed, *candidates[:n]])))
        needed.append(candidates[last])
        candidates = candidates[:last]
    return needed
