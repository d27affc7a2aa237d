"""`cutecamp cohort grade`: find what needs grading, hand it out, and publish what comes back."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from nbgrader.api import Grade, Gradebook

from cutecamp.cohort import executors, pages
from cutecamp.cohort.config import SYLLABUS
from cutecamp.cohort.course import Course
from cutecamp.cohort.handins import Handin
from cutecamp.cohort.jobs import Job
from cutecamp.cohort.publishing import Publisher, write_if_changed
from cutecamp.cohort.roster import SAFE_ID
from cutecamp.cohort.verdicts import Verdicts
from cutecamp.core.results import Result
from cutecamp.errors import InputError
from cutecamp.gpu.machine import Needs
from cutecamp.notebook import cells

REPORT = "report.html"
FLAG = "--no-sandbox"

Place = tuple[str, str]
"""A student and an assignment."""


class GradingRun:
    def __init__(
        self, course: Course, book: Gradebook, executor: executors.Executor, sandboxed: bool
    ) -> None:
        self._course, self._book, self._executor = course, book, executor
        abilities = executor.abilities()
        if sandboxed and (problem := max(each.sandbox_problem or "" for each in abilities)):
            raise InputError(
                f"Answers can't be sandboxed: {problem}.\nWith {FLAG} they run with your own "
                "rights, and could read the solutions or change the gradebook."
            )
        self._hidden: tuple[Path, ...] | None = None
        if sandboxed:
            self._hidden = (course.root, *filter(Path.is_dir, [course.exchange]))
        self._can_run: set[Needs] = {needs for each in abilities for needs in each.can_run}
        self._publishers: dict[str, Publisher] = {}
        self._report = pages.Report()
        self._failed = False

    def grade(self, force: bool) -> int:
        """Returns the exit code: 1 if the grader itself failed on anything."""
        places = self._find()
        for assignment in dict.fromkeys(assignment for _, assignment in places):
            self._course.generate(assignment)
            self._publishers[assignment] = Publisher(self._course, self._book, assignment)
        # Publishing first means that no changed answer keeps its old score while it waits.
        waiting = [place for place in places if self._survey(place, force)]
        print(f"{len(places)} submissions: {len(waiting)} to grade, the rest need nothing.")
        seconds = 0.0
        ended = executors.completed(self._executor, self._jobs(waiting))
        for number, (job, future) in enumerate(ended, 1):
            handin, verdicts = self._open((job.student, job.assignment))
            try:
                outcome = future.result()
                verdicts.add(outcome.entries)
                errors, seconds = outcome.errors, seconds + outcome.seconds
            except Exception as error:
                errors = [repr(error)]
            for cause in errors:
                self._failed = True
                self._flag(f"{job.student}/{job.assignment}: the grader failed on {cause}")
            results = verdicts.results()
            self._publishers[job.assignment].publish(handin, results)
            self._report.add(job.student, results)
            where = f"[{number}/{len(waiting)}] {job.student} {job.assignment}"
            print(f"{where}: {_points(results)}", flush=True)
        for grade in self._book.db.query(Grade).filter(
            Grade.manual_score.is_not(None), Grade.needs_manual_grade
        ):
            where = f"{grade.student.id}/{grade.assignment.name}: `{grade.name}`"
            self._flag(f"{where} has changed since you graded it. Your grade stands; look again.")
        write_if_changed(self._course.root / REPORT, self._report.html().encode())
        print(f"The workers took {seconds / 60:.1f} minutes. See {self._course.root / REPORT}.")
        return int(self._failed)

    def _find(self) -> list[Place]:
        submitted = self._course.root / self._course.folders.submitted_directory
        roster, known = {student.id for student in self._book.students}, self._course.assignments
        alike = {name.casefold().lstrip("0"): name for name in roster}
        places = []
        for path in sorted(filter(Path.is_file, submitted.glob("[!.]*"))):
            self._flag(f"{path.name} is not in a folder STUDENT/dayN; not graded.")
        for path in sorted(submitted.glob("[!.]*/[!.]*")):
            student, assignment = place = path.parent.name, path.name
            if not (path.is_dir() and assignment in known and SAFE_ID.fullmatch(student)):
                self._flag(f"{student}/{assignment} is not a folder STUDENT/dayN; not graded.")
                continue
            if student not in roster and (meant := alike.get(student.casefold().lstrip("0"))):
                self._flag(f"{student}/{assignment} is not graded. If it is {meant}'s, rename it.")
                continue
            if student not in roster:
                self._flag(f"{student} was not on the roster, and has been added.")
                roster.add(student)
            places.append(place)
        for assignment in self._book.assignments:
            for student in sorted(entry.student_id for entry in assignment.submissions):
                if not (submitted / student / assignment.name).is_dir():
                    self._flag(f"{student}/{assignment.name} is gone; its last grades stand.")
        return places

    def _open(self, place: Place) -> tuple[Handin, Verdicts]:
        handin = Handin.read(self._course.folders, *place)
        exercises = self._publishers[handin.assignment].exercises
        answers = {e.id: cells.answer(handin.notebooks, e.id) for e in exercises}
        path = self._course.state / "verdicts" / handin.student / f"{handin.assignment}.json"
        return handin, Verdicts(path, answers)

    def _survey(self, place: Place, force: bool) -> bool:
        """Publish what is known already, and say whether there is more to measure."""
        handin, verdicts = self._open(place)
        if force:
            verdicts.forget(self._can_run)
        for problem in handin.problems:
            self._flag(f"{'/'.join(place)}: {problem}")
        results = verdicts.results()
        self._publishers[place[1]].publish(handin, results)
        if any(self._is_pending(result, verdicts) for result in results):
            return True
        self._report.add(place[0], results)
        return False

    def _is_pending(self, result: Result, verdicts: Verdicts) -> bool:
        open_checks = [v.check for v in result.verdicts if v.status == "not_measured"]
        unseen = not verdicts.saved(result.exercise.id)
        return any(unseen or check.needs in self._can_run for check in open_checks)

    def _jobs(self, places: Sequence[Place]) -> Iterator[Job]:
        for place in places:
            _, verdicts = self._open(place)
            names = [r.exercise.id for r in verdicts.results() if self._is_pending(r, verdicts)]
            answers = {name: (verdicts.answers[name], verdicts.saved(name)) for name in names}
            yield Job(*place, answers, self._course.root / SYLLABUS, self._hidden)

    def _flag(self, problem: str) -> None:
        problem = problem.encode(errors="replace").decode()
        self._report.problems.append(problem)
        print(f"Warning: {problem}", file=sys.stderr)


def _points(results: Sequence[Result]) -> str:
    score, most = sum(r.score for r in results), sum(r.exercise.points for r in results)
    unmeasured = sum(result.unmeasured_points for result in results)
    return f"{score} of {most}" + (f", {unmeasured} not measured" if unmeasured else "")
