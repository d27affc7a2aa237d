"""The released labs, and which of them a handed-in notebook is, whatever it is called."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import nbformat
from nbformat import NotebookNode

from cutecamp.cohort.course import Course
from cutecamp.core import catalog
from cutecamp.notebook import cells, marking, replies
from cutecamp.notebook.cells import Submission


@dataclass(frozen=True, eq=False)
class Lab:
    assignment: str
    name: str
    master: NotebookNode
    given: frozenset[str]
    """Each line that a learner can have got with it."""

    @cached_property
    def exercises(self) -> list[str]:
        return [name for name in marking.exercise_ids(self.master) if name in catalog.exercises()]

    @cached_property
    def questions(self) -> set[str]:
        return {cells.grade_id(cell) for cell in self.master.cells if replies.is_question(cell)}

    def replies_in(self, notebook: Submission) -> dict[str, str]:
        return replies.find(self.master.cells, notebook.cells, self.given)


def released(course: Course, assignment: str) -> list[Lab]:
    paths = sorted(course.path("release", assignment).glob("[!.]*.ipynb"))
    masters = {path.stem: nbformat.v4.to_notebook(cells.load(path)) for path in paths}
    lines = (replies.lines_of(master.cells) for master in masters.values())
    given = frozenset(course.earlier_wording(assignment)).union(*lines)
    return [Lab(assignment, name, master, given) for name, master in masters.items()]


def recognize(notebook: Submission, folder: str, labs: Sequence[Lab]) -> list[Lab]:
    """The labs that it may hold work for. `folder` is the assignment that it was filed under."""
    found = [lab for lab in labs if notebook.bodies.keys() & lab.exercises]
    for asking in _by_questions(notebook, [lab for lab in labs if lab.questions]):
        if asking:
            found += [lab for lab in asking if lab.assignment == folder] or asking
            break
    return list(dict.fromkeys(found)) or [lab for lab in labs if lab.name in notebook.name]


def _by_questions(notebook: Submission, labs: Sequence[Lab]) -> Iterator[list[Lab]]:
    """The surest sign first."""
    yield [lab for lab in labs if lab.name in notebook.name]
    ids = set(map(cells.grade_id, notebook.cells))
    yield [lab for lab in labs if lab.questions & ids]
    lines = replies.lines_of(notebook.cells) - {""}
    yield [lab for lab in labs if lab.master.cells[0].source.partition("\n")[0].strip() in lines]
