"""Making the gradebook, the autograded notebooks and the feedback agree with the verdicts.

It writes what `nbgrader autograde` would, without a kernel, and only where something differs. It
never touches a manual grade or a manual comment.
"""

import copy
import json
import logging
from collections.abc import Sequence
from pathlib import Path

import nbformat
from nbformat import NotebookNode
from nbgrader.api import Gradebook, SubmittedNotebook
from nbgrader.preprocessors import AssignLatePenalties

from cutecamp.cohort import pages
from cutecamp.cohort.course import Course
from cutecamp.cohort.handins import Handin
from cutecamp.core import catalog
from cutecamp.core.results import Result
from cutecamp.notebook import card, cells, marking
from cutecamp.notebook.nbgrader_glue import UNMEASURED
from cutecamp.notebook.rebuilding import rebuild
from cutecamp.storage import files


class Publisher:
    """For one assignment."""

    def __init__(self, course: Course, book: Gradebook, assignment: str) -> None:
        self._course, self._book = course, book
        released = sorted(course.path("release", assignment).glob("*.ipynb"))
        self._masters = {path.stem: nbformat.read(path, as_version=4) for path in released}
        ids = [name for nb in self._masters.values() for name in marking.exercise_ids(nb)]
        self.exercises = [catalog.exercise(name) for name in ids]
        self._lateness = AssignLatePenalties(config=course.config, log=logging.Logger("", 100))
        self._lateness.init_plugin()

    def publish(self, handin: Handin, results: Sequence[Result]) -> None:
        by_id = {result.exercise.id: result for result in results}
        self._book.update_or_create_student(handin.student)
        submission = self._book.update_or_create_submission(
            handin.assignment, handin.student, timestamp=handin.timestamp
        )
        autograded, feedback = dict(handin.stamps), dict(handin.stamps)
        for entry in submission.notebooks:
            master = self._masters[entry.name]
            notebook = rebuild(copy.deepcopy(master), entry.name, handin.notebooks)
            _show_results(notebook, by_id)
            written = _written_answers(notebook, master)
            path = self._course.path("autograded", handin.assignment, handin.student)
            _record(entry, by_id, written, _edited(path / f"{entry.name}.ipynb", notebook))
            self._penalize(entry, handin.student, submission.total_seconds_late)
            autograded[f"{entry.name}.ipynb"] = json.dumps(notebook, indent=1).encode()
            own = [by_id[name] for name in marking.exercise_ids(master)]
            feedback[f"{entry.name}.html"] = pages.feedback(entry, handin, own, written).encode()
        self._book.db.commit()
        self._book.db.expunge_all()
        for step, contents in (("autograded", autograded), ("feedback", feedback)):
            folder = self._course.path(step, handin.assignment, handin.student)
            for name, data in contents.items():
                write_if_changed(folder / name, data)
            for path in folder.glob("*.html" if step == "feedback" else "*.ipynb"):
                if path.name not in contents:  # Of a lab that has been dropped.
                    path.unlink()

    def _penalize(self, entry: SubmittedNotebook, student: str, seconds_late: float) -> None:
        penalty = None
        if seconds_late > 0:
            score = sum(map(pages.score_of, entry.grades))
            penalty = self._lateness.plugin_inst.late_submission_penalty(
                student, score, seconds_late
            )
            penalty = None if penalty is None else min(max(penalty, 0), score)
        entry.late_submission_penalty = penalty


def write_if_changed(path: Path, data: bytes) -> None:
    if not path.is_file() or path.read_bytes() != data:
        files.write_atomically(path, data)


def _show_results(notebook: NotebookNode, results: dict[str, Result]) -> None:
    for cell in notebook.cells:
        if result := results.get(cells.grade_id(cell)):
            shown = {"data": card.bundle(result), "metadata": card.metadata(result)}
            cell.outputs = [{"output_type": "display_data", **shown}]


def _written_answers(notebook: NotebookNode, master: NotebookNode) -> dict[str, str]:
    """Those that are not blank, by id."""
    blanks = {cells.grade_id(cell): cell.source for cell in master.cells}
    return {
        name: cell.source
        for cell in notebook.cells
        if cell.cell_type == "markdown"
        and (name := cells.grade_id(cell))
        and cell.source != blanks[name]
    }


def _edited(path: Path, notebook: NotebookNode) -> set[str]:
    """The ids of the answers that differ from those in the autograded notebook at `path`."""
    try:
        before = {
            cells.grade_id(c): cells.text_of(c) for c in json.loads(path.read_bytes())["cells"]
        }
    except (OSError, ValueError):
        return set()
    return {
        name.removesuffix(cells.ANSWER_SUFFIX)
        for cell in notebook.cells
        if before.get(name := cells.grade_id(cell), cell.source) != cell.source
    }


def _record(
    entry: SubmittedNotebook, results: dict[str, Result], written: dict[str, str], edited: set[str]
) -> None:
    for grade in entry.grades:
        score: float | None
        if result := results.get(grade.name):
            score, wants_review = float(result.score), result.unmeasured_points > 0
        else:
            wants_review = grade.name in written or grade.cell.type == "TaskCell"
            score = None if wants_review else 0.0
        changed = grade.auto_score != score or grade.name in edited
        by_hand = grade.manual_score is not None
        grade.auto_score = score
        if changed or not by_hand:  # A manual grade is looked at again only if its basis moved.
            grade.needs_manual_grade = wants_review or by_hand
    for comment in entry.comments:
        result = results.get(comment.name.removesuffix(cells.ANSWER_SUFFIX))
        points = result.unmeasured_points if result else 0
        comment.auto_comment = UNMEASURED.format(points) if points else None
