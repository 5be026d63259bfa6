"""The bundled optimization passes, one file each. `catalog` lists them in the order in which they run."""

from shapestep.passes.catalog import DEFAULT_PASSES, PASSES, PassChoice, PassLike, choose_passes

__all__ = ["DEFAULT_PASSES", "PASSES", "PassChoice", "PassLike", "choose_passes"]
