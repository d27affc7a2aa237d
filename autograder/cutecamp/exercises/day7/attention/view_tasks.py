"""Tracing an answer that gives another view of a WGMMA accumulator's registers."""

from typing import Any

import cutlass.cute as cute

from cutecamp.errors import Failure
from cutecamp.worker import job
from cutecamp_tools import layouts
from cutecamp_tools.models import ownership


def tabulate(function: str, shape: Any, stride: Any) -> Any:
    """Given the accumulator's shape and stride: `table[i][j]...` is the view's `(i, j, ...)`."""

    def trace() -> Any:
        view = getattr(job.answer, function)(cute.make_layout(shape, stride=stride))
        if not isinstance(view, cute.Layout):
            raise Failure(f"It must return a layout, and returned a `{type(view).__name__}`.")
        return layouts.plain(view)

    view = ownership.traced(trace)
    sizes = [layouts.size(mode) for mode in layouts.modes(view)]
    return layouts.offsets(view).reshape(sizes, order="F").tolist()
