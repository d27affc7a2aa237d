"""`cutecamp check`: grade notebooks, folders of them, or a Python file."""

import json
import signal
import sys
import tokenize
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console
from rich.markup import escape

from cutecamp.core import catalog, wording
from cutecamp.core.answer import Answer, Source
from cutecamp.core.exercise import Exercise
from cutecamp.core.results import Result
from cutecamp.errors import InputError
from cutecamp.notebook import cells
from cutecamp.remote.host import Host
from cutecamp.remote.route import Route
from cutecamp.storage.workspace import Workspace, notebooks_in


@dataclass(frozen=True)
class Options:
    exercise: str | None
    as_json: bool
    pending: bool
    strict: bool
    seed: int | None
    route: Route | None = None


def run(paths: list[Path], options: Options) -> int:
    """Returns the exit code. One unreadable file does not keep the others from being graded."""
    only = catalog.exercise(options.exercise) if options.exercise else None
    results: list[Result] = []
    errors: list[str] = []
    for given in paths:
        known = len(results) + len(errors)
        for path in notebooks_in(given) if given.is_dir() else [given]:
            try:
                results += _grade_file(path, only, options)
            except InputError as error:
                errors.append(str(error))
            except KeyboardInterrupt:
                print("Stopped. The check that was running has no verdict.", file=sys.stderr)
                return 128 + signal.SIGINT
        if len(results) + len(errors) == known:
            errors.append(
                f"{given} holds no answer to {f'`{only.id}`' if only else 'any exercise'}."
            )
    if options.as_json:
        print(json.dumps({"exercises": [result.as_json() for result in results]}, indent=1))
    elif results:
        print(_total(results))
    for message in errors:
        print(f"Error: {message}", file=sys.stderr)
    accepted = ("passed",) if options.strict else ("passed", "not_measured")
    return 2 if errors else int(any(result.status not in accepted for result in results))


def _grade_file(path: Path, only: Exercise | None, options: Options) -> Iterator[Result]:
    workspace = Workspace.around(path)
    console = Console(stderr=True)
    for number, (exercise, answer) in enumerate(_answers(path, only)):
        if number == 0 and not options.as_json:
            print(path)
        with console.status(exercise.id) as status:
            result = Host(path, options.route, in_notebook=False).grade(
                exercise,
                answer,
                store=workspace.store if workspace else None,
                pending_only=options.pending,
                seed=options.seed,
                progress=lambda step, name=exercise.id: status.update(escape(f"{name}, {step}")),  # type: ignore[misc]
            )
        if not options.as_json:
            print(wording.plain(result), flush=True)
        yield result


def _answers(path: Path, only: Exercise | None) -> list[tuple[Exercise, Answer]]:
    if path.suffix != ".py":
        submission = cells.read(path)
        for name in submission.unknown_ids:
            print(f"Warning: {path} answers `{name}`, which is no exercise.", file=sys.stderr)
        chosen = [e for e in submission.exercises if only in (None, e)]
        return [(e, cells.answer([submission], e.id)) for e in chosen]
    if only is None:
        raise InputError(f"Say which exercise {path} answers, with --exercise ID.")
    try:
        with tokenize.open(path) as file:
            return [(only, Answer((Source(path.name, file.read()),)))]
    except (OSError, SyntaxError, UnicodeError) as error:
        raise InputError(
            f"Can't read {path}: {getattr(error, 'strerror', None) or error}."
        ) from None


def _total(results: list[Result]) -> str:
    score, points = sum(r.score for r in results), sum(r.exercise.points for r in results)
    unmeasured = sum(result.unmeasured_points for result in results)
    return f"\n{score} of {points} points" + (
        f"; {unmeasured} not measured." if unmeasured else "."
    )
