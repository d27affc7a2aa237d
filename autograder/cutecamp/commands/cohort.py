"""`cutecamp cohort`: the instructor's commands. Each imports nbgrader only when it runs."""

import contextlib
import dataclasses
import io
import subprocess
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from cutecamp.errors import InputError

app = typer.Typer(help="For instructors: run a class in an nbgrader folder.", no_args_is_help=True)
Folder = Annotated[Path, Argument(metavar="DIR", help="The course folder.")]


@app.command()
def init(
    folder: Folder,
    roster: Annotated[Path, Option(metavar="CSV", help="With a column `id`; names are optional.")],
    encoding: Annotated[
        str | None, Option(metavar="NAME", help="The roster's, such as cp1252, if not Unicode.")
    ] = None,
) -> None:
    """Make a course folder. Run it again to add or rename students: nothing is overwritten."""
    from cutecamp.cohort import roster as rosters
    from cutecamp.cohort.course import Course
    from cutecamp.cohort.generating import generate
    from cutecamp.cohort.sources import note_copies
    from cutecamp.worker import sandbox

    table = rosters.read(roster, encoding)
    students = table.students
    if problem := sandbox.problem():
        print(f"Warning: {problem}. `cohort grade` will need {sandbox.FLAG}.", file=sys.stderr)
    course = Course.create(folder)
    with course.writing(), course.gradebook() as book:
        for student in students:
            fields = {k: v for k, v in dataclasses.asdict(student).items() if v and k != "id"}
            book.update_or_create_student(student.id, **fields)
        note_copies(course)
        for assignment in course.assignments:
            generate(course, assignment)
    count = f"{len(students)} students, such as `{students[0].id}`"
    print(f"{course.root}: {count}; {', '.join(course.assignments)}.")
    print(f"The ids are from the column `{table.id_column}`.")
    if table.ignored:
        print(f"These columns were ignored: {', '.join(table.ignored)}.")
    if table.others:
        print(f"These rows are staff or a test student: {', '.join(map(str, table.others))}.")
    print(f"Next: cutecamp cohort release {folder} {course.assignments[0]}")


@app.command()
def release(folder: Folder, assignment: Annotated[str, Argument(metavar="DAY")]) -> None:
    """Release a day, such as day0: to the learners' wheel, and to the exchange if there is one."""
    from cutecamp.cohort import handout
    from cutecamp.cohort.course import Course

    course = Course(folder)
    print(handout.release(course, assignment), flush=True)
    if not course.exchange.is_dir():
        print(f"There is no exchange at {course.exchange}, so nothing was put there.")
        return
    command = ["nbgrader", "release_assignment", assignment, "--force", "--quiet"]
    raise typer.Exit(subprocess.run([sys.executable, "-m", *command], cwd=course.root).returncode)


@app.command()
def grade(
    folder: Folder,
    workers: Annotated[
        int | None, Option(min=1, help="Local processes. One for each GPU, or else each core.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Grade on this dask cluster instead.")
    ] = None,
    no_sandbox: Annotated[
        bool, Option("--no-sandbox", help="Run learners' code with your own rights.")
    ] = False,
    force: Annotated[bool, Option("--force", help="Grade unchanged answers again too.")] = False,
    days: Annotated[list[str] | None, Option("--day", metavar="DAY", help="Only this day.")] = None,
    students: Annotated[
        list[str] | None, Option("--student", metavar="ID", help="Only this learner.")
    ] = None,
    feedback_only: Annotated[
        bool, Option("--feedback-only", help="Run no answer: renew penalties and feedback.")
    ] = False,
) -> None:
    """Grade what is new or not yet measured in submitted/, and write feedback and a report."""
    from cutecamp.cohort.course import Course
    from cutecamp.cohort.grading_run import GradingRun, Options
    from cutecamp.cohort.workers import executors

    if workers and scheduler:
        raise InputError("Give --workers or --scheduler, not both: a cluster has its own workers.")
    course = Course(folder)
    for day in days or ():
        course.require(day)
    options = Options(days or (), students or (), force, course.settings.sandbox and not no_sandbox)
    with course.writing(), course.gradebook() as book, contextlib.ExitStack() as stack:
        executor: executors.Executor | None = None
        if not feedback_only:
            executor = executors.Cluster(scheduler) if scheduler else executors.Local(workers)
            stack.callback(executor.close)
        code = GradingRun(course, book, executor, options).grade()
    raise typer.Exit(code)


@app.command("import")
def import_download(
    folder: Folder,
    assignment: Annotated[str, Argument(metavar="DAY")],
    archive: Annotated[Path, Argument(metavar="ZIP", help="Canvas's or Moodle's bulk download.")],
) -> None:
    """Unpack a download of all submissions into submitted/. Exits with 1 if a file is left out."""
    from cutecamp.cohort import importing
    from cutecamp.cohort.course import Course
    from cutecamp.cohort.roster import Student

    course = Course(folder)
    course.require(assignment)
    with course.writing(), course.gradebook() as book:
        students = [
            Student(s.id, s.first_name, s.last_name, s.email, s.lms_user_id) for s in book.students
        ]
        outcome = importing.unpack(course, assignment, archive, students)
    print(f"{assignment}: {len(outcome.added)} imported, {len(outcome.unchanged)} there already.")
    print("A download has no times: a late penalty needs a timestamp.txt in the learner's folder.")
    if outcome.late:
        print(f"Canvas marks these as late: {', '.join(outcome.late)}.")
    for problem in outcome.left:
        print(f"Warning: not imported: {problem}.", file=sys.stderr)
    if outcome.left:
        print(f"Mend the roster and run this again, or put those in submitted/ID/{assignment}/.")
    raise typer.Exit(int(bool(outcome.left)))


class Format(StrEnum):
    CSV = "csv"
    CANVAS = "canvas"
    MOODLE = "moodle"


@app.command()
def export(
    folder: Folder,
    layout: Annotated[Format, Option("--format", help="Ours, or a gradebook's.")] = Format.CSV,
) -> None:
    """Print the grades as CSV, in UTF-8. Warns if anything is not graded as it is now."""
    from cutecamp.cohort import export, freshness
    from cutecamp.cohort.course import Course

    course = Course(folder)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    with course.gradebook() as book:
        warnings = freshness.refresh(course, book)
        if layout == Format.CSV:
            export.write(book, course.released, sys.stdout)
        else:
            warnings += export.write_for(layout, book, course.released, sys.stdout)
    for warning in warnings:
        print(f"Warning: {warning}", file=sys.stderr)
