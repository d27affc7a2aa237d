"""When a manual grade needs another look: its answer has changed, or it is above the maximum."""

import hashlib
from collections.abc import Iterator, Mapping
from html import unescape
from pathlib import Path

from nbgrader.api import Grade

from cutecamp.cohort.handins.handin import Handin, Notice
from cutecamp.cohort.records import Record
from cutecamp.errors import InputError
from cutecamp.notebook import cells

_UNKNOWN = "unknown"
"""In the place of a digest: the first release flagged the grade, or showed less of the reply."""


def digests(handin: Handin, lab: str) -> dict[str, str]:
    """By grade. Comments and spacing are no change."""
    replies = {name: _of_text(text) for name, text in handin.replies.get(lab, {}).items()}
    return replies | {name: answer.fingerprint for name, answer in handin.answers.items()}


def digests_in(autograded: Path, handin: Handin) -> dict[str, str]:
    """The same for what formgrader has been showing, where no record says."""
    try:
        notebook = cells.read(autograded)
    except InputError:
        return digests(handin, autograded.stem)
    found = {name: cells.answer([notebook], name).fingerprint for name in handin.answers}
    texts = {cells.grade_id(cell): cells.text_of(cell) for cell in notebook.cells}
    for name, reply in handin.replies.get(autograded.stem, {}).items():
        old, new = (" ".join(unescape(text).split()) for text in (texts.get(name, ""), reply))
        is_part = old in new or old == "YOUR ANSWER HERE" or old.startswith("<div>")
        found[name] = _of_text(reply) if old == new else _UNKNOWN if is_part else _of_text(old)
    return found


def check(
    grade: Grade, lab: str, record: Record, before: Mapping[str, str], now: Mapping[str, str]
) -> Iterator[Notice]:
    """Sets `needs_manual_grade` for a manual grade, and says why. `before` is what was on show."""
    key, score = f"{lab}/{grade.name}", grade.manual_score
    basis, marked_score, was_flagged = record.marked.get(key, ("", None, False))
    if marked_score != score or (was_flagged and not grade.needs_manual_grade):  # Looked at since.
        is_old_flag = grade.needs_manual_grade and not record.shown
        basis = _UNKNOWN if is_old_flag else before.get(grade.name, "")
    is_changed, most = basis != now.get(grade.name, ""), grade.cell.max_score
    grade.needs_manual_grade = is_changed or score > most
    record.marked[key] = basis, score, grade.needs_manual_grade
    if is_changed:
        what = (
            "may not be as you saw it" if basis == _UNKNOWN else "has changed since you graded it"
        )
        yield Notice("changed", f"`{grade.name}` {what}. Your grade stands; look again.")
    if score > most:
        yield Notice(
            "above_max",
            f"`{grade.name}` has a manual grade of {score:g}, above its maximum, which is now "
            f"{most:g}. Your grade stands until you change it.",
        )


def _of_text(text: str) -> str:
    return hashlib.sha256(" ".join(text.split()).encode()).hexdigest()[:32]
