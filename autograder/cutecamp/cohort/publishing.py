"""Making the gradebook, the autograded notebooks and the feedback agree with the verdicts.

It writes what nbgrader's own autograder would, without a kernel, and only where something differs.
It never touches a manual grade or a manual comment.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from nbformat import NotebookNode
from nbgrader.api import Grade, Gradebook, SubmittedNotebook

from cutecamp.cohort import records, review
from cutecamp.cohort.course import Course
from cutecamp.cohort.handins.folders import SECRET, TIMESTAMP
from cutecamp.cohort.handins.handin import Handin, Notice
from cutecamp.cohort.handins.labs import Lab
from cutecamp.cohort.lateness import Penalties, seconds_late
from cutecamp.cohort.pages import feedback, marks
from cutecamp.cohort.records import Record
from cutecamp.core.results import Result
from cutecamp.notebook import card, cells
from cutecamp.notebook.nbgrader_glue import UNMEASURED
from cutecamp.notebook.rebuilding import rebuild
from cutecamp.storage import files


class Publisher:
    def __init__(self, course: Course, book: Gradebook) -> None:
        self._course, self._book, self._penalties = course, book, Penalties(course)

    def publish(
        self,
        handin: Handin,
        labs: Sequence[Lab],
        results: Sequence[Result],
        faults: Sequence[Notice] = (),
    ) -> Record:
        place = handin.student, handin.assignment
        record = records.load(self._course, *place) or Record(*place)
        record.update(handin)
        record.notices += faults
        by_id, masters = {r.exercise.id: r for r in results}, {lab.name: lab for lab in labs}
        self._book.update_or_create_student(handin.student)
        submission = self._book.update_or_create_submission(
            handin.assignment, handin.student, timestamp=handin.timestamp
        )
        shown: dict[str, str] = {}
        for entry in submission.notebooks:
            shown |= self._record(entry, handin, by_id, record)
        record.shown = shown
        self._penalties.apply(submission, handin.times)
        entries = sorted(submission.notebooks, key=lambda entry: entry.name)
        record.penalty = sum(entry.late_submission_penalty or 0 for entry in entries)
        record.seconds_late = max(
            seconds_late(submission, t) for t in (None, *record.times.values())
        )
        record.marks, autograded = [], {}
        for entry in entries:
            lab = masters[entry.name]
            record.marks += marks.of_lab(entry, lab, handin, by_id)
            notebook = rebuild(lab.master, handin.answers, handin.replies.get(lab.name, {}))
            _show_results(notebook, by_id)
            autograded[f"{lab.name}.ipynb"] = json.dumps(notebook, indent=1)
        pages = feedback.pages(submission, handin, record, by_id)
        self._book.db.commit()
        self._book.db.expunge_all()
        records.save(self._course, record)
        # `nbgrader release_feedback` stops at a folder that lacks either stamp.
        stamps = {TIMESTAMP: "", SECRET: record.secret} | handin.stamps
        self._write("autograded", handin, autograded | handin.stamps, ("*.ipynb", *stamps))
        self._write("feedback", handin, pages | stamps, ("*.html",))
        return record

    def _record(
        self, entry: SubmittedNotebook, handin: Handin, results: dict[str, Result], record: Record
    ) -> dict[str, str]:
        """Returns the lab's part of `Record.shown`."""
        lab, now = entry.name, review.digests(handin, entry.name)
        if record.shown or all(grade.manual_score is None for grade in entry.grades):
            before = {name.removeprefix(f"{lab}/"): seen for name, seen in record.shown.items()}
        else:
            folder = self._course.path("autograded", handin.assignment, handin.student)
            before = review.digests_in(folder / f"{lab}.ipynb", handin)
        for grade in entry.grades:
            grade.auto_score, wants_review = automatic(grade, results, handin.replies.get(lab, {}))
            if grade.manual_score is None:
                grade.needs_manual_grade = wants_review
                record.marked.pop(f"{lab}/{grade.name}", None)
            else:
                record.notices += review.check(grade, lab, record, before, now)
        for comment in entry.comments:
            result = results.get(comment.name.removesuffix(cells.ANSWER_SUFFIX))
            points = result.unmeasured_points if result else 0
            comment.auto_comment = UNMEASURED.format(points) if points else None
        return {f"{lab}/{grade.name}": now.get(grade.name, "") for grade in entry.grades}

    def _write(
        self, step: str, handin: Handin, contents: dict[str, str], ours: Sequence[str]
    ) -> None:
        """Other files that match a pattern in `ours` are left from earlier work, and go."""
        folder = self._course.path(step, handin.assignment, handin.student)
        for name, text in contents.items():
            write_if_changed(folder / name, text.encode(errors="replace"))
        for path in [path for pattern in ours for path in folder.glob(pattern)]:
            if path.name not in contents:
                path.unlink()


def automatic(
    grade: Grade, results: Mapping[str, Result], written: Collection[str]
) -> tuple[float | None, bool]:
    """Its automatic score, and whether a person should look at it."""
    if result := results.get(grade.name):
        return float(result.score), result.unmeasured_points > 0
    wants_review = grade.name in written or grade.cell.type == "TaskCell"
    return None if wants_review else 0.0, wants_review


def write_if_changed(path: Path, data: bytes) -> None:
    if not path.is_file() or path.read_bytes() != data:
        files.write_atomically(path, data)


def _show_results(notebook: NotebookNode, results: dict[str, Result]) -> None:
    for cell in notebook.cells:
        if result := results.get(cells.grade_id(cell)):
            shown = {"data": card.bundle(result), "metadata": card.metadata(result)}
            cell.outputs = [{"output_type": "display_data", **shown}]
