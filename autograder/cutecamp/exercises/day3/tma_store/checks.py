"""The check of an epilogue's staging layout: it must suit both `stmatrix` and TMA."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from cutecamp.checks.operands import Array
from cutecamp.core.attempt import Attempt
from cutecamp.core.exercise import Check, Kind
from cutecamp.errors import Failure
from cutecamp.worker.references import in_worker
from cutecamp_tools import layouts
from cutecamp_tools.models import banks, epilogue_accesses

with in_worker():
    from cutecamp.exercises.day3.tma_store import tasks

ROWS = 64
CASES = [  # columns, buffers, M-major
    (64, 1, False),
    (32, 1, False),
    (16, 2, False),
    (8, 3, False),
    (128, 2, False),
    (96, 4, False),
    (48, 2, False),
    (64, 1, True),
    (16, 3, True),
    (40, 2, True),
]


@dataclass(frozen=True, kw_only=True)
class StagingCheck(Check):
    kind: ClassVar[Kind] = "correct"

    def run(self, attempt: Attempt) -> str:
        with attempt.session() as session:
            attempt.progress(f"tracing {len(CASES)} layouts")
            task = tasks.describe
            found = session.call(task, function="staging_layout", each=CASES)
        for case, sent in zip(CASES, found, strict=True):
            layout = layouts.Swizzled(sent["swizzle"], 0, layouts.Layout(*sent["outer"]))
            try:
                _judge(layout, *case)
            except Failure as failure:
                message = f"`staging_layout{case}` is {layout}.\n{failure}"
                raise Failure(message, failure.picture) from None
        return f"All {len(CASES)} layouts are free of conflicts, and TMA can read them."


def _judge(layout: layouts.Swizzled, columns: int, buffers: int, m_major: bool) -> None:
    shape = tuple(map(layouts.size, layouts.modes(layout.outer)))
    if shape != (ROWS, columns, buffers):
        raise Failure(f"Its modes have sizes {shape}, not {(ROWS, columns, buffers)}.")
    found = epilogue_accesses.addresses(layout)
    if m_major:
        found = found.transpose(1, 0, 2)  # From here on, the contiguous mode runs across.
    if not np.array_equal(np.sort(found, axis=None), 2 * np.arange(found.size)):
        raise Failure("Its elements overlap or leave gaps. TMA can't skip padding.")
    chunks = found.reshape(len(found), -1, 8, buffers)
    if (np.diff(chunks, axis=2) != 2).any():
        raise Failure(
            f"Eight neighbours along {'M' if m_major else 'N'} must lie side by side, as one "
            "16-byte chunk. That mode needs stride 1, and the swizzle acts on bytes, so its M is 4."
        )
    draw = partial(_draw, found[:, :, 0])
    matrices = chunks[:, :, 0].transpose(1, 2, 0).reshape(-1, 8)
    if (worst := max(banks.wavefronts(matrix, 16) for matrix in matrices)) > 1:
        raise Failure(
            f"`stmatrix` meets {worst}-way bank conflicts: the eight rows of a matrix must fall in "
            "eight different groups of banks. Does the swizzle's B match the length of a line?",
            draw,
        )
    lines = [line for line in (64, 32, 16, 8) if found.shape[1] % line == 0]
    fitting = [line for line in lines if np.array_equal(found, _as_tma_writes(found.shape, line))]
    if not fitting:
        raise Failure(
            "It has no conflicts, but it is none of TMA's layouts. Those have lines of 128, 64, 32 "
            "or 16 bytes with `Swizzle<3, 2, 1 or 0, 4, 3>`. A box is all the lines of one strip; "
            "then comes the next strip, and then the next buffer. Check `order`.",
            draw,
        )
    if fitting[0] != lines[0]:
        raise Failure(
            f"That works, but TMA would write only {2 * fitting[0]} bytes of a row at a time. "
            f"Here a line can be {2 * lines[0]} bytes long."
        )


def _as_tma_writes(shape: tuple[int, ...], line: int) -> Array:
    row, column, buffer = np.indices(shape)
    strip = buffer * (shape[1] // line) + column // line
    address = 2 * ((strip * shape[0] + row) * line + column % line)
    return np.asarray(address ^ (address >> 7) % (line // 8) << 4)


def _draw(found: Array) -> Any:
    return epilogue_accesses.draw_chunks({"your layout": found})
