"""The reference solutions' speeds on a card: from the GPU record, or else from a `bench`."""

import re
from pathlib import Path
from typing import Any

from filelock import FileLock

from cutecamp.core import content
from cutecamp.errors import InputError
from cutecamp.storage import files
from cutecamp_tools import record

NAME = "calibration.json"


def path() -> Path:
    """This user's own record, in the GPU record's format."""
    import platformdirs  # A card that is in the record never comes this far.

    return platformdirs.user_data_path("cutecamp") / NAME


def reference_figures(exercise_id: str, card: str) -> dict[str, float] | None:
    """The course's, or else those that came with an instructor's handout, or else the user's."""
    return (
        _lookup(record.cards(), exercise_id, card)
        or _lookup(read(content.ROOT / NAME), exercise_id, card)
        or _lookup(read(path()), exercise_id, card)
    )


def read(file: Path) -> dict[str, Any]:
    return files.read_json(file, record.FORMAT_VERSION, "cards")


def add(file: Path, card: str, section: str, name: str, entry: dict[str, Any]) -> None:
    try:
        with FileLock(file.with_name(f".{file.name}.lock")):  # Several may run `bench` at once.
            cards = read(file)
            cards.setdefault(card, {}).setdefault(section, {})[name] = entry
            files.write_json(file, record.FORMAT_VERSION, {"cards": cards})
    except OSError as error:
        raise InputError(f"Can't save the figures in {file}: {error.strerror}.") from None
    record.cards.cache_clear()


def _lookup(cards: dict[str, Any], exercise_id: str, card: str) -> dict[str, float] | None:
    """The first release filed a card by its name alone."""
    names = (card, re.sub(r", \d+ SMs$", "", card))
    entries = (cards.get(name, {}).get("exercises", {}).get(exercise_id, {}) for name in names)
    return next((entry["speed"] for entry in entries if entry.get("speed")), None)
