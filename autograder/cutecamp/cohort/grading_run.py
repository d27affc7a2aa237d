"""`cutecamp cohort grade`: find what needs grading, hand it out, and publish what comes back."""

import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from nbgrader.api import Gradebook
from sqlalchemy import text

from cutecamp.cohort import generating
from cutecamp.cohort.course import LOCKED, SYLLABUS, Course
from cutecamp.cohort.handins import labs
from cutecamp.cohort.handins.handin import Handin, Notice
from cutecamp.cohort.handins.survey import Place, Survey
from cutecamp.cohort.pages import report
from cutecamp.cohort.publishing import Publisher, write_if_changed
from cutecamp.cohort.verdicts import Verdicts
from cutecamp.cohort.workers import executors
from cutecamp.cohort.workers.jobs import Job
from cutecamp.core import grading
from cutecamp.core.results import Result
from cutecamp.errors import InputError
from cutecamp.gpu.machine import Needs
from cutecamp.notebook import nbgrader_glue
from cutecamp.worker import sandbox

REPORT = "report.html"
_INDEXES = {"grade": "notebook_id", "comment": "notebook_id", "submitted_notebook": "assignment_id"}
"""nbgrader has none of these, so that each look-up would take longer as the class grew."""


@dataclass(frozen=True)
class Options:
    days: Collection[str] = ()
    students: Collection[str] = ()
    """Empty means all, as for `days`."""
    force: bool = False
    sandboxed: bool = True


class GradingRun:
    def __init__(
        self, course: Course, book: Gradebook, executor: executors.Executor | None, options: Options
    ) -> None:
        """With no `executor` it runs nothing, and renews only what has been graded before."""
        self._course, self._book, self._executor, self._options = course, book, executor, options
        abilities = executor.abilities() if executor else []
        problem = max((each.sandbox_problem or "" for each in abilities), default="")
        if problem and options.sandboxed:
            raise sandbox.refusal(problem)
        self._hidden = nbgrader_glue.private_places(course.config) if options.sandboxed else None
        self._can_run: set[Needs] = {needs for each in abilities for needs in each.can_run}
        self._labs: dict[str, Sequence[labs.Lab]] = {}
        self._publisher = Publisher(course, book)
        self._survey = Survey(course, book, self._current)
        self._running: dict[Place, Handin] = {}
        self._problems: list[str] = []
        self._failed = False

    def grade(self) -> int:
        """Returns the exit code: 1 if the grader itself failed on anything."""
        waiting = self._publish_known()
        seconds = self._run(self._executor, waiting) if self._executor else 0.0
        page = report.html(self._course, self._book, self._problems)
        write_if_changed(self._course.root / REPORT, page.encode(errors="replace"))
        print(f"The workers took {seconds / 60:.1f} minutes. See {self._course.root / REPORT}.")
        return int(self._failed)

    def _current(self, assignment: str) -> Sequence[labs.Lab]:
        if assignment not in self._labs:
            self._book.db.rollback()  # Generating writes through a connection of its own.
            generating.generate(self._course, assignment)
            self._labs[assignment] = labs.released(self._course, assignment)
        return self._labs[assignment]

    def _publish_known(self) -> dict[str, list[str]]:
        """So that no changed answer keeps its old score. Returns each student's days to grade."""
        survey, chosen = self._survey, self._options.students
        students = [name for name in survey.folders if not chosen or name in chosen]
        if unknown := sorted(set(chosen) - set(students)):
            raise InputError(f"There is nothing to grade in submitted/{unknown[0]}.")
        filed = {path.name for name in students for path in survey.folders[name]}
        for day in sorted(filed.intersection(self._course.assignments)):
            self._current(day)  # A fault in a lab stops the run now, and is nobody's hand-in's.
        for table, column in _INDEXES.items():
            index = f"cutecamp_{table} ON {table} ({column})"
            if self._book.engine.name in ("sqlite", "postgresql"):
                self._book.db.execute(text(f"CREATE INDEX IF NOT EXISTS {index}"))
        self._book.db.commit()
        for problem in survey.problems:
            self._flag(problem)
        waiting: dict[str, list[str]] = {}
        found: set[Place] = set()
        for student in students:
            for handin in self._read(student):
                found.add((student, handin.assignment))
                with self._alone(f"{student}/{handin.assignment}"):
                    if self._prepare(handin):
                        waiting.setdefault(student, []).append(handin.assignment)
        if not (chosen or self._options.days):
            for student, day in sorted(survey.in_gradebook - found):
                if not self._course.path("submitted", day, student).is_dir():
                    self._flag(f"{student}/{day} is gone; its last grades stand.")
        count = sum(map(len, waiting.values()))
        print(f"{len(found)} submissions: {count} to grade, the rest need nothing.", flush=True)
        return waiting

    def _prepare(self, handin: Handin) -> bool:
        """Publish what is known already, and say whether there is more to measure."""
        place, verdicts = (handin.student, handin.assignment), self._verdicts(handin)
        if self._options.force:
            verdicts.forget(self._can_run)
        results = verdicts.results()
        is_new = place not in self._survey.in_gradebook or verdicts.unseen(results)
        if is_new and not self._executor:
            self._flag(f"{'/'.join(place)} has not been graded as it is now, and gets no feedback.")
            return False
        if verdicts.was_damaged:
            self._flag(f"{'/'.join(place)}: its stored verdicts were damaged, and are made again.")
        if handin.student not in self._survey.roster:
            self._flag(f"{handin.student} was not on the roster, and has been added.")
            self._survey.roster.add(handin.student)
        verdicts.add({})
        record = self._publisher.publish(handin, self._current(handin.assignment), results)
        for notice in record.notices:
            _warn(f"{'/'.join(place)}: {notice.text}")
        return bool(self._pending(verdicts, results))

    def _run(self, executor: executors.Executor, waiting: dict[str, list[str]]) -> float:
        seconds, count = 0.0, sum(map(len, waiting.values()))
        for number, (job, future) in enumerate(
            executors.completed(executor, self._jobs(waiting)), 1
        ):
            handin = self._running.pop((job.student, job.assignment))
            with self._alone(where := f"{job.student}/{job.assignment}"):
                verdicts = self._verdicts(handin)
                if error := future.exception():
                    errors = [ascii(error)]
                else:
                    outcome = future.result()
                    verdicts.add(outcome.entries)
                    errors, seconds = outcome.errors, seconds + outcome.seconds
                faults = [Notice("grader", f"the grader failed on {cause}") for cause in errors]
                for fault in faults:
                    self._failed = True
                    _warn(f"{where}: {fault.text}")
                results = verdicts.results()
                self._publisher.publish(handin, self._current(job.assignment), results, faults)
                where = f"[{number}/{count}] {job.student} {job.assignment}"
                print(f"{where}: {_points(results)}", flush=True)
        return seconds

    def _jobs(self, waiting: dict[str, list[str]]) -> Iterator[Job]:
        """Each hand-in is read again when its turn comes, so that few are in memory."""
        for student, days in waiting.items():
            for handin in self._read(student):
                job = None
                with self._alone(f"{student}/{handin.assignment}"):
                    job = self._job(handin) if handin.assignment in days else None
                if job:
                    self._running[student, handin.assignment] = handin
                    yield job

    def _job(self, handin: Handin) -> Job:
        verdicts = self._verdicts(handin)
        pending = self._pending(verdicts, verdicts.results())
        names = [result.exercise.id for result in pending]
        answers = {name: (handin.answers[name], verdicts.saved(name)) for name in names}
        checks = [check for result in pending for check in result.exercise.checks]
        needs = {hardware for check in checks for hardware in (check.needs, check.best_on)}
        if any(check.kind == "speed" for check in checks):
            needs.add("sm90")  # The course's own pass marks are for those cards.
        where = handin.student, handin.assignment
        syllabus = self._course.root / SYLLABUS
        return Job(*where, answers, syllabus, self._hidden, frozenset(needs & self._can_run))

    def _pending(self, verdicts: Verdicts, results: Sequence[Result]) -> list[Result]:
        unseen, can_run = verdicts.unseen(results), self._can_run.__contains__
        return [
            result
            for result in results
            if result.exercise.id in unseen
            or any(grading.is_pending(verdict, can_run) for verdict in result.verdicts)
        ]

    def _read(self, student: str) -> list[Handin]:
        with self._alone(student):
            return self._survey.handins(student, self._options.days)
        return []

    def _verdicts(self, handin: Handin) -> Verdicts:
        return Verdicts(self._course, handin.student, handin.assignment, handin.answers)

    @contextmanager
    def _alone(self, whose: str) -> Iterator[None]:
        """Whatever goes wrong with one learner's work, the others' is still graded."""
        try:
            yield
        except Exception as error:
            if LOCKED in str(error):
                raise
            self._book.db.rollback()
            self._failed = True
            cause = error if isinstance(error, InputError) else ascii(error)
            self._flag(f"{whose}: the grader failed, and its grades are not up to date. {cause}")

    def _flag(self, problem: str) -> None:
        self._problems.append(_warn(problem))


def _warn(problem: str) -> str:
    problem = problem.encode(errors="replace").decode()
    print(f"Warning: {problem}", file=sys.stderr)
    return problem


def _points(results: Sequence[Result]) -> str:
    score, most = sum(r.score for r in results), sum(r.exercise.points for r in results)
    unmeasured = sum(result.unmeasured_points for result in results)
    return f"{score} of {most}" + (f", {unmeasured} not measured" if unmeasured else "")
