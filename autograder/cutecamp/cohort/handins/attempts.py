"""Which of several copies of a lab is the latest, from their names.

A file's own times say nothing: unpacking and collecting set them anew.
"""

import re
from pathlib import PurePosixPath

_FOLDER = re.compile(
    r"(?:attempt|try|(?:re)?submission|(?:re)?submit|version|rev(?:ision)?|v|^)[ _#-]*(\d{1,3})$",
    re.IGNORECASE,
)
_COUNTER = re.compile(r"(?:\s*\((\d+)\)|[ _-](?:v|attempt|try)?[ _-]?(\d+))$", re.IGNORECASE)
"""A browser's ` (1)`, Canvas's `-1` or a learner's `_v2`."""

Rank = tuple[object, ...]


def rank(name: str, lab: str) -> Rank:
    """Greater is later. Equal ranks are copies whose names don't tell."""
    path = PurePosixPath(name)
    numbered = [int(found[1]) for part in path.parts[:-1] if (found := _FOLDER.search(part))]
    # Work at the top is a first attempt, but later than that in `old/` or `attempt1/`.
    folder = numbered or [1], len(path.parts) == 1, _numbers(str(path.parent))
    stem = re.sub(r"\.ipynb(\.\w+)?$", "", path.name, flags=re.IGNORECASE)
    before, _, after = stem.partition(lab) if lab in stem else ("", "", stem)
    counters: list[int] = []
    while counter := _COUNTER.search(after):
        counters.insert(0, int(counter[1] or counter[2]))
        after = after[: counter.start()]
    # Canvas puts the learner's number first, and then the upload's.
    return folder, counters, _numbers(before)


def _numbers(text: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"[0-9]+", text)]
