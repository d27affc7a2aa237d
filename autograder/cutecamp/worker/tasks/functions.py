"""Calling a plain Python answer."""

from typing import Any

from cutecamp.worker import job


def call(function: str, arguments: tuple[Any, ...]) -> Any:
    return getattr(job.answer, function)(*arguments)
