"""The command line. Each command imports its work when it runs, so that `--help` is quick."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from cutecamp.commands import cohort
from cutecamp.core import catalog
from cutecamp.errors import InputError
from cutecamp.remote.route import Route
from cutecamp.storage.workspace import Workspace

app = typer.Typer(
    help="A hands-on course in GPU kernels. Begin with `cutecamp lab`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(cohort.app, name="cohort")
Folder = Annotated[
    Path | None,
    Argument(metavar="[DIR]", help="The workspace you are in, or else ~/cutecamp-workspace."),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON, and nothing else, on stdout.")]
On = Annotated[str | None, Option(metavar="HOST", help="Use this SSH host's GPU.")]
Via = Annotated[
    str | None,
    Option(metavar="COMMAND", help="Use the GPU behind a prefix, such as 'srun --gpus=1'."),
]


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def lab(
    context: typer.Context,
    folder: Folder = None,
    launch: Annotated[bool, Option(help="Open JupyterLab after copying.")] = True,
    solutions: Annotated[bool, Option("--solutions", help="Copy the solved labs too.")] = False,
    on: On = None,
    via: Via = None,
) -> None:
    """Make or renew a workspace of lessons and labs, never over your edits, and open JupyterLab.

    Other options, such as --port=8899 or --no-browser, go to JupyterLab.
    """
    from cutecamp.commands import lab

    extra = list(context.args)
    if folder and str(folder).startswith("-"):
        folder, extra = None, [str(folder), *extra]
    if extra and not launch:
        raise InputError(f"With --no-launch there is no JupyterLab to give `{extra[0]}` to.")
    workspace = Workspace(folder.expanduser().resolve()) if folder else Workspace.default()
    if route := Route.given(on, via):
        route.export()
    lab.fill(workspace, solutions)
    if not launch and (on or via):
        print(
            "--on and --via hold only while JupyterLab runs. `cutecamp connect` remembers a host."
        )
    if launch:
        lab.launch(workspace, extra)


@app.command()
def doctor(on: On = None, via: Via = None) -> None:
    """What this machine, or a GPU host, can run and grade, and how to mend what is missing."""
    from cutecamp.commands import doctor
    from cutecamp.remote.host import Host

    if on is None and via is None:
        raise typer.Exit(doctor.report())
    raise typer.Exit(doctor.report_host(Host(Path.cwd(), Route(on, via))))


@app.command()
def connect(
    host: Annotated[str | None, Argument(metavar="[HOST]", help="Whatever `ssh` takes.")] = None,
    via: Annotated[
        str | None,
        Option(metavar="COMMAND", help="Install behind this prefix, and remember nothing."),
    ] = None,
    forget: Annotated[bool, Option("--forget", help="Use no host from now on.")] = False,
) -> None:
    """Use an SSH host's GPU from now on, in the workspace you are in or ~/cutecamp-workspace.

    Installs this version there if need be. JupyterLab and your work stay on this machine.
    """
    from cutecamp.commands import connect

    if forget:
        return connect.forget(Workspace.default())
    if host is None and via is None:
        raise InputError("Name an SSH host, as in `cutecamp connect ann@gpu.example`.")
    raise typer.Exit(connect.run(Route(host, via), Workspace.default()))


@app.command("list")
def list_exercises(as_json: AsJson = False) -> None:
    """The exercises, their points and the hardware that each check needs."""
    exercises = catalog.exercises().values()
    if not as_json:
        for exercise in exercises:
            checks = ", ".join(f"{c.kind} {c.points} ({c.needs})" for c in exercise.checks)
            lab = exercise.lab.partition("-")[0]
            print(f"{lab:<5}{exercise.id:<26} {exercise.language:<8}{checks}")
        return
    listing = [
        {
            "id": exercise.id,
            "day": exercise.day,
            "lab": exercise.lab,
            "language": exercise.language,
            "checks": [
                {"kind": c.kind, "points": c.points, "needs": c.needs} for c in exercise.checks
            ],
        }
        for exercise in exercises
    ]
    print(json.dumps({"exercises": listing}, indent=1))


@app.command()
def check(
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Labs, or folders of them.")],
    exercise: Annotated[
        str | None, Option(metavar="ID", help="Only this exercise. A .py file needs it.")
    ] = None,
    as_json: AsJson = False,
    pending: Annotated[bool, Option("--pending", help="Run only what is not measured.")] = False,
    strict: Annotated[bool, Option("--strict", help="Exit with 1 for `not measured`.")] = False,
    seed: Annotated[int | None, Option(min=0, help="Repeat a failure's inputs.")] = None,
    on: On = None,
    via: Via = None,
) -> None:
    """Grade answers. Exits with 1 if one failed or was not attempted, 2 for unusable input."""
    from cutecamp.commands import check

    options = check.Options(exercise, as_json, pending, strict, seed, Route.given(on, via))
    raise typer.Exit(check.run(paths, options))


def _flag(name: str, verb: str, text: str) -> Any:
    return Option(name, help=text, rich_help_panel=verb)


def _option(name: str, metavar: str, verb: str, text: str) -> Any:
    return Option(name, metavar=metavar, help=text, rich_help_panel=verb)


@app.command("try")
def try_file(
    file: Annotated[
        Path, Argument(metavar="FILE", help="Defines `kernel`, `reference` and `inputs`.")
    ],
    verify: Annotated[bool, _flag("--verify", "Verify", "Compare with `reference`.")] = False,
    sanitize: Annotated[
        str | None,
        _option("--sanitize", "TOOL", "Verify", "memcheck, racecheck, synccheck or initcheck."),
    ] = None,
    inspect: Annotated[bool, _flag("--inspect", "Inspect", "Read the compiled code.")] = False,
    sass: Annotated[bool, _flag("--sass", "Inspect", "List it under the source's lines.")] = False,
    arch: Annotated[
        str | None, _option("--arch", "ARCH", "Inspect", "Compile for this, such as sm_80.")
    ] = None,
    race: Annotated[bool, _flag("--race", "Race", "Time it beside `reference`.")] = False,
    rival: Annotated[
        list[str] | None, _option("--rival", "NAME", "Race", "Time this function too.")
    ] = None,
    sweep: Annotated[
        list[str] | None,
        _option("--sweep", "NAME=A,B", "Race", "Race with each value of a top-level constant."),
    ] = None,
    profile: Annotated[
        bool, _flag("--profile", "Profile", "Run Nsight Compute, and keep its report here.")
    ] = False,
    full: Annotated[bool, _flag("--full", "Profile", "Collect every section.")] = False,
    case: Annotated[
        int | None, Option(min=1, help="Inspect, race and profile this case, not the largest.")
    ] = None,
    constants: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Change a top-level constant.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="For the random numbers of `inputs`.")] = 0,
    timeout: Annotated[float, Option(metavar="SECONDS", help="For one call of `kernel`.")] = 30,
    as_json: AsJson = False,
    strict: Annotated[bool, Option("--strict", help="Exit with 1 for `not measured`.")] = False,
    on: On = None,
    via: Via = None,
) -> None:
    """Verify, inspect and race a kernel of your own, or do just the verbs that you name.

    Exits with 1 if it failed, 2 for unusable input.
    """
    from cutecamp.commands import try_
    from cutecamp.workbench.bench import Workbench

    options = try_.Options(
        *(verify, inspect, race, profile, sanitize, sass, arch, rival or [], sweep or []),
        *(full, case, constants or [], as_json, strict),
    )
    raise typer.Exit(try_.run(Workbench(file, on=on, via=via, seed=seed, timeout=timeout), options))


@app.command()
def progress(folder: Folder = None) -> None:
    """Points for each day, out of those that this machine can measure, and what to do next."""
    from cutecamp.commands import progress

    progress.report(Workspace.existing(folder))


@app.command()
def reset(exercise: Annotated[str, Argument(metavar="ID")], folder: Folder = None) -> None:
    """Give an exercise's starter back. Your answer is kept in the workspace's old-answers/."""
    from cutecamp.commands import reset

    reset.run(Workspace.existing(folder), exercise)


@app.command()
def build(
    prefix: Annotated[str, Argument(help="Only notebooks whose names begin so, as in 0.2.")] = "",
    check: Annotated[bool, Option("--check", help="Change nothing; exit with 1 on drift.")] = False,
    again: Annotated[bool, Option("--again", help="Run unchanged lessons too.")] = False,
) -> None:
    """For authors: regenerate the labs, the figures and the lessons' stored outputs."""
    from cutecamp.commands import build

    raise typer.Exit(build.run(check, prefix, again and not check))


@app.command()
def revise(
    checks: Annotated[
        list[str] | None, Argument(metavar="[ID/KIND]...", help="Wildcards work.")
    ] = None,
    because: Annotated[
        str | None, Option(metavar="TEXT", help="Their verdicts are pending, for this reason.")
    ] = None,
    same: Annotated[bool, Option("--same", help="No answer's verdict is different.")] = False,
) -> None:
    """For authors: list the checks that have changed, and say if their verdicts still count."""
    from cutecamp.commands import revise

    raise typer.Exit(revise.run(checks or [], because, same))


@app.command()
def bench(
    names: Annotated[
        list[str] | None, Argument(metavar="[NAME]...", help="Exercise ids, or `linear`.")
    ] = None,
    stale: Annotated[
        bool, Option("--stale", help="List what has changed since it ran on a GPU. Needs none.")
    ] = False,
    record: Annotated[bool, Option("--record", help="For authors: update the GPU record.")] = False,
    jobs: Annotated[int, Option(min=1, help="Compile this many at once. Timings take turns.")] = 1,
) -> None:
    """Time the reference kernels beside their baselines. Sets the pass marks on a new card."""
    from cutecamp.commands import bench

    if not stale:
        raise typer.Exit(bench.run(names or [], record, jobs))
    changed = bench.stale()
    print("\n".join(changed) or "The GPU record is current.")
    raise typer.Exit(int(bool(changed)))


def main() -> None:
    try:
        app(prog_name="cutecamp")
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:  # A full disk, say, or a folder that may not be written.
        where = f": {error.filename}" if error.filename else ""
        print(f"Error: {error.strerror or error}{where}.", file=sys.stderr)
        sys.exit(2)
