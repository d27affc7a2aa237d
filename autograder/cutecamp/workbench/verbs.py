"""Doing one verb on this machine. A GPU host is asked to do the same."""

from dataclasses import replace
from typing import Any

from cutecamp.core.attempt import Progress
from cutecamp.errors import Failure, InputError, NotMeasured
from cutecamp.gpu.machine import this_machine
from cutecamp.gpu.nvidia_tools import Sanitizer
from cutecamp.workbench import inspecting, profiling, racing, sanitizing, verifying
from cutecamp.workbench.desk import Request
from cutecamp.workbench.project import Project
from cutecamp.workbench.reports import Report, Verb


def run(
    progress: Progress,
    verb: Verb,
    project: dict[str, Any],
    options: dict[str, Any],
    **manner: Any,
) -> Report | str:
    """A string says why the input can't be used. `manner` holds the other fields of a `Request`."""
    request = Request(Project.receive(project), this_machine().gpu, progress=progress, **manner)
    try:
        report: Report = _VERBS[verb](request, **options)
    except InputError as error:
        return str(error)
    except (Failure, NotMeasured) as outcome:
        report = _ended_by(verb, outcome)
    return replace(
        report,
        gpu=request.gpu.name if request.gpu and verb != "inspect" else None,
        output="".join(dict.fromkeys(request.printed)),
    )


def _verify(request: Request, sanitize: Sanitizer | None) -> Report:
    """The sanitizer runs even on a kernel that has failed, which is when it is most use."""
    report = verifying.run(request)
    if sanitize is None:
        return report
    try:
        return replace(report, message=f"{report.message}\n{sanitizing.run(request, sanitize)}")
    except (Failure, NotMeasured) as outcome:
        second = _ended_by("verify", outcome)
    failed = "failed" in (report.status, second.status)
    return replace(
        report,
        status="failed" if failed else "not_measured",
        partly=not failed and (report.passed or report.partly),
        message=f"{report.message}\n\n{second.message}",
    )


def _ended_by(verb: Verb, outcome: Exception) -> Report:
    return Report(verb, "failed" if isinstance(outcome, Failure) else "not_measured", str(outcome))


_VERBS: dict[Verb, Any] = {
    "verify": _verify,
    "inspect": inspecting.run,
    "race": racing.run,
    "profile": profiling.run,
}
