"""Making a day's released labs from `source/` and the syllabus, also after grading has begun."""

import hashlib
import json
import logging
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode
from nbgrader.api import Comment, Grade, Gradebook, MissingEntry, Notebook, SubmittedNotebook
from nbgrader.converters import GenerateAssignment, NbGraderException
from nbgrader.coursedir import CourseDirectory
from nbgrader.preprocessors import ClearSolutions, NbGraderPreprocessor, SaveCells

from cutecamp.cohort.course import LOCKED, SYLLABUS, Course
from cutecamp.core import catalog, syllabus
from cutecamp.errors import InputError
from cutecamp.notebook import cells, marking, replies
from cutecamp.notebook.nbgrader_glue import Resources


def generate(course: Course, assignment: str, force: bool = False) -> None:
    """Unless the released labs are up to date. If it fails, they stay as they were."""
    source, release = (course.path(step, assignment) for step in ("source", "release"))
    digest = _digest(course, source)
    if not force and release.is_dir() and course.remembered(assignment).get("generated") == digest:
        return
    wording = {*course.earlier_wording(assignment), *_questions_wording(release)}
    course.remember(assignment, generated=None, wording=sorted(wording))
    folders = CourseDirectory(config=course.config, assignment_id=assignment)
    folders.release_directory = f"{course.state.name}/generating"
    converter = _Generate(coursedir=folders, config=course.config, force=True)
    converter.log = logging.Logger("nbgrader", logging.ERROR)
    converter.log.addHandler(errors := _Errors())
    with course.gradebook() as book:
        _match_labs(book, assignment, source)
        try:
            converter.start()
        except NbGraderException as error:
            raise InputError(f"Can't generate {assignment}: {errors.cause or error}") from None
    shutil.rmtree(release, ignore_errors=True)
    release.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(folders.format_path(folders.release_directory, ".", assignment), release)
    course.remember(assignment, generated=digest)


def points(course: Course, assignment: str) -> dict[tuple[str, str], float]:
    """What `generate` would make each graded cell worth, by lab and id."""
    worth: dict[tuple[str, str], float] = {}
    for path in course.path("source", assignment).glob("[!.]*.ipynb"):
        notebook = nbformat.v4.to_notebook(cells.load(path))
        for name in marking.exercise_ids(notebook):
            if name in catalog.exercises():
                worth[path.stem, name] = catalog.exercise(name).points
        for cell in filter(replies.is_question, notebook.cells):
            if (role := cell.metadata.nbgrader).get("grade") or role.get("task"):
                worth[path.stem, cells.grade_id(cell)] = float(role.get("points", 0))
    return worth


def _digest(course: Course, source: Path) -> str:
    digest = hashlib.sha256(repr([(e.id, e.points) for e in catalog.exercises().values()]).encode())
    for path in sorted(filter(Path.is_file, source.glob("[!.]*"))):
        digest.update(bytes(path.relative_to(source)) + path.read_bytes())
    digest.update((course.root / SYLLABUS / syllabus.SETTINGS).read_bytes())
    digest.update(catalog.changes().own_digest.encode())
    return digest.hexdigest()


def _questions_wording(release: Path) -> set[str]:
    notebooks = (cells.load(path)["cells"] for path in release.glob("[!.]*.ipynb"))
    asking = (notebook for notebook in notebooks if any(map(replies.is_question, notebook)))
    return set[str]().union(*map(replies.lines_of, asking))


class _Generate(GenerateAssignment):
    start = GenerateAssignment.start  # nbgrader's own, which `screens` replaces with `generate`.


class _Errors(logging.Handler):
    """nbgrader logs the exception that stopped it, and then raises a vaguer one."""

    cause = ""

    def emit(self, record: logging.LogRecord) -> None:
        if LOCKED in record.getMessage():
            self.cause = LOCKED
        elif record.getMessage().startswith(("Traceback", "Cannot")):
            last = record.getMessage().strip().splitlines()[-1]
            self.cause = self.cause or last.removeprefix("cutecamp.errors.InputError: ")


class ApplySyllabus(NbGraderPreprocessor):
    """Leaves out the dropped exercises, and gives the rest their headings and points."""

    def preprocess(self, nb: NotebookNode, resources: Resources) -> tuple[NotebookNode, Resources]:
        name = f"{resources['nbgrader']['notebook']}.ipynb"
        for exercise_id in catalog.changes().dropped.intersection(marking.exercise_ids(nb)):
            marking.remove(nb, exercise_id, name)
        for exercise_id in marking.exercise_ids(nb):
            answer = marking.mark(nb, catalog.exercise(exercise_id), name)
            if ClearSolutions(parent=self).begin_solution_delimeter not in answer.source:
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


def _match_labs(book: Gradebook, assignment: str, source: Path) -> None:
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
