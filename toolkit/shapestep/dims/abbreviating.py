"""Common subexpressions for display: a long formula that appears many times gets a name."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import chain, count

from shapestep.dims.names import identifier, symbol
from shapestep.dims.nodes import Dim, Expr, ExprNode, Monomial, Scalar, order
from shapestep.dims.polynomial import cofactor, exact_quotient, from_atom, split_affine
from shapestep.dims.printing import Piece, Printer, Text, remainders
from shapestep.dims.rewriting import complexity, walk

_LONG = 30  # characters
_COUNTED_OF_A_NAME = 7
_WORD = re.compile(r"\w+")


class Abbreviations(Printer):
    """Names for formulas. `show` prints any formula with them."""

    def __init__(self) -> None:
        self.definitions: list[tuple[str, str]] = []
        """Each name with its formula, which may use earlier names."""
        self.formulas: dict[str, Expr] = {}
        """Each name's formula in full."""
        self._texts: dict[ExprNode, Text] = {}

    def define(self, name: str, formula: Expr) -> None:
        self.definitions.append((name, self.show(formula)))
        self.formulas[name] = formula
        self._texts.clear()

    def show_dim(self, dim: Dim) -> str:
        """A dim of a tensor. A subclass may simplify it by what it knows of the sizes."""
        return self.show(dim)

    def used_in(self, *texts: str) -> list[tuple[str, str]]:
        """The definitions that these texts use, themselves or through a later definition."""
        return mentioned(self.definitions, texts)

    def text(self, value: ExprNode | float) -> Text:
        if not isinstance(value, ExprNode):
            return super().text(value)
        if value not in self._texts:
            self._texts[value] = self.compose(value)
        return self._texts[value]

    def pieces(self, dim: Dim) -> tuple[list[Piece], int]:
        if isinstance(dim, Expr) and dim not in self.formulas.values() and any(remainders(dim)):
            return super().pieces(dim)  # `rows % 16` reads better than `rows - 16 * (rows // 16)`.
        for name, formula in reversed(self.formulas.items()):
            if isinstance(dim, Expr) and formula.symbols <= dim.symbols:
                monomial, factor = _longest_term(formula)
                times = exact_quotient(cofactor(dim, monomial), factor)
                shorter = dim if times is None else dim + times * (symbol(name) - formula)
                if complexity(shorter) < complexity(dim):
                    return self.pieces(shorter)  # A square holds the formula once more.
        return super().pieces(dim)


def mentioned(definitions: list[tuple[str, str]], texts: Iterable[str]) -> list[tuple[str, str]]:
    """The names, each with its meaning, that occur in the texts or in the meaning of a later such name."""
    words = set(_WORD.findall(" ".join(texts)))
    used = []
    for name, text in reversed(definitions):
        if name in words:
            used.append((name, text))
            words.update(_WORD.findall(text))
    return used[::-1]


def _longest_term(expr: Expr) -> tuple[Monomial, int]:
    return max(expr.terms, key=lambda term: sum(atom.size for atom in term[0]))


def abbreviate(
    formulas: Iterable[Scalar],
    names: Iterable[str] | None = None,
    name_for: Callable[[Expr], str | None] | None = None,
    *,
    into: Abbreviations | None = None,
) -> Abbreviations:
    """Name the long parts that these formulas share. A formula that is given twice counts twice.

    A part is called what `name_for` proposes for it, or else takes the next of `names`.
    """
    given: Counter[ExprNode] = Counter(formula for formula in formulas if isinstance(formula, ExprNode))
    taken = {name for formula in given for name in formula.symbols}
    spare = chain(names or (), (f"d{number}" for number in count(1)))
    result = into or Abbreviations()
    for formula in _shared_parts(given):
        if _is_long(result.show(split_affine(formula)[1])):
            name = identifier((name_for and name_for(formula)) or next(spare), taken)
            taken.add(name)
            result.define(name, formula)
    return result


def _is_long(text: str) -> bool:
    """Long names alone do not make a formula hard to read, so only the start of each is counted."""
    return len(_WORD.sub(lambda word: word[0][:_COUNTED_OF_A_NAME], text)) >= _LONG


def _shared_parts(given: Counter[ExprNode]) -> list[Expr]:
    """The common subexpressions, short ones first. `x`, `x + 1` and `2 * x` count as uses of one."""
    nodes = list(walk(*given))
    uses = given + Counter(child for node in nodes for child in node.children)
    families: dict[Expr, Counter[Expr]] = {}
    for node in nodes:
        if isinstance(node, Expr):
            cores = {
                split_affine(node)[1],
                *(from_atom(atom) for monomial, _ in node.terms for atom in monomial),
            }
            for core in cores:
                families.setdefault(core, Counter())[node] = uses[node]
    shared = sorted((core for core, users in families.items() if users.total() > 1), key=order)
    return [_representative(core, families[core], given) for core in shared]


def _representative(core: Expr, users: Counter[Expr], given: Counter[ExprNode]) -> Expr:
    """Which variant of `core` to name. One that is itself a dim, such as `core + 1`, reads best."""
    scales = {user: split_affine(user)[0] for user in users if split_affine(user)[1] == core}
    fitting = [
        user for user, scale in scales.items() if user in given and (abs(scale) == 1 or len(users) == 1)
    ]
    return min(fitting, key=lambda user: (-given[user], order(user)), default=core)
