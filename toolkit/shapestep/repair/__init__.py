"""Makes a static export dynamic, by telling which formula each baked number stood for.

- `export` relates the freed dims to the sizes in the file.
- `walk` infers shapes with those dims freed. At each node one of the `rules` proposes `readings` of its
  numbers, `following` keeps track of the `axes`, and `freedom` tells whether a dim stays free.
- `search` makes sure that no other readings fit, and `leftovers` that no baked size went unnoticed.
- `applying` carries out the edits with the `writer`, and `unchanged` and `evidence` check the result.
- `restoring` does all that in order, and `result` is what users get.

`padding` is the other repair: it makes a model pad its inputs to the next valid size, and crop the
outputs that keep their `positions`.
"""

from shapestep.repair.restoring import restore
from shapestep.repair.result import Repair
from shapestep.repair.search import AmbiguousRepair

__all__ = ["AmbiguousRepair", "Repair", "restore"]
