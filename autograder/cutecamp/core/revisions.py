"""Which version of a check a verdict was earned under. A verdict counts only under that version.

A check's key is the digest of its code, so any change makes its verdicts pending, whether or not
the author thinks of it. The ledger, which `cutecamp revise` writes, gives the reason for a change,
or says that the code now is only another spelling of the code under an earlier key.
"""

from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

from cutecamp import exercises
from cutecamp.core import digest
from cutecamp.core.exercise import Check, Exercise
from cutecamp.storage import files

FORMAT_VERSION = 1
PATH = Path(exercises.__file__).with_name("revisions.json")
FIRST = "first"
"""The key of the checks of the first release, whose verdicts name none."""
_MARK = " mark "

_digests: dict[tuple[int, int], tuple[str, Exercise, Check]] = {}
"""By identity, since checks can't be hashed. Holding them keeps their ids from being reused."""


@dataclass(frozen=True)
class Entry:
    key: str
    code: str
    """The digest of the code that has this key."""
    why: str = ""
    """What changed when it got the key."""


@cache
def ledger() -> dict[str, Entry]:
    """By `name`."""
    return {k: Entry(**v) for k, v in files.read_json(PATH, FORMAT_VERSION, "checks").items()}


def write(entries: dict[str, Entry]) -> None:
    files.write_json(PATH, FORMAT_VERSION, {"checks": {k: asdict(v) for k, v in entries.items()}})
    ledger.cache_clear()


def name(exercise: Exercise, check: Check) -> str:
    return f"{exercise.id}/{check.kind}"


def code(exercise: Exercise, check: Check) -> str:
    if (identity := (id(exercise), id(check))) not in _digests:
        _digests[identity] = digest.of_check(exercise, check), exercise, check
    return _digests[identity][0]


def key(exercise: Exercise, check: Check) -> str:
    """An instructor's pass mark is a part of it. Points are not."""
    entry = _entry(exercise, check)
    return (entry.key if entry else code(exercise, check)) + _mark(check)


def first_key(exercise: Exercise, check: Check, message: str) -> str:
    """The key for a verdict of the first release, from its message.

    Nothing says what an instructor's own exercise was like then, so it is taken as unchanged.
    """
    known = name(exercise, check) in ledger()
    mark = getattr(check, "fixed_mark", None)
    same_mark = mark and f"The mark is {mark:.2f}×" in message
    return (FIRST if known else code(exercise, check)) + (_mark(check) if same_mark else "")


def why_outdated(exercise: Exercise, check: Check, earned_under: str) -> str | None:
    """A sentence on what has changed since a verdict with this key, if anything has."""
    if earned_under == (now := key(exercise, check)):
        return None
    if earned_under.partition(_MARK)[0] == now.partition(_MARK)[0]:
        return "Your course's pass mark is different now."
    entry = _entry(exercise, check)
    return (entry and entry.why) or "The exercise's definition was edited."


def _entry(exercise: Exercise, check: Check) -> Entry | None:
    """Its line in the ledger, if that is about the code as it is."""
    entry = ledger().get(name(exercise, check))
    return entry if entry and entry.code == code(exercise, check) else None


def _mark(check: Check) -> str:
    mark = getattr(check, "fixed_mark", None)
    return f"{_MARK}{mark}" if mark else ""
