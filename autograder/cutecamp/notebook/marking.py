"""Turning three plain cells of a solved lab into an nbgrader exercise."""

import re

import nbformat
from nbformat import NotebookNode

from cutecamp.core.exercise import Exercise
from cutecamp.errors import InputError
from cutecamp.gpu.machine import HARDWARE
from cutecamp.notebook.cells import ANSWER_SUFFIX, grade_id

_HEADING = re.compile(r"<!-- exercise (\S+) -->")


def exercise_ids(notebook: NotebookNode) -> list[str]:
    return [found[1] for cell in notebook.cells if (found := _HEADING.match(cell.source))]


def cells_of(notebook: NotebookNode, exercise_id: str, name: str) -> list[NotebookNode]:
    """The exercise's heading, answer and test. `name` is the notebook's, for the message."""
    starts = (
        f"<!-- exercise {exercise_id} -->",
        f"%%answer {exercise_id}",
        f'cutecamp.check("{exercise_id}")',
    )
    cells = []
    for start in starts:
        found = [c for c in notebook.cells if re.match(rf"{re.escape(start)}(\s|$)", c.source)]
        if len(found) != 1:
            raise InputError(f"{name} needs one cell that begins `{start}`, not {len(found)}.")
        cells += found
    return cells


def mark(notebook: NotebookNode, exercise: Exercise, name: str) -> NotebookNode:
    """Write the heading and nbgrader's metadata. Returns the answer cell."""
    title, answer, test = cells_of(notebook, exercise.id, name)
    title.source = _heading(exercise, exercise_ids(notebook).index(exercise.id) + 1)
    give_role(answer, exercise.id + ANSWER_SUFFIX, solution=True)
    give_role(test, exercise.id, solution=False, points=exercise.points)
    return answer


def remove(notebook: NotebookNode, exercise_id: str, name: str) -> None:
    """Take out the exercise's section, and any later cell that runs its answer."""
    title, _, test = cells_of(notebook, exercise_id, name)
    first, end = notebook.cells.index(title), notebook.cells.index(test) + 1
    while end < len(notebook.cells) and not _ends_section(notebook.cells[end]):
        end += 1
    uses = re.compile(rf"%%worker\b.* {re.escape(exercise_id)}(\s|$)")
    notebook.cells = [
        cell
        for position, cell in enumerate(notebook.cells)
        if cell.source.startswith("%%helpers")
        or not (first <= position < end or uses.match(cell.source))
    ]


def _ends_section(cell: NotebookNode) -> bool:
    is_heading = cell.cell_type == "markdown" and cell.source.startswith("#")
    return bool(is_heading or _HEADING.match(cell.source) or grade_id(cell))


def give_role(cell: NotebookNode, grade_id: str, solution: bool, points: int | None = None) -> None:
    cell.id = grade_id
    roles = {"solution": solution, "grade": bool(points), "locked": not solution, "task": False}
    cell.metadata.nbgrader = nbformat.from_dict(
        {
            "grade_id": grade_id,
            "schema_version": 3,
            **roles,
            **({"points": points} if points else {}),
        }
    )


def _heading(exercise: Exercise, number: int) -> str:
    rows = [
        f"| {check.kind} | {check.points} | {HARDWARE[check.needs]} | {check.description} |"
        for check in exercise.checks
    ]
    table = "\n".join(["| Check | Points | Runs on | Looks at |", "|:--|--:|:--|:--|", *rows])
    return f"<!-- exercise {exercise.id} -->\n## {number}. {exercise.title}\n\n{table}"
