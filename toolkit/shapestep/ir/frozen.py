"""A quick way to make frozen dataclasses, of which a model has tens of thousands."""

from collections.abc import Callable
from copy import copy
from dataclasses import fields, make_dataclass
from typing import Any, ParamSpec, TypeVar, cast

Fields = ParamSpec("Fields")
Frozen = TypeVar("Frozen")


def quick_constructor(frozen: Callable[Fields, Frozen]) -> Callable[Fields, Frozen]:
    """Makes the same object as a frozen dataclass with slots does, in a third of the time.

    A frozen class sets each field through `object.__setattr__`. This fills a mutable class with the same
    slots, and then changes the object's class.
    """
    cls: Any = frozen

    def freeze(self: object) -> None:
        self.__class__ = cls

    same_fields = [(each.name, each.type, copy(each)) for each in fields(cls)]
    mutable = make_dataclass(cls.__name__, same_fields, namespace={"__post_init__": freeze}, slots=True)
    return cast("Callable[Fields, Frozen]", mutable)
