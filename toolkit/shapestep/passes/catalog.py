"""The bundled passes, in the order in which they run."""

from collections.abc import Iterable
from typing import TypeAlias

from shapestep.errors import UsageError, unknown_name
from shapestep.passes import (
    dynamic_to_static,
    fold_constants,
    fuse_activations,
    fuse_clamps,
    fuse_layers,
    fuse_norms,
    fuse_padding,
    inline,
    lower_resize,
    merge_concats,
    merge_duplicates,
    merge_reshapes,
    merge_slices,
    merge_transposes,
    remove_dead_code,
    remove_no_ops,
    remove_redundant_reshape,
    simplify_arithmetic,
    simplify_casts,
    simplify_shape_arithmetic,
    simplify_shape_operands,
)
from shapestep.rewriting import Pass, Rule

PassLike: TypeAlias = str | Pass | Rule
PassChoice: TypeAlias = Iterable[PassLike] | PassLike | None

DEFAULT_PASSES: tuple[Pass, ...] = (
    remove_dead_code.PASS,
    inline.PASS,
    dynamic_to_static.PASS,
    fold_constants.PASS,
    remove_no_ops.PASS,
    remove_redundant_reshape.PASS,
    simplify_casts.PASS,
    simplify_shape_operands.PASS,
    simplify_shape_arithmetic.PASS,
    simplify_arithmetic.PASS,
    merge_reshapes.PASS,
    merge_transposes.PASS,
    merge_slices.PASS,
    merge_concats.PASS,
    fuse_activations.PASS,
    fuse_norms.PASS,
    fuse_layers.PASS,
    fuse_padding.PASS,
    fuse_clamps.PASS,
    merge_duplicates.PASS,
)

OPTIONAL_PASSES: tuple[Pass, ...] = (lower_resize.PASS,)
"""These run only when they are named."""

PASSES = {each.name: each for each in (*DEFAULT_PASSES, *OPTIONAL_PASSES)}


def choose_passes(passes: PassChoice = None) -> list[Pass]:
    """Passes from their names. "default" stands for all the default ones, and "-name" takes one out."""
    if passes is None:
        return list(DEFAULT_PASSES)
    if isinstance(passes, str):
        passes = [name.strip() for name in passes.split(",") if name.strip()]
    chosen: list[Pass] = []
    for index, item in enumerate(passes if isinstance(passes, Iterable) else [passes]):
        if item == "default":
            chosen += DEFAULT_PASSES
        elif isinstance(item, str) and item.startswith("-"):
            unwanted = _as_pass(item[1:])
            chosen = [each for each in (chosen if index else DEFAULT_PASSES) if each is not unwanted]
        else:
            chosen.append(_as_pass(item))
    return chosen


def _as_pass(item: object) -> Pass:
    if isinstance(item, Pass):
        return item
    if isinstance(item, Rule):
        return Pass(item.name, item.description, (item,))
    if not isinstance(item, str):
        raise UsageError(
            f"{item!r} is no pass. Give a pass's name, or a function under @shapestep.rewrite(on=...)."
        )
    if item not in PASSES:
        raise unknown_name("pass", item, PASSES, most=len(PASSES))
    return PASSES[item]
