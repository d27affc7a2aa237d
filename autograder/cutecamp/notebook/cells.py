"""Reading a lab notebook: which cells are helpers, and which is the answer to each exercise."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cutecamp import catalog, screening
from cutecamp.answer import Answer, Source
from cutecamp.errors import InputError
from cutecamp.exercise import Exercise

MAX_NOTEBOOK_BYTES = 100 * 2**20
ANSWER_SUFFIX = "-answer"
"""An answer cell's nbgrader id is the exercise's id and this."""
_MAGIC = re.compile(r"\s*%%(answer|helpers)\b([^\n]*)\n?")


@dataclass
class Submission:
    """The graded text of one notebook, without the `%%` lines."""

    helpers: list[str] = field(default_factory=list)
    bodies: dict[str, list[str]] = field(default_factory=dict)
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

    def chosen(self, exercise_id: str) -> tuple[str, str]:
        """The last answer with no blank in it, or else the last; and a note if there are more."""
        bodies = self.bodies.get(exercise_id) or [""]
        done = [i for i, body in enumerate(bodies) if not screening.unfinished(assemble([], body))]
        index = done[-1] if done else len(bodies) - 1
        note = f"{len(bodies)} cells answer this exercise; number {index + 1} was graded."
        return bodies[index], note if len(set(bodies)) > 1 else ""

    def answer(self, exercise_id: str) -> Answer:
        return assemble(self.helpers, *self.chosen(exercise_id))


def assemble(helpers: Iterable[str], body: str, note: str = "") -> Answer:
    sources = [Source.from_cell(f"helpers cell {n}", text) for n, text in enumerate(helpers, 1)]
    return Answer((*sources, Source.from_cell("your answer", body)), note)


def parse(cells: Sequence[Mapping[str, Any]]) -> Submission:
    submission = Submission()
    for cell in cells:
        text = text_of(cell)
        magic = _MAGIC.match(text) if cell["cell_type"] == "code" else None
        body = text[magic.end() :] if magic else text
        if magic and magic[1] == "helpers":
            submission.helpers.append(body)
            continue
        name = magic[2].strip() if magic else ""
        # nbgrader's id identifies an answer cell whose first line was deleted or mistyped.
        if name not in catalog.exercises() and grade_id(cell).endswith(ANSWER_SUFFIX):
            name = grade_id(cell).removesuffix(ANSWER_SUFFIX)
        if name:
            submission.bodies.setdefault(name, []).append(body)
    return submission


def read(path: Path) -> Submission:
    """Raises `InputError`, naming the file, if it is not a readable notebook."""
    try:
        if path.stat().st_size > MAX_NOTEBOOK_BYTES:
            raise InputError(
                f"{path} is over {MAX_NOTEBOOK_BYTES // 2**20} MiB. Clear its outputs."
            )
        return parse(json.loads(path.read_bytes())["cells"])
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is not a notebook, or is cut short ({error}).") from None


def text_of(cell: Mapping[str, Any]) -> str:
    return "".join(cell["source"]).replace("\r\n", "\n")


def grade_id(cell: Mapping[str, Any]) -> str:
    return str(cell.get("metadata", {}).get("nbgrader", {}).get("grade_id", ""))
