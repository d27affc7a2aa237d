"""Lesson 1.4: where a matrix's vectors lie against the 16-byte boundaries of memory."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from cutecamp_tools.figures import style
from cutecamp_tools.figures.boxes import box, label, sheet

if TYPE_CHECKING:
    import torch

VECTOR_BYTES = 16
_INCHES_PER_BYTE = 0.062
_MARGIN, _PITCH, _HEIGHT = 0.1, 0.95, 0.36


def draw_vectors(matrices: Mapping[str, "torch.Tensor"]) -> Figure:
    """Each small row-major matrix on a ruler of bytes, which begins where its storage does."""
    starts = {name: _starts(matrix) for name, matrix in matrices.items()}
    end = max(max(found) for found in starts.values()) + VECTOR_BYTES
    ticks = range(0, end + VECTOR_BYTES, VECTOR_BYTES)
    bottom = _PITCH * len(starts)
    figure, axes = sheet(_x(ticks[-1]) + 0.6, bottom + 0.3)
    for number, (name, found) in enumerate(starts.items()):
        top = _PITCH * number + 0.4
        label(axes, (_MARGIN, top - 0.24), name, align="left", font=11)
        for start, row in found.items():
            aligned = start % VECTOR_BYTES == 0
            size = (VECTOR_BYTES * _INCHES_PER_BYTE, _HEIGHT)
            text = f"row {row} {'✓' if aligned else '✗'}"
            box(axes, (_x(start), top), size, text, style.BLUE if aligned else style.RED)
        ends = top - 0.1, top + _HEIGHT + 0.1
        axes.vlines([_x(tick) for tick in ticks], *ends, "black", lw=1.2, zorder=0)
    for tick in ticks:
        label(axes, (_x(tick), bottom + 0.05), str(tick))
    label(axes, (_x(ticks[-1]) + 0.18, bottom + 0.05), "bytes", align="left")
    return figure


def _starts(matrix: "torch.Tensor") -> dict[int, int]:
    """The byte at which each vector begins, and its row."""
    rows, columns = matrix.shape
    return {
        (int(matrix.storage_offset()) + row * matrix.stride(0) + column) * matrix.itemsize: row
        for row in range(rows)
        for column in range(0, columns, VECTOR_BYTES // matrix.itemsize)
    }


def _x(byte: int) -> float:
    return _MARGIN + byte * _INCHES_PER_BYTE
