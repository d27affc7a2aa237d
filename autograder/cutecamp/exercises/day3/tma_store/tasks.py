"""Tracing an answer that builds a shared-memory layout."""

from typing import Any

import cutlass.cute as cute

from cutecamp.errors import Failure
from cutecamp.worker import job
from cutecamp_tools import layouts


def describe(function: str, each: list[tuple[Any, ...]]) -> list[dict[str, Any]]:
    """The layout that the function gives for each tuple of arguments, as plain data."""
    found = []

    def look() -> None:
        for arguments in each:
            result = getattr(job.answer, function)(*arguments)
            if not isinstance(result, cute.ComposedLayout):
                raise Failure(
                    f"`{function}{arguments}` must return a `ComposedLayout`, from "
                    f"`cute.make_composed_layout`, not {type(result).__name__}."
                )
            layout = layouts.plain(result)
            outer = layout.outer
            found.append({"swizzle": layout.swizzle, "outer": (outer.shape, outer.stride)})

    with job.compiling():
        cute.compile(cute.jit(look, preprocess=False), options="--gpu-arch sm_90a")
    return found
