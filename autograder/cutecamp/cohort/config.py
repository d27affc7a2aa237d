"""What a course folder's `nbgrader_config.py` adds to nbgrader's defaults."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode
from nbgrader.api import Comment, Grade, Gradebook, MissingEntry, Notebook, SubmittedNotebook
from nbgrader.preprocessors import NbGraderPreprocessor, SaveCells
from traitlets.config import Config

from cutecamp.cohort import autograde
from cutecamp.core import catalog
from cutecamp.errors import InputError
from cutecamp.notebook import cells, marking, nbgrader_glue
from cutecamp.notebook.nbgrader_glue import Resources

SYLLABUS = "syllabus"


def configure(config: Config, config_file: str) -> None:
    root = Path(config_file).resolve().parent
    catalog.follow(root / SYLLABUS)
    nbgrader_glue.configure(config)
    config.CourseDirectory.root = str(root)
    config.CourseDirectory.source_directory = "source"
    config.CourseDirectory.release_directory = "release"
    autograde.configure(config)
    steps = config.GenerateAssignment.preprocessors
    config.GenerateAssignment.preprocessors = [
        ApplySyllabus,
        *(SaveCellsKeepingGrades if step is SaveCells else step for step in steps),
    ]


class ApplySyllabus(NbGraderPreprocessor):
    """Leaves out the dropped exercises, and gives the rest their headings and points."""

    def preprocess(self, nb: NotebookNode, resources: Resources) -> tuple[NotebookNode, Resources]:
        name = f"{resources['nbgrader']['notebook']}.ipynb"
        catalog.follow(Path(self.config.CourseDirectory.root, SYLLABUS))  # formgrader lives long.
        for exercise_id in catalog.changes().dropped.intersection(marking.exercise_ids(nb)):
            marking.remove(nb, exercise_id, name)
        for exercise_id in marking.exercise_ids(nb):
            answer = marking.mark(nb, catalog.exercise(exercise_id), name)
            if "BEGIN SOLUTION" not in answer.source:
                raise InputError(f"{name}: the answer to `{exercise_id}` has no solution markers.")
        known = {f"{e}{end}" for e in marking.exercise_ids(nb) for end in ("", cells.ANSWER_SUFFIX)}
        for cell in nb.cells:
            role = cell.metadata.get("nbgrader", {})
            is_graded = role.get("grade") or role.get("solution")
            if cell.cell_type == "code" and is_graded and cells.grade_id(cell) not in known:
                raise InputError(
                    f"{name}: the code cell `{cells.grade_id(cell)}` belongs to no exercise. Code "
                    "is graded only through exercises; a written answer is a text cell."
                )
        return nb, resources


class SaveCellsKeepingGrades(SaveCells):
    """nbgrader refuses to add or remove a cell once it has graded a submission. This allows it."""

    def _create_notebook(self, nb: NotebookNode) -> None:
        try:
            notebook = self.gradebook.find_notebook(self.notebook_id, self.assignment_id)
        except MissingEntry:
            notebook = None
        if notebook and notebook.submissions:
            self._remove_cells(notebook)
            self._add_cells(notebook)
        super()._create_notebook(nb)

    def _remove_cells(self, notebook: Notebook) -> None:
        gone = [cell for cell in _graded_cells(notebook) if cell.name not in self.new_source_cells]
        _protect_manual_work(gone)
        rows = [row for cell in gone for row in (*cell.grades, *cell.comments, cell)]
        rows += [cell for cell in notebook.source_cells if cell.name not in self.new_source_cells]
        for row in rows:
            self.gradebook.db.delete(row)
        self.gradebook.db.commit()

    def _add_cells(self, notebook: Notebook) -> None:
        book, where = self.gradebook, (self.notebook_id, self.assignment_id)
        for create, wanted, rows in (
            (book.update_or_create_grade_cell, self.new_grade_cells, [Grade]),
            (book.update_or_create_solution_cell, self.new_solution_cells, [Comment]),
            (book.update_or_create_task_cell, self.new_task_cells, [Grade, Comment]),
            (book.update_or_create_source_cell, self.new_source_cells, []),
        ):
            for name, fields in wanted.items():
                cell = create(name, *where, **fields)
                if rows and not (cell.grades or cell.comments):
                    book.db.add_all(
                        row(cell_id=cell.id, notebook_id=submitted.id)
                        for submitted in notebook.submissions
                        for row in rows
                    )
                    book.db.commit()


def match_labs(book: Gradebook, assignment: str, source: Path) -> None:
    """Nor will nbgrader add or remove a notebook once there are submissions, so this goes first."""
    graded = next((a for a in book.assignments if a.name == assignment and a.submissions), None)
    if graded is None:
        return
    paths = {path.stem: path for path in source.glob("[!.]*.ipynb")}
    for notebook in list(graded.notebooks):
        if paths.pop(notebook.name, None) is None:
            _protect_manual_work(_graded_cells(notebook))
            book.remove_notebook(notebook.name, assignment)
    for name, path in paths.items():
        try:
            kernel = nbformat.read(path, as_version=4).metadata.get("kernelspec", {})
        except ValueError as error:
            raise InputError(f"{path} is not a notebook ({error}).") from None
        notebook = book.add_notebook(name, assignment, kernelspec=json.dumps(kernel))
        book.db.add_all(
            SubmittedNotebook(notebook_id=notebook.id, assignment_id=submission.id)
            for submission in graded.submissions
        )
        book.db.commit()


def _graded_cells(notebook: Notebook) -> list[Any]:
    return [*notebook.grade_cells, *notebook.solution_cells, *notebook.task_cells]


def _protect_manual_work(gone: Iterable[Any]) -> None:
    for cell in gone:
        by_hand = [g for g in cell.grades if g.manual_score is not None or g.extra_credit]
        by_hand += [comment for comment in cell.comments if comment.manual_comment]
        if by_hand:
            raise InputError(
                f"`{cell.name}` can't be dropped: it has a manual grade or comment for "
                f"{by_hand[0].student.id}. Clear that in formgrader first."
            )
