"""Finds the `EXERCISES` and `STUDIES` of every lab's `definitions` under `cutecamp.exercises`."""

import difflib
import importlib
import os
import pkgutil
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from cutecamp import exercises as definitions
from cutecamp.core import syllabus
from cutecamp.core.exercise import Exercise, Study
from cutecamp.errors import InputError

T = TypeVar("T")


@cache
def exercises() -> dict[str, Exercise]:
    """Every exercise by id, in the order of the course."""
    found = changes().apply(built_in())
    return _index(sorted(found, key=lambda exercise: exercise.lab), "id")


def built_in() -> list[Exercise]:
    """The course's own exercises, without an instructor's changes."""
    return _collect("EXERCISES")


@cache
def changes() -> syllabus.Syllabus:
    return syllabus.find()


def follow(folder: Path) -> None:
    """Apply this syllabus from now on, here and in every process started from here."""
    os.environ[syllabus.VARIABLE] = str(folder)
    changes.cache_clear()
    exercises.cache_clear()


@cache
def studies() -> dict[str, Study]:
    return _index(_collect("STUDIES"), "name")


def exercise(exercise_id: str) -> Exercise:
    return _find("exercise", exercise_id, exercises())


def study(name: str) -> Study:
    return _find("study", name, studies())


def _collect(attribute: str) -> list[Any]:
    modules = pkgutil.walk_packages(definitions.__path__, f"{definitions.__name__}.")
    return [
        item
        for module in modules
        if module.name.endswith(".definitions")
        for item in getattr(importlib.import_module(module.name), attribute, ())
    ]


def _index(items: list[T], attribute: str) -> dict[str, T]:
    index: dict[str, T] = {}
    for item in items:
        if index.setdefault(key := getattr(item, attribute), item) is not item:
            raise ValueError(f"`{key}` is defined twice")
    return index


def _find(noun: str, name: str, index: dict[str, T]) -> T:
    if name in index:
        return index[name]
    close = difflib.get_close_matches(name, index, n=1)
    advice = f"Did you mean `{close[0]}`?" if close else f"There are: {', '.join(index)}."
    raise InputError(f"There is no {noun} `{name}`. {advice}")
