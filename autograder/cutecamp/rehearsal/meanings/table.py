"""The table of meanings, by the identity of the function that the source calls."""

from collections.abc import Callable
from typing import Any, TypeVar

Meaning = TypeVar("Meaning", bound=Callable[..., Any])

MEANINGS: dict[int, Callable[..., Any]] = {}
METHODS: dict[str, list[tuple[type, Callable[..., Any]]]] = {}
"""For the DSL's compile-time objects, by name. Each takes the object first."""


def means(*functions: Any) -> Callable[[Meaning], Meaning]:
    def enter(meaning: Meaning) -> Meaning:
        MEANINGS.update({id(function): meaning for function in functions})
        return meaning

    return enter


def method(owner: type, *names: str) -> Callable[[Meaning], Meaning]:
    def enter(meaning: Meaning) -> Meaning:
        for name in names:
            METHODS.setdefault(name, []).append((owner, meaning))
        return meaning

    return enter
