"""`cutecamp try`: the workbench on a file."""

import ast
import json
import signal
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from rich.console import Console
from rich.markup import escape

from cutecamp.errors import InputError
from cutecamp.workbench.bench import Workbench
from cutecamp.workbench.reports import Report, worst


@dataclass(frozen=True)
class Options:
    verify: bool
    inspect: bool
    race: bool
    profile: bool
    sanitize: str | None
    sass: bool
    arch: str | None
    rivals: list[str]
    sweep: list[str]
    full: bool
    case: int | None
    constants: list[str]
    as_json: bool
    strict: bool


def run(bench: Workbench, options: Options) -> int:
    """Returns the exit code."""
    bench = bench.using(**{name: _value(x) for name, x in map(_split, options.constants)})
    bench.host = replace(bench.host, in_notebook=False)
    reports: list[Report] = []
    try:
        for verb, do in list(_steps(bench, options)):
            if verb in ("race", "profile") and any(x.status == "failed" for x in reports):
                report = Report(verb, "not_measured", "Mend the failure above first.")
            else:
                with Console(stderr=True).status(verb) as status:
                    bench.progress = lambda step, verb=verb: status.update(
                        escape(f"{verb}, {step}")
                    )  # type: ignore[misc]
                    report = do()
            if not options.as_json:
                print("\n" * bool(reports) + str(report), flush=True)
            reports.append(report)
            if verb == "verify" and report.status == "failed" and not options.inspect:
                break
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        return 128 + signal.SIGINT
    outcome = worst(report.status for report in reports)
    if options.as_json:
        listing = {"file": str(bench.path), "status": outcome}
        print(json.dumps(listing | {"reports": [x.as_json() for x in reports]}, indent=1))
    return int(outcome == "failed" or (options.strict and outcome != "passed"))


def _steps(bench: Workbench, o: Options) -> Iterator[tuple[Any, Callable[[], Report]]]:
    """The verbs that are named; or if none is, all but `profile`, which leaves a file."""
    usual = not (o.verify or o.inspect or o.race or o.profile)
    sweep = {name: _values(text) for name, text in map(_split, o.sweep)}
    for name, values in sweep.items():
        bench.using(**{name: values[0]})  # A misspelling is told before anything runs.
    if usual or o.verify or o.sanitize:
        yield "verify", lambda: bench.verify(o.sanitize)  # type: ignore[arg-type]
    if usual or o.inspect or o.sass or o.arch:
        yield "inspect", lambda: bench.inspect(o.case, arch=o.arch, sass=o.sass)
    if usual or o.race or o.rivals or sweep:
        yield "race", lambda: bench.race(o.case, rivals=o.rivals, sweep=sweep)
    if o.profile or o.full:
        yield "profile", lambda: bench.profile(o.case, full=o.full)


def _split(setting: str) -> tuple[str, str]:
    name, _, value = setting.partition("=")
    if not (name.isidentifier() and value.strip(" ,")):
        raise InputError(f"{setting!r} must be a name and a value, as in BLOCK=128.")
    return name, value


def _value(text: str) -> Any:
    """A Python literal, or else a plain word."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def _values(text: str) -> list[Any]:
    whole = _value(f"[{text}]")
    return whole if isinstance(whole, list) else [_value(word) for word in text.split(",")]
