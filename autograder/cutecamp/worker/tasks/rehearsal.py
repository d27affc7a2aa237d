"""The task behind the rehearsal."""

import pkgutil
from typing import Any

from cutecamp.rehearsal.run import rehearse
from cutecamp.worker import job


def run(contract: str, given: list[str]) -> dict[str, Any]:
    with job.compiling(), job.off_gpu():  # None of this is the answer's time.
        return rehearse(job.answer, job.labels, pkgutil.resolve_name(contract)(), set(given))
