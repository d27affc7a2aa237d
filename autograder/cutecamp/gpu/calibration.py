"""The reference solutions' speeds on a card: from the GPU record, or else from a local `bench`."""

import fcntl
import os
from pathlib import Path
from typing import Any

from cutecamp.storage import files
from cutecamp_tools import record


def path() -> Path:
    """This user's own record, in the GPU record's format."""
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
    return data / "cutecamp" / "calibration.json"


def reference_figures(exercise_id: str, card: str) -> dict[str, float] | None:
    return _lookup(record.cards(), exercise_id, card) or _lookup(read(path()), exercise_id, card)


def read(file: Path) -> dict[str, Any]:
    return files.read_json(file, record.FORMAT_VERSION, "cards")


def add(file: Path, card: str, section: str, name: str, entry: dict[str, Any]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    folder = os.open(file.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)  # Several `bench` commands may run at once.
        cards = read(file)
        cards.setdefault(card, {}).setdefault(section, {})[name] = entry
        files.write_json(file, record.FORMAT_VERSION, {"cards": cards})
    finally:
        os.close(folder)
    record.cards.cache_clear()


def _lookup(cards: dict[str, Any], exercise_id: str, card: str) -> dict[str, float] | None:
    return cards.get(card, {}).get("exercises", {}).get(exercise_id, {}).get("speed") or None
