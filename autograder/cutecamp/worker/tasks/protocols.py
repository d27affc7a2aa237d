"""Running an answer's roles for the pipeline checker."""

import pkgutil
from typing import Any

from cutecamp.worker import job
from cutecamp_tools import pipeline_checker


def trace(function: str, arguments: dict[str, Any], model: str | None, as_a_kernel: bool) -> Any:
    part = getattr(job.answer, function)
    kernel = pkgutil.resolve_name(model)(part, **arguments) if model else part(**arguments)
    return pipeline_checker.trace(kernel, as_a_kernel)
