"""`cutecamp cohort`: the instructor's commands. Each imports nbgrader only when it runs."""

import contextlib
import dataclasses
import io
import subprocess
import sys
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
) -> None:
    """Make a course folder. Run it again to add or rename students: nothing is overwritten."""
    from cutecamp.cohort import roster as rosters
    from cutecamp.cohort.course import Course
    from cutecamp.cohort.generating import generate
    from cutecamp.cohort.sources import note_copies
    from cutecamp.worker import sandbox

    students = rosters.read(roster)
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
    if unknown := [day for day in days or () if day not in course.assignments]:
        raise InputError(f"There is no `{unknown[0]}`. There are: {', '.join(course.assignments)}.")
    options = Options(days or (), students or (), force, course.settings.sandbox and not no_sandbox)
    with course.writing(), course.gradebook() as book, contextlib.ExitStack() as stack:
        executor: executors.Executor | None = None
        if not feedback_only:
            executor = executors.Cluster(scheduler) if scheduler else executors.Local(workers)
            stack.callback(executor.close)
        code = GradingRun(course, book, executor, options).grade()
    raise typer.Exit(code)


@app.command()
def export(folder: Folder) -> None:
    """Print the grades as CSV, in UTF-8. Warns if anything is not graded as it is now."""
    from cutecamp.cohort import export, freshness
    from cutecamp.cohort.course import Course

    course = Course(folder)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    with course.gradebook() as book:
        for warning in freshness.refresh(course, book):
            print(f"Warning: {warning}", file=sys.stderr)
        export.write(book, course.released, sys.stdout)
