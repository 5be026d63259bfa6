"""Names for new values."""

from collections import Counter

from shapestep.ir import Graph


class NameSupply:
    """Hands out names that a graph and its subgraphs do not have, each once."""

    def __init__(self, graph: Graph) -> None:
        self._taken = {name for each in graph.all_graphs() for name in each.values}
        self._uses: Counter[str] = Counter()

    def fresh(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._uses[stem] += 1
            name = f"{stem}_{self._uses[stem]}"
        self._taken.add(name)
        return name
