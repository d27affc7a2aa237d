"""Running an answer's roles for the pipeline checker."""

from typing import Any

from cutecamp.worker import job
from cutecamp_tools import pipeline_checker


def trace(function: str, arguments: dict[str, Any]) -> Any:
    return pipeline_checker.trace(getattr(job.answer, function)(**arguments))
