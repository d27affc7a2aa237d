"""What the course has put in a workspace, so that a learner's edits can be told from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from cutecamp.storage import files

FORMAT_VERSION = 2
FIRST_RELEASE = Path(__file__).with_name("first_release.json")
"""Version 1 hashed only whole files. This holds the cells of the release that wrote it."""


@dataclass(frozen=True)
class Given:
    """One file, as the course last gave it."""

    file: str = ""
    """The hash of all of it."""
    cells: Mapping[str, str] = field(default_factory=dict)
    """The hash of each cell's text, by the cell's key, in their order."""
    is_exact: bool = False
    """False if `cells` is only a guess: an instructor may have changed the file that was given."""
    others: frozenset[tuple[str, str]] = frozenset()
    """Keys and hashes of other releases, which an editor left open may yet save over the file."""

    def knowing(self, other: "Given") -> "Given":
        others = {*self.others, *other.others, *other.cells.items()} - set(self.cells.items())
        return replace(self, others=frozenset(others))


def read(path: Path) -> dict[str, Given]:
    """By file name. Empty if there is no manifest."""
    saved = files.read_json(path, FORMAT_VERSION, "copied")
    try:
        return {name: _decode(name, entry) for name, entry in saved.items()}
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise files.Damaged(path, error) from None


def write(path: Path, given: Mapping[str, Given]) -> None:
    entries = {
        name: {
            "file": entry.file,
            "cells": " ".join(map(":".join, entry.cells.items())),
            "is_exact": entry.is_exact,
            "others": " ".join(map(":".join, sorted(entry.others))),
        }
        for name, entry in given.items()
    }
    files.write_json(path, FORMAT_VERSION, {"copied": entries})


def guess(name: str, file: str = "") -> Given:
    """For a file of which at most the whole hash is known."""
    first = _first_release().get(name, Given())
    return Given(file, first.cells, is_exact=bool(file) and file == first.file)


@cache
def _first_release() -> dict[str, Given]:
    return read(FIRST_RELEASE)


def _decode(name: str, entry: Any) -> Given:
    if isinstance(entry, str):
        return guess(name, entry)
    cells, others = (_pairs(entry[part]) for part in ("cells", "others"))
    return Given(entry["file"], dict(cells), entry["is_exact"], frozenset(others))


def _pairs(text: str) -> list[tuple[str, str]]:
    return [(key, digest) for key, digest in (pair.split(":") for pair in text.split())]
