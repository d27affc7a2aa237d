"""What an export does first, so that it is never out of date in silence."""

from collections.abc import Iterator
from functools import cache, partial

from nbgrader.api import Gradebook, SubmittedAssignment

from cutecamp.cohort import generating, records, review
from cutecamp.cohort.course import Course
from cutecamp.cohort.handins import labs
from cutecamp.cohort.handins.handin import Handin
from cutecamp.cohort.handins.survey import Survey
from cutecamp.cohort.lateness import Penalties
from cutecamp.cohort.publishing import automatic
from cutecamp.cohort.verdicts import Verdicts
from cutecamp.errors import InputError

SHOWN = 10


def refresh(course: Course, book: Gradebook) -> list[str]:
    """Bring the late penalties up to date. Returns warnings about what only grading can."""
    penalties, warnings = Penalties(course), []
    for assignment in book.assignments:
        for submission in assignment.submissions:
            record = records.load(course, submission.student_id, assignment.name)
            penalties.apply(submission, record.times if record else {})
            warnings += _above_maximum(submission)
    book.db.commit()
    if stale := list(_stale(course, book)):
        more = f", and {len(stale) - SHOWN} more" if len(stale) > SHOWN else ""
        warnings.append(
            f"These grades are out of date: {'; '.join(stale[:SHOWN])}{more}. "
            "Run `cutecamp cohort grade`, and export again."
        )
    return warnings


def _above_maximum(submission: SubmittedAssignment) -> list[str]:
    return [
        f"{submission.student_id}/{submission.name}: the manual grade of `{grade.name}` is above "
        "its maximum."
        for entry in submission.notebooks
        for grade in entry.grades
        if grade.manual_score is not None and grade.manual_score > grade.cell.max_score
    ]


def _stale(course: Course, book: Gradebook) -> Iterator[str]:
    released, days = course.released, course.assignments
    for assignment in book.assignments:
        if assignment.name in days and (assignment.submissions or assignment.name in released):
            graded = ((n, c) for n in assignment.notebooks for c in (*n.grade_cells, *n.task_cells))
            worth = {(notebook.name, cell.name): cell.max_score for notebook, cell in graded}
            if worth != generating.points(course, assignment.name):
                yield f"the exercises or points of {assignment.name} have changed"
    survey = Survey(course, book, cache(partial(labs.released, course)))
    for student in survey.folders:
        try:
            for handin in survey.handins(student):
                if (student, handin.assignment) not in survey.in_gradebook:
                    yield f"{student}/{handin.assignment} is not graded"
                elif _differs(course, handin, book.find_submission(handin.assignment, student)):
                    yield f"{student}/{handin.assignment} is not graded as it is now"
        except (InputError, OSError) as error:
            yield f"{student}'s work can't be read ({error})"


def _differs(course: Course, handin: Handin, submission: SubmittedAssignment) -> bool:
    verdicts = Verdicts(course, handin.student, handin.assignment, handin.answers)
    results = {result.exercise.id: result for result in verdicts.results()}
    if verdicts.unseen(results.values()) or submission.timestamp != handin.timestamp:
        return True
    record = records.load(course, handin.student, handin.assignment)
    for entry in submission.notebooks:
        now = review.digests(handin, entry.name)
        for grade in entry.grades:
            shown = record.shown.get(f"{entry.name}/{grade.name}") if record else None
            score, _ = automatic(grade, results, handin.replies.get(entry.name, {}))
            if grade.auto_score != score or shown not in (None, now.get(grade.name, "")):
                return True
    return False
