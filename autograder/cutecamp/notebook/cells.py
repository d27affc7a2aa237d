"""Reading a lab notebook: which cells are helpers, and which is the answer to each exercise.

The card, `%progress`, `cutecamp check` and a cohort agree, since all get their text from `answer`.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cutecamp.core import blanks, catalog, hunts
from cutecamp.core.answer import Answer, Source
from cutecamp.core.exercise import Exercise
from cutecamp.errors import InputError
from cutecamp.notebook import helpers, splits

Cell = dict[str, Any]

MAX_NOTEBOOK_BYTES = 100 * 2**20
MAX_CELLS = 2000
MAX_GRADED_CHARACTERS = 500_000
ANSWER_SUFFIX = "-answer"
"""An answer cell's nbgrader id is the exercise's id and this."""
OWN_LABEL = "your answer"
_MAX_PIECES = 8
"""Plain cells after a graded one that may be parts of it."""
MAGIC = re.compile(r"(?:[ \t]*(?:[#%!].*)?\n)*?[ \t]*%%(answer|helpers)\b([^\n]*)\n?")


@dataclass(frozen=True)
class Graded:
    """An answer or helpers cell, rejoined if it was split, without its `%%` line."""

    body: str = ""
    position: int = 0
    """Among the notebook's cells."""
    first_line: int = 2
    """The number that the editor shows beside the first line of `body`."""

    @property
    def is_finished(self) -> bool:
        return not blanks.unfinished(Answer((self.source(OWN_LABEL),)))

    def source(self, label: str) -> Source:
        return Source.from_cell(label, self.body, self.first_line)


@dataclass
class Submission:
    """The graded text of one notebook."""

    name: str = ""
    cells: Sequence[Mapping[str, Any]] = ()
    """All of them, as they were saved."""
    helpers: list[Graded] = field(default_factory=list)
    bodies: dict[str, list[Graded]] = field(default_factory=dict)
    """Every answer cell, by the id that it names."""

    @property
    def exercises(self) -> list[Exercise]:
        """All those of the labs that it draws on, so that a deleted cell is not overlooked."""
        known = catalog.exercises()
        labs = {known[name].lab for name in self.bodies if name in known}
        return [exercise for exercise in known.values() if exercise.lab in labs]

    @property
    def unknown_ids(self) -> list[str]:
        return [name for name in self.bodies if name not in catalog.exercises()]

    def helpers_of(self, cell: Graded, required: Sequence[str] = ()) -> list[Graded]:
        """Those that this cell uses."""
        above = sum(helper.position < cell.position for helper in self.helpers)
        texts = [helper.body for helper in self.helpers]
        return [self.helpers[n] for n in helpers.used(texts, above, cell.body, required)]

    def label(self, helper: Graded) -> str:
        return f"helpers cell {self.helpers.index(helper) + 1}"


@dataclass
class _Block:
    """A graded cell, and the plain code cells after it. `name` is None for helpers."""

    name: str | None
    cell: Graded
    following: list[str] = field(default_factory=list)

    def rejoined(self, lacking: set[str], known: set[str]) -> Graded:
        body = splits.rejoin(self.cell.body, self.following, lacking, known)
        return replace(self.cell, body=body)


def choose(submissions: Sequence[Submission], exercise_id: str) -> tuple[Submission, Graded, str]:
    """The notebook and the cell to grade, and a note if there was a choice.

    A written answer beats a starter; then the lab's own file beats a copy; then the last.
    """
    exercise = catalog.exercise(exercise_id)
    own_file = f"{exercise.lab}.ipynb"

    def is_written(cell: Graded) -> bool:
        return cell.is_finished and not hunts.is_untouched(exercise, cell.body)

    found = [
        (is_written(cell), source.name == own_file, source, n, cell)
        for source in submissions
        for n, cell in enumerate(source.bodies.get(exercise_id, ()), 1)
    ]
    if not found:
        return Submission(), Graded(), ""
    *_, source, number, cell = max(reversed(found), key=lambda candidate: candidate[:2])
    if len({candidate[-1].body for candidate in found}) == 1:
        return source, cell, ""
    where = f" in {source.name}" if len(submissions) > 1 else ""
    note = f"{len(found)} cells answer this exercise; number {number}{where} was graded."
    return source, cell, note


def answer(submissions: Sequence[Submission], exercise_id: str) -> Answer:
    """The text to grade: the chosen answer cell, after the helpers cells that it uses."""
    source, cell, note = choose(submissions, exercise_id)
    used = source.helpers_of(cell, catalog.exercise(exercise_id).defines)
    sources = [helper.source(source.label(helper)) for helper in used]
    whole = assemble((helper.body for helper in source.helpers), cell.body)
    return Answer((*sources, cell.source(OWN_LABEL)), note, whole.sources)


def assemble(shared: Iterable[str], body: str) -> Answer:
    """An answer with all of these helpers, whether or not it uses them."""
    sources = [Source.from_cell(f"helpers cell {n}", text) for n, text in enumerate(shared, 1)]
    return Answer((*sources, Source.from_cell(OWN_LABEL, body)))


def parse(cells: Sequence[Mapping[str, Any]], name: str = "") -> Submission:
    """Raises `InputError` for a notebook past the limits."""
    if len(cells) > MAX_CELLS:
        raise InputError(f"{name} has over {MAX_CELLS:,} cells.")
    submission, blocks = Submission(name, cells), _blocks(cells)
    texts = (text for block in blocks for text in (block.cell.body, *block.following))
    if sum(map(len, texts)) > MAX_GRADED_CHARACTERS:
        raise InputError(f"{name} has over {MAX_GRADED_CHARACTERS:,} characters of answers.")
    shared = [block for block in blocks if block.name is None]
    known, lacking = splits.defined(block.cell.body for block in shared), set()
    for block in blocks:
        if block.name is not None:
            exercise = catalog.exercises().get(block.name)
            graded = block.rejoined(set(exercise.defines if exercise else ()), known)
            submission.bodies.setdefault(block.name, []).append(graded)
            lacking |= splits.undefined(graded.body)
    submission.helpers = [block.rejoined(lacking, known) for block in shared]
    return submission


def read(path: Path, name: str = "") -> Submission:
    """Raises `InputError`, naming the file, if it is not a readable notebook."""
    with _reading(name or path):
        return parse(load(path, name)["cells"], name or path.name)


def load(path: Path, name: str = "") -> dict[str, Any]:
    """A notebook as plain JSON. Raises `InputError` as `read` does."""
    with _reading(name or path):
        if path.stat().st_size > MAX_NOTEBOOK_BYTES:
            limit = MAX_NOTEBOOK_BYTES // 2**20
            raise InputError(f"{name or path} is over {limit} MiB. Clear its outputs.")
        notebook: dict[str, Any] = json.loads(path.read_bytes())
        for cell in notebook["cells"]:  # What every reader needs of a cell.
            text_of(cell), grade_id(cell), cell["cell_type"]
        return notebook


def dump(notebook: Mapping[str, Any]) -> bytes:
    """As Jupyter writes a notebook, and in a format new enough for cells to have ids."""
    named = [{"id": f"cell-{n}"} | cell for n, cell in enumerate(notebook["cells"])]
    minor = max(notebook.get("nbformat_minor") or 0, 5)
    text = json.dumps(
        {**notebook, "cells": named, "nbformat_minor": minor},
        indent=1,
        sort_keys=True,
        ensure_ascii=False,
    )
    return f"{text}\n".encode(errors="backslashreplace")


def text_of(cell: Mapping[str, Any]) -> str:
    """JSON can hold half of a surrogate pair, which nothing could then write."""
    return "".join(cell["source"] or "").replace("\r\n", "\n").encode(errors="replace").decode()


def code_of(cell: Mapping[str, Any]) -> str:
    """A code cell's text, with any `%%` line left blank. Nothing for other cells."""
    return re.sub(r"(?m)^%%.*", "", text_of(cell)) if cell["cell_type"] == "code" else ""


def grade_id(cell: Mapping[str, Any]) -> str:
    return str(((cell.get("metadata") or {}).get("nbgrader") or {}).get("grade_id", ""))


@contextmanager
def _reading(shown: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Can't read {shown}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{shown} is not a notebook, or is cut short ({error}).") from None


def _blocks(cells: Sequence[Mapping[str, Any]]) -> list[_Block]:
    blocks: list[_Block] = []
    last: _Block | None = None
    for position, cell in enumerate(cells):
        text, is_code = text_of(cell), cell["cell_type"] == "code"
        magic = MAGIC.match(text) if is_code else None
        # nbgrader's id identifies an answer cell whose first line was deleted or mistyped.
        marked = grade_id(cell).removesuffix(ANSWER_SUFFIX)
        is_marked = marked != grade_id(cell)
        if magic:
            name = magic[2].strip() if magic[1] == "answer" else None
            if name is not None and name not in catalog.exercises() and is_marked:
                name = marked
            first_line = text.count("\n", 0, magic.end(2)) + 2
            blocks.append(last := _Block(name, Graded(text[magic.end() :], position, first_line)))
        elif is_marked and not (last and last.name == marked):
            blocks.append(last := _Block(marked, Graded(text, position, first_line=1)))
        elif is_code and "cutecamp.check(" in text:
            last = None
        elif is_code and last and len(last.following) < _MAX_PIECES and text[:2] != "%%":
            last.following.append(text)
    return blocks
