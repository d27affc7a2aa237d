"""An exercise's starter: telling that it has been erased, and putting it back."""

import re
import time

from cutecamp.core import content
from cutecamp.core.answer import Answer
from cutecamp.core.exercise import Exercise
from cutecamp.errors import InputError
from cutecamp.notebook import cells
from cutecamp.notebook.cells import ANSWER_SUFFIX, Cell, grade_id, text_of

_DEFINITION = re.compile(r"^(?:def|class) (\w+)", re.MULTILINE)


def advice(exercise: Exercise, answer: Answer) -> str:
    """How to get the starter back, if a function of it is gone from the answer."""
    try:
        given = _released(exercise)
    except InputError:
        return ""
    starter = next(cell for cell in given if grade_id(cell) == exercise.id + ANSWER_SUFFIX)
    present = {name for source in answer.sources for name in _DEFINITION.findall(source.text)}
    if answer.sources[-1].text.strip() and present >= set(_DEFINITION.findall(text_of(starter))):
        return ""
    return (
        f"To get the starter back, run `!cutecamp reset {exercise.id}` in a new cell, or without "
        "the `!` in a terminal. It keeps a copy of what you have now."
    )


def restore(notebook: list[Cell], exercise: Exercise) -> tuple[list[Cell], list[str]]:
    """The lab's cells with the starter as the only answer, and the texts that it replaces."""
    given = _released(exercise)
    at = [grade_id(cell) for cell in given].index(exercise.id + ANSWER_SUFFIX)
    answers = cells.parse(notebook).bodies.get(exercise.id, [])
    gone = sorted({position for answer in answers for position in _parts(notebook, answer)})
    place = gone[0] if gone else _place(notebook, given[:at], exercise)
    # The stamp tells an open notebook to show the starter, even if the saved file never lost it.
    stamp = {"cutecamp": {"reset": time.time_ns() // 10**6}}
    restored = [given[at] | {"metadata": given[at]["metadata"] | stamp}]
    if not any(grade_id(cell) == exercise.id for cell in notebook):
        restored += [cell for cell in given if grade_id(cell) == exercise.id]
    kept = [(n, cell) for n, cell in enumerate(notebook) if n not in gone]
    taken = {cell.get("id") for _, cell in kept}
    restored = [c | {"id": f"{time.time_ns():x}"} if c["id"] in taken else c for c in restored]
    before, after = ([c for n, c in kept if (n < place) == side] for side in (True, False))
    starter = cells.parse([given[at]]).bodies[exercise.id][0].body.strip()
    old = [answer.body for answer in answers if answer.body.strip() not in ("", starter)]
    return [*before, *restored, *after], list(dict.fromkeys(old))


def _released(exercise: Exercise) -> list[Cell]:
    path = content.lab_path("exercises", exercise.lab)
    given: list[Cell] = cells.load(path)["cells"] if path.is_file() else []
    if not any(grade_id(cell) == exercise.id + ANSWER_SUFFIX for cell in given):
        raise InputError(f"This installation has no starter for `{exercise.id}` yet.")
    return given


def _parts(notebook: list[Cell], answer: cells.Graded) -> list[int]:
    """The positions of an answer's cell, and of those that were split from it."""
    parts, body = [answer.position], f"\n{answer.body}\n"
    for position, cell in enumerate(notebook[answer.position + 1 :], answer.position + 1):
        text = text_of(cell)
        if cells.MAGIC.match(text) or "cutecamp.check(" in text:
            break
        if cell["cell_type"] == "code" and text.strip() and f"\n{text}\n" in body:
            parts.append(position)
    return parts


def _place(notebook: list[Cell], earlier: list[Cell], exercise: Exercise) -> int:
    """Where a deleted answer goes: above its check, or else below the cell that was above it."""
    if exercise.id in (roles := [grade_id(cell) for cell in notebook]):
        return roles.index(exercise.id)
    ids = [cell.get("id") for cell in notebook]
    return next((ids.index(c["id"]) + 1 for c in reversed(earlier) if c["id"] in ids), len(ids))
