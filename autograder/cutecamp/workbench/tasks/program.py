"""The process that Nsight Compute or compute-sanitizer starts. `outside` reads what it prints."""

import json
import signal
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

from cutecamp.checks.build import MAX_CONFIGURATIONS
from cutecamp.gpu.machine import this_machine
from cutecamp.workbench.desk import architecture
from cutecamp.workbench.outside import MARK
from cutecamp.workbench.tasks import cases, launchers, loading
from cutecamp.worker import job, tracebacks


def main(sent: dict[str, Any], seed: int, seconds: int, verb: str, case: int | None = None) -> None:
    signal.alarm(seconds)  # Even if whoever started this has been killed.
    sys.modules[job.answer.__name__] = job.answer
    try:
        loading.load(sent, "cuda", seed, architecture(this_machine().gpu))
        if verb == "profile":
            _profile(cases.chosen(case))
        else:
            for each in cases.each():
                _sanitize(each)
    except Exception as error:
        _say(error=tracebacks.describe(error, job.labels))
        sys.exit(1)
    _say(done="yes")


def _profile(case: cases.Case) -> None:
    with launchers.launching(tune=True):
        _ready(case)()  # The first call compiles and tunes.
        launch = _ready(case)
        torch.cuda.synchronize()
        with torch.cuda.profiler.profile():
            launch()
            torch.cuda.synchronize()
    _say(configuration=launchers.configuration())


def _sanitize(case: cases.Case) -> None:
    for index in range(min(launchers.configurations(), MAX_CONFIGURATIONS)):
        launchers.put_first(index)
        with launchers.launching(tune=False):
            _ready(case)()
        torch.cuda.synchronize()


def _ready(case: cases.Case) -> Callable[[], Any]:
    _say(case=f"case {case.number}: {case.label}")
    solved = case.outline(small=0)  # The reference's own kernels are not the tool's business.
    launchers.require_fit("kernel", job.answer.kernel, solved)
    values = case.bare_arguments(solved)
    return partial(launchers.bind(job.answer.kernel, values), *values)


def _say(**step: str) -> None:
    print(MARK + json.dumps(step), flush=True)


if __name__ == "__main__":
    main(**json.loads(Path(sys.argv[1]).read_text()))
