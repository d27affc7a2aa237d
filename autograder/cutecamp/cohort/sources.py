"""Keeping `source/` in step with the installed cutecamp, whose modules its labs import."""

import datetime
import hashlib
import json
from collections.abc import Iterator

from cutecamp.cohort.course import Course
from cutecamp.core import content
from cutecamp.notebook import cells, renewal
from cutecamp.storage import files, manifest

_RECORD = "source/labs.json"


def renew(course: Course, assignment: str) -> Iterator[str]:
    """Cells that the instructor has not edited follow the course. Yields what to tell them.

    What they added, changed or deleted stays so, and the old file is kept.
    """
    record = course.state / _RECORD
    saved, now = manifest.read(record), f"{datetime.datetime.now():%Y-%m-%d-%H%M%S}"
    for path in sorted(course.path("source", assignment).glob("[!.]*.ipynb")):
        name = f"solutions/{assignment}/{path.name}"
        if not (content.ROOT / name).is_file():
            continue
        original, before = (
            (content.ROOT / name).read_bytes(),
            saved.get(name) or manifest.guess(name),
        )
        after = _given(original)
        if before.file == after.file:
            continue
        notebook = cells.load(path)
        deleted = before.cells.keys() - renewal.digests(notebook["cells"]).keys()
        new = [
            c for c in json.loads(original)["cells"] if not deleted & renewal.digests([c]).keys()
        ]
        if renewed := renewal.renew(notebook["cells"], new, before):
            # A note quotes the course's new cell, solution and all, so it must not reach learners.
            kept = [cell for cell in renewed.cells if not cell["id"].startswith(renewal.NOTE_ID)]
            if renewal.digests(kept) != renewal.digests(notebook["cells"]):
                backup = course.state / "backups" / now / assignment / path.name
                files.write_atomically(backup, path.read_bytes())
                files.write_atomically(path.resolve(), cells.dump(notebook | {"cells": kept}))
                yield f"Renewed what you had not edited in {path.name}. The old file is {backup}."
            if renewed.notices:
                yield (
                    f"Cells that you edited in {path.name} are kept, but the course has changed "
                    f"too. Compare it with {content.ROOT / name}."
                )
        saved[name] = after.knowing(before)
        manifest.write(record, saved)


def note_copies(course: Course) -> None:
    """Remember which labs are this release's own copies, so that a later one can renew them."""
    saved = manifest.read(record := course.state / _RECORD)
    for day in course.assignments:
        for path in course.path("source", day).glob("[!.]*.ipynb"):
            name = f"solutions/{day}/{path.name}"
            original = content.ROOT / name
            if original.is_file() and (data := original.read_bytes()) == path.read_bytes():
                saved[name] = _given(data)
    manifest.write(record, saved)


def _given(original: bytes) -> manifest.Given:
    digests = renewal.digests(json.loads(original)["cells"])
    return manifest.Given(hashlib.sha256(original).hexdigest(), digests, is_exact=True)
