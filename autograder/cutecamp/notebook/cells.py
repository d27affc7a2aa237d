"""Reading a lab notebook: which cells are helpers, and which is the answer to each exercise."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cutecamp.core import catalog, screening
from cutecamp.core.answer import Answer, Source
from cutecamp.core.exercise import Exercise
from cutecamp.errors import InputError
from cutecamp.notebook import splits

MAX_NOTEBOOK_BYTES = 100 * 2**20
MAX_CELLS = 2000
MAX_GRADED_CHARACTERS = 500_000
ANSWER_SUFFIX = "-answer"
"""An answer cell's nbgrader id is the exercise's id and this."""
PICTURE = re.compile(r"data:image/(?:png|jpeg|gif|webp);base64,[A-Za-z0-9+/=]+")
_MAX_PIECES = 8
"""Plain cells after a graded one that may be parts of it."""
_MAGIC = re.compile(r"(?:[ \t]*(?:[#%!].*)?\n)*?[ \t]*%%(answer|helpers)\b([^\n]*)\n?")


@dataclass
class Submission:
    """The graded text of one notebook, without the `%%` lines."""

    name: str = ""
    helpers: list[str] = field(default_factory=list)
    bodies: dict[str, list[str]] = field(default_factory=dict)
    """Every answer cell, by the id that it names."""
    prose: list[tuple[str, str]] = field(default_factory=list)
    """Every text cell, with its id."""

    @property
    def exercises(self) -> list[Exercise]:
        """All those of the labs that it draws on, so that a deleted cell is not overlooked."""
        known = catalog.exercises()
        labs = {known[name].lab for name in self.bodies if name in known}
        return [exercise for exercise in known.values() if exercise.lab in labs]

    @property
    def unknown_ids(self) -> list[str]:
        return [name for name in self.bodies if name not in catalog.exercises()]


@dataclass
class _Block:
    """A graded cell, and the plain code cells after it. `name` is None for helpers."""

    name: str | None
    body: str
    following: list[str] = field(default_factory=list)


def choose(submissions: Sequence[Submission], exercise_id: str) -> tuple[Submission, str, str]:
    """The notebook and the cell to grade, and a note if there was a choice.

    An answer with no blank beats one with; then the lab's own file beats a copy; then the last.
    """
    own_file = f"{catalog.exercise(exercise_id).lab}.ipynb"
    found = [
        (not screening.unfinished(assemble([], body)), source.name == own_file, source, n, body)
        for source in submissions
        for n, body in enumerate(source.bodies.get(exercise_id, ()), 1)
    ]
    if not found:
        return Submission(), "", ""
    *_, source, number, body = max(reversed(found), key=lambda candidate: candidate[:2])
    if len({candidate[-1] for candidate in found}) == 1:
        return source, body, ""
    where = f" in {source.name}" if len(submissions) > 1 else ""
    note = f"{len(found)} cells answer this exercise; number {number}{where} was graded."
    return source, body, note


def answer(submissions: Sequence[Submission], exercise_id: str) -> Answer:
    source, body, note = choose(submissions, exercise_id)
    return assemble(source.helpers, body, note)


def assemble(helpers: Iterable[str], body: str, note: str = "") -> Answer:
    sources = [Source.from_cell(f"helpers cell {n}", text) for n, text in enumerate(helpers, 1)]
    return Answer((*sources, Source.from_cell("your answer", body)), note)


def parse(cells: Sequence[Mapping[str, Any]], name: str = "") -> Submission:
    """Raises `InputError` for a notebook past the limits."""
    if len(cells) > MAX_CELLS:
        raise InputError(f"{name} has over {MAX_CELLS:,} cells.")
    submission, blocks = Submission(name), _blocks(cells)
    if sum(len(text) for b in blocks for text in (b.body, *b.following)) > MAX_GRADED_CHARACTERS:
        raise InputError(f"{name} has over {MAX_GRADED_CHARACTERS:,} characters of answers.")
    helpers = [block for block in blocks if block.name is None]
    known, lacking = splits.defined(block.body for block in helpers), set()
    for block in blocks:
        if block.name is not None:
            exercise = catalog.exercises().get(block.name)
            required = set(exercise.defines if exercise else ())
            body = splits.rejoin(block.body, block.following, required, known)
            submission.bodies.setdefault(block.name, []).append(body)
            lacking |= splits.undefined(body)
    submission.helpers = [splits.rejoin(b.body, b.following, lacking, known) for b in helpers]
    for cell in cells:
        if cell["cell_type"] != "code":
            submission.prose.append((grade_id(cell) or str(cell.get("id")), _prose(cell)))
    return submission


def read(path: Path, name: str = "") -> Submission:
    """Raises `InputError`, naming the file, if it is not a readable notebook."""
    shown = name or path
    try:
        if path.stat().st_size > MAX_NOTEBOOK_BYTES:
            limit = MAX_NOTEBOOK_BYTES // 2**20
            raise InputError(f"{shown} is over {limit} MiB. Clear its outputs.")
        return parse(json.loads(path.read_bytes())["cells"], name or path.name)
    except OSError as error:
        raise InputError(f"Can't read {shown}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{shown} is not a notebook, or is cut short ({error}).") from None


def text_of(cell: Mapping[str, Any]) -> str:
    """JSON can hold half of a surrogate pair, which nothing could then write."""
    return "".join(cell["source"] or "").replace("\r\n", "\n").encode(errors="replace").decode()


def grade_id(cell: Mapping[str, Any]) -> str:
    return str(((cell.get("metadata") or {}).get("nbgrader") or {}).get("grade_id", ""))


def _prose(cell: Mapping[str, Any]) -> str:
    """With its pasted pictures in the text itself, so that they go wherever the text does."""
    attached = dict(cell.get("attachments") or {})

    def inline(link: re.Match[str]) -> str:
        for kind, data in attached.pop(link[1], {}).items():  # Each once, which bounds the size.
            if PICTURE.fullmatch(address := f"data:{kind};base64,{''.join(''.join(data).split())}"):
                return f"]({address}"
        return "](missing"

    return re.sub(r"\]\(attachment:([^)\s]*)", inline, text_of(cell))


def _blocks(cells: Sequence[Mapping[str, Any]]) -> list[_Block]:
    blocks: list[_Block] = []
    last: _Block | None = None
    for cell in cells:
        text, is_code = text_of(cell), cell["cell_type"] == "code"
        magic = _MAGIC.match(text) if is_code else None
        # nbgrader's id identifies an answer cell whose first line was deleted or mistyped.
        marked = grade_id(cell).removesuffix(ANSWER_SUFFIX)
        is_marked = marked != grade_id(cell)
        if magic:
            name = magic[2].strip() if magic[1] == "answer" else None
            if name is not None and name not in catalog.exercises() and is_marked:
                name = marked
            blocks.append(last := _Block(name, text[magic.end() :]))
        elif is_marked and not (last and last.name == marked):
            blocks.append(last := _Block(marked, text))
        elif is_code and "cutecamp.check(" in text:
            last = None
        elif is_code and last and len(last.following) < _MAX_PIECES and text[:2] != "%%":
            last.following.append(text)
    return blocks
