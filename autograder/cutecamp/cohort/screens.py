"""Makes nbgrader's commands and formgrader's buttons do what `cutecamp cohort` does.

Releasing and exporting go through nbgrader's plugins. It has none for generating, autograding,
feedback or reading a time, so those are replaced in place, for the one version that is pinned.
"""

import datetime
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

from nbgrader import utils
from nbgrader.api import Gradebook
from nbgrader.apps import NbGraderAPI, dbapp, zipcollectapp
from nbgrader.converters import Autograde, GenerateAssignment, GenerateFeedback, NbGraderException
from nbgrader.converters.base import BaseConverter
from nbgrader.coursedir import CourseDirectory
from nbgrader.exchange import ExchangeError, default
from nbgrader.plugins import CsvExportPlugin
from traitlets.config import Config

from cutecamp.cohort import freshness, generating, handout, records
from cutecamp.cohort.course import Course, is_course
from cutecamp.cohort.handins import times
from cutecamp.cohort.handins.folders import SECRET, TIMESTAMP
from cutecamp.errors import InputError
from cutecamp.notebook.nbgrader_glue import Cutecamp
from cutecamp.worker import sandbox


def configure(config: Config) -> None:
    config.ExchangeFactory.release_assignment = ReleaseWithHandout
    config.ExchangeFactory.release_feedback = ReleaseFreshFeedback
    config.ExportApp.plugin_class = FreshExport
    _replace_in_place()


class ReleaseWithHandout(default.ExchangeReleaseAssignment):
    def start(self) -> None:
        with _told(self, ExchangeError):
            course = _course(self)
            self.log.info("%s", handout.release(course, self.coursedir.assignment_id))
        super().start()


class ReleaseFreshFeedback(default.ExchangeReleaseFeedback):
    def copy_files(self) -> None:
        with _told(self, ExchangeError):
            course = _course(self)
            with suppress(_Incomplete):  # One learner's trouble keeps back nobody else's feedback.
                _grade(self, course, "--feedback-only")
        day, excluded = self.coursedir.assignment_id, self.coursedir.student_id_exclude.split(",")
        for student in _students(self, course):
            folder = course.path("feedback", day, student)
            if not all((folder / stamp).is_file() for stamp in (TIMESTAMP, SECRET)):
                excluded.append(student)
            elif record := records.load(course, student, day):
                for secret, stem, lab in record.other_pages:
                    name = utils.notebook_hash(secret=secret, notebook_id=stem)
                    with suppress(FileNotFoundError):  # The lab has been dropped since.
                        shutil.copy(folder / f"{lab}.html", Path(self.dest_path, f"{name}.html"))
        with utils.temp_attrs(self.coursedir, student_id_exclude=",".join(excluded)):
            super().copy_files()


class FreshExport(CsvExportPlugin):
    def export(self, gradebook: Gradebook) -> None:
        with _told(self, SystemExit):
            for warning in freshness.refresh(_course(self), gradebook):
                self.log.warning(warning)
        super().export(gradebook)


class _Incomplete(InputError):
    """The grader failed on some hand-in, and has done the rest."""


def _generate(converter: GenerateAssignment, course: Course) -> None:
    course.config.merge(converter.config)
    with course.writing():
        for day in _days(converter, course):
            generating.generate(course, day, converter.force)
            converter.log.info("Generated %s", course.path("release", day))


def _autograde(converter: Autograde, course: Course) -> None:
    flags = ["--force"] * converter.force
    flags += [] if Cutecamp(config=converter.config).sandbox else [sandbox.FLAG]
    _between_hooks(converter, course, *flags)


def _feedback(converter: GenerateFeedback, course: Course) -> None:
    _between_hooks(converter, course, "--feedback-only")


def _between_hooks(converter: BaseConverter, course: Course, *flags: str) -> None:
    converter.run_pre_convert_hook()
    _grade(converter, course, *flags)
    converter.run_post_convert_hook()


def _grade(app: Any, course: Course, *flags: str) -> None:
    """In a process of its own, since formgrader's is a web server."""
    if not (students := _students(app, course)):
        raise InputError(f"Nothing matches `{app.coursedir.student_id}` in submitted/.")
    command = [sys.executable, "-P", "-m", "cutecamp", "cohort", "grade", str(course.root), *flags]
    command += [f"--day={day}" for day in _days(app, course)]
    if app.coursedir.student_id not in ("", "*") or app.coursedir.student_id_exclude:
        command += [f"--student={student}" for student in students]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    ) as process:
        for line in process.stdout or ():
            say = app.log.warning if line.startswith("Warning: ") else app.log.info
            say("%s", line.removeprefix("Warning: ").rstrip())
    if process.returncode == 1:
        raise _Incomplete("Not every submission could be graded: the log above says why.")
    if process.returncode:
        raise InputError("Nothing more was done: the log above says why.")


def _course(app: Any) -> Course:
    return Course(Path(CourseDirectory(config=app.config).root))


def _days(app: Any, course: Course) -> list[str]:
    pattern = app.coursedir.assignment_id
    if days := [day for day in course.assignments if fnmatchcase(day, pattern)]:
        return days
    raise InputError(f"There is no `{pattern}`. There are: {', '.join(course.assignments)}.")


def _students(app: Any, course: Course) -> list[str]:
    pattern, excluded = app.coursedir.student_id or "*", app.coursedir.student_id_exclude.split(",")
    names = (name for name, _ in course.submitted())
    return [name for name in names if fnmatchcase(name, pattern) and name not in excluded]


@contextmanager
def _told(app: Any, error_type: type[BaseException]) -> Iterator[None]:
    """nbgrader shows its log, and ends quietly on an error of the type that it expects."""
    try:
        yield
    except InputError as error:
        app.log.error("%s", error)
        raise error_type(str(error)) from None


@cache
def _replace_in_place() -> None:
    _replace_start(GenerateAssignment, _generate)
    _replace_start(Autograde, _autograde)
    _replace_start(GenerateFeedback, _feedback)
    # nbgrader reads `+0100` as 100 seconds, and an abbreviation that it doesn't know as UTC.
    utils.parse_utc = zipcollectapp.parse_utc = times.parse
    for app in (dbapp.DbAssignmentAddApp, dbapp.DbAssignmentImportApp):
        app.start = _refusing_clearly(app.start)
    CourseDirectory.get_existing_timestamp = lambda _, folder: _stamp_in(folder)
    NbGraderAPI.get_submitted_timestamp = lambda api, day, student: _stamp_in(
        api.coursedir.format_path(api.coursedir.submitted_directory, student, day)
    )


def _replace_start(converter_class: Any, ours: Callable[[Any, Course], None]) -> None:
    """One server may also serve a course that is not a cohort's, which is left to nbgrader."""
    theirs = converter_class.start

    def start(converter: Any) -> None:
        if is_course(root := Path(converter.coursedir.root)):
            with _told(converter, NbGraderException):
                ours(converter, Course(root))
        else:
            theirs(converter)

    converter_class.start = start


def _refusing_clearly(theirs: Callable[[Any], None]) -> Callable[[Any], None]:
    def start(app: Any) -> None:
        try:
            theirs(app)
        except times.Unclear as error:
            app.fail("%s", error)

    return start


def _stamp_in(folder: str | os.PathLike[str]) -> datetime.datetime | None:
    """One that is unclear must not break the list of everyone's work. Grading reports it."""
    with suppress(OSError, ValueError):
        return times.parse(Path(folder, TIMESTAMP).read_text(encoding="utf-8-sig"))
    return None
