"""Options that several commands share are declared once, as the fields of a dataclass."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import is_dataclass


def with_groups_spread(command: Callable[..., None]) -> Callable[..., None]:
    """The command as typer must see it: each parameter that is a dataclass gives way to its fields."""
    own = inspect.signature(command, eval_str=True).parameters
    groups = {
        name: inspect.signature(parameter.annotation).parameters
        for name, parameter in own.items()
        if isinstance(parameter.annotation, type) and is_dataclass(parameter.annotation)
    }
    spread = [each for name in own for each in groups.get(name, {name: own[name]}).values()]

    @functools.wraps(command)
    def regroup(**given: object) -> None:
        for name, fields in groups.items():
            given[name] = own[name].annotation(**{field: given.pop(field) for field in fields})
        command(**given)

    signature = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in spread])
    vars(regroup)["__signature__"] = signature
    regroup.__annotations__ = {each.name: each.annotation for each in spread}
    return regroup
