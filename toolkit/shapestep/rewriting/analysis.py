"""Analyses: what a rule needs to know about the whole graph, computed once for each sweep."""

import functools
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar, cast

from shapestep.rewriting.facts import Facts

Subject = ParamSpec("Subject")
Result = TypeVar("Result")


def analysis(
    compute: Callable[Concatenate[Facts, Subject], Result],
) -> Callable[Concatenate[Facts, Subject], Result]:
    """Declare a function `(facts, *subject)` to be an analysis. Rules call it as they would the function.

    Its result is kept until the next sweep starts. So it may mention nodes that have gone since, and
    must stay true under the rewrites of the pass that uses it.
    """

    @functools.wraps(compute)
    def cached(facts: Facts, /, *subject: Subject.args, **options: Subject.kwargs) -> Result:
        key = (compute, *subject, *options.items())
        return cast(Result, facts.analyzed(key, lambda: compute(facts, *subject, **options)))

    return cached
