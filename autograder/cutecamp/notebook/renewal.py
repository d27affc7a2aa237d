"""Bringing a learner's notebook up to date with the course's, cell by cell.

There are three versions: what the course gave (known only by hashes), what the learner made of it,
and what the course has now. A cell that the learner has not edited follows the course. Every other
stays as it is, and where that leaves something for the learner to do, a note above it says so.
"""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import quote

from cutecamp.notebook import moved, names
from cutecamp.notebook.cells import ANSWER_SUFFIX, Cell, code_of, grade_id, text_of
from cutecamp.storage.manifest import Given

NOTE_ID = "cutecamp-note-"
_HEADING = re.compile(r"<!-- exercise \S+ -->\n## \d+\. .*\n\n\| Check \|.*(\n\|.*\|)+")
"""An exercise's generated heading, with no word of the learner's under it."""


@dataclass
class Renewed:
    cells: list[Cell] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    """A line for each note that was put among the cells."""


@dataclass
class _Entry:
    cell: Cell
    is_own: bool = True
    """Whether the learner wrote or edited it."""
    notices: list[str] = field(default_factory=list)
    offered: Cell | None = None
    """The course's new version, which the learner's keeps out."""


def digests(cells: Iterable[Cell]) -> dict[str, str]:
    """What a manifest keeps of the course's cells."""
    return {_key(cell): _digest(cell) for cell in cells}


def is_stale(mine: Iterable[Cell], given: Given) -> bool:
    """Whether a cell of an earlier release is back, as when an open editor saved over a renewal."""
    return any((_key(cell), _digest(cell)) in given.others for cell in mine)


def renew(mine: Sequence[Cell], new: Sequence[Cell], given: Given) -> Renewed | None:
    """None if `mine` is some other notebook of the same name."""
    theirs = {_key(cell): cell for cell in new}
    known = {*given.cells.items(), *given.others, *digests(new).items()}
    matched, added = _match(mine, known)
    if not matched and any(text_of(cell).strip() for cell in mine):
        return None
    earlier = replace(given, others=given.others.difference(digests(new).items()))
    knows_deletions = given.is_exact and not is_stale(mine, earlier)
    entries = [_Entry(cell) for cell in added.get("", ())]
    for key in _order(list(matched), list(theirs), list(given.cells)):
        cell, current = matched.get(key), theirs.get(key)
        if cell is None:
            is_deleted = knows_deletions and given.cells.get(key) == _digest(theirs[key])
            if grade_id(theirs[key]) or not is_deleted:
                entries.append(_Entry(theirs[key], is_own=False))
        elif (key, _digest(cell)) in known or _is_generated(cell):
            entries += [_Entry(_followed(cell, current), is_own=False)] if current else []
        else:
            entries.append(_edited(cell, current, given.cells.get(key)))
        entries += map(_Entry, added.get(key, ()))
    _find_breakage(entries, mine)
    return _annotated(entries)


def _match(
    mine: Sequence[Cell], known: set[tuple[str, str]]
) -> tuple[dict[str, Cell], dict[str, list[Cell]]]:
    """The course's cells by key, and the learner's own by the key of the course's cell above.

    A cell is known by its key or, where some tool has changed the ids, by its text.
    """
    keys, taken = {key for key, _ in known}, {_key(cell) for cell in mine}
    by_text: dict[str, list[str]] = {}
    for key, digest in sorted(known):
        by_text.setdefault(digest, []).append(key)
    matched: dict[str, Cell] = {}
    added: dict[str, list[Cell]] = {}
    above = ""
    for cell in mine:
        options = [_key(cell), *(k for k in by_text.get(_digest(cell), ()) if k not in taken)]
        if found := next((key for key in options if key in keys and key not in matched), None):
            matched[above := found] = cell
        else:
            added.setdefault(above, []).append(cell)
    return matched, added


def _order(mine: list[str], new: list[str], given: list[str]) -> list[str]:
    """The course's new order, unless the learner has moved its cells about."""
    is_moved = [key for key in mine if key in given] != [key for key in given if key in mine]
    order, others = (list(mine), new) if is_moved else (list(new), mine)
    place = 0
    for key in others:
        if key not in order:
            order.insert(place, key)
        place = order.index(key) + 1
    return order


def _followed(cell: Cell, current: Cell) -> Cell:
    """An unedited cell that the learner has run keeps its outputs while its text stays the same."""
    metadata = (cell.get("metadata") or {}) | current["metadata"]
    if _digest(cell) != _digest(current):
        return current | {"metadata": metadata}
    renewed = ["attachments"]
    if cell.get("execution_count") is None and current.get("outputs"):
        renewed.append("outputs")
    return cell | {n: current[n] for n in renewed if n in current} | {"metadata": metadata}


def _edited(cell: Cell, current: Cell | None, given_digest: str | None) -> _Entry:
    exercise = grade_id(cell).removesuffix(ANSWER_SUFFIX)
    is_answer = exercise != grade_id(cell)
    if current is None:
        gone = f"`{exercise}` is no longer part of the course. Your answer is kept, but not graded."
        return _Entry(cell, notices=[gone] * is_answer)
    # nbgrader's checksum is that of the starter, which the manifest may not know.
    before, now = _role(cell).get("checksum"), _role(current).get("checksum")
    has_changed = before != now if before and now else given_digest != _digest(current)
    if _role(current):
        cell = cell | {"metadata": (cell.get("metadata") or {}) | {"nbgrader": _role(current)}}
    if not has_changed:
        return _Entry(cell)
    notice = "The course has changed a cell that you edited. Yours is kept."
    if is_answer:
        notice = (
            f"The starter of `{exercise}` has changed. Your answer is kept, and still counts. "
            f"To begin again from the new starter, run `cutecamp reset {exercise}`."
        )
    return _Entry(cell, notices=[notice], offered=current)


def _find_breakage(entries: Sequence[_Entry], before: Sequence[Cell]) -> None:
    """Note where the learner's own code needs what the course has moved, or no longer defines."""
    lost = _bound(before) - _bound(entry.cell for entry in entries)
    uses = "\n".join(map(code_of, before))
    for entry in entries:
        if entry.is_own and (found := names.of(code := code_of(entry.cell))):
            entry.notices += [
                f"A cell of yours needs mending. {s}" for s in moved.imports(code, uses)
            ]
            for name in sorted(found.wanted & lost):
                source = next(code_of(cell) for cell in before if name in _bound([cell]))
                causes = [s for s in moved.imports(source, code) if f"{name}` is no longer" in s]
                notice = (
                    f"A cell of yours uses `{name}`, which the course's cells no longer define."
                )
                entry.notices.append(" ".join([notice, *causes]))


def _annotated(entries: Sequence[_Entry]) -> Renewed:
    """A new note on a cell replaces an old one, unless the learner has written in that."""
    renewed, ids = Renewed(), set[str]()
    for entry in entries:
        if entry.notices:
            if renewed.cells and _is_note(renewed.cells[-1]):
                ids.discard(renewed.cells.pop()["id"])
            renewed.notices += entry.notices
        for cell in [*([_note(entry)] if entry.notices else []), entry.cell]:
            cell_id = cell.get("id") or _digest(cell)
            while cell_id in ids:
                cell_id = f"{cell_id[:40]}-{_hash(cell_id)}"
            ids.add(cell_id)
            renewed.cells.append(cell | {"id": cell_id})
    return renewed


def _note(entry: _Entry) -> Cell:
    parts = ["> **About the cell below.** " + "\n>\n> ".join(entry.notices)]
    if entry.offered:
        text = text_of(entry.offered)
        if entry.offered["cell_type"] == "code":
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
            text = f"{fence}python\n{text}\n{fence}"
        parts.append(
            f"<details><summary>The course's new version</summary>\n\n{text}\n\n</details>"
        )
    source = "\n\n".join([*parts, "*Delete this note when you are done with it.*"])
    note: Cell = {"cell_type": "markdown", "metadata": {}, "source": source.splitlines(True)}
    if pictures := (entry.offered or {}).get("attachments"):
        note["attachments"] = pictures
    return note | {"id": NOTE_ID + _digest(note)}


def _is_note(cell: Cell) -> bool:
    return str(cell["id"]).startswith(NOTE_ID + _digest(cell))


def _is_generated(cell: Cell) -> bool:
    """Whether the cell itself shows that it is unedited, as one of an instructor's may."""
    role, text = _role(cell), text_of(cell)
    if "checksum" not in role:
        return bool(_HEADING.fullmatch(text))
    from nbformat import from_dict
    from nbgrader.utils import compute_checksum

    try:
        return bool(compute_checksum(from_dict(cell | {"source": text})) == role["checksum"])
    except (KeyError, TypeError, ValueError):  # Its metadata has been tampered with.
        return False


def _role(cell: Cell) -> Mapping[str, Any]:
    return (cell.get("metadata") or {}).get("nbgrader") or {}


def _bound(cells: Iterable[Cell]) -> set[str]:
    """The names that these cells leave in the kernel."""
    texts = (code_of(cell) for cell in cells if not text_of(cell).startswith("%%worker"))
    return {name for found in filter(None, map(names.of, texts)) for name in found.bound}


def _key(cell: Cell) -> str:
    return quote(grade_id(cell) or str(cell.get("id") or _digest(cell)), errors="replace")


def _digest(cell: Cell) -> str:
    """Blind to the white space that an editor may trim or add."""
    lines = (line.rstrip() for line in text_of(cell).strip().split("\n"))
    return _hash("\n".join([str(cell["cell_type"]), *lines]))


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]
