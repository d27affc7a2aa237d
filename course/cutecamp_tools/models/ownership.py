"""Which thread holds which element of a tile, and as which of its values.

Atoms, TiledMMAs and TiledCopies live only while a `@cute.jit` function is being traced, so call
these inside one, or through `traced`. What they return outlives the trace.

    @cute.jit
    def look():
        display(ownership_figures.draw_mma(cute.make_tiled_mma(op, (2, 2, 1)), thread=37))
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cutecamp_tools import layouts

T = TypeVar("T")
Operand = Literal["A", "B", "C"]
Side = Literal["src", "dst", "ref"]

NOBODY = -1
MATRIX = 8
"""Rows and columns of one of `ldmatrix`'s matrices."""
_MODES = {"A": (0, 2), "B": (1, 2), "C": (0, 1)}
"""Which of M, N and K each operand has."""


@dataclass(frozen=True, eq=False)
class Ownership:
    shape: tuple[int, int]
    elements: NDArray[np.int64]
    """(threads, values): the element that each holds, as `row + rows * column`."""
    axes: tuple[str, str] = ("row", "column")
    rule_every: int = 0
    """Columns between the heavy lines that divide the tile, if any do."""

    def coordinate(self, thread: int, value: int) -> tuple[int, int]:
        column, row = divmod(int(self.elements[thread, value]), self.shape[0])
        return row, column

    def deal(self, tile: ArrayLike) -> NDArray[Any]:
        """(threads, values): what each thread holds of this array."""
        if np.shape(tile) != self.shape:
            raise ValueError(f"The tile must be {self.shape}, and is {np.shape(tile)}.")
        return np.asarray(tile).ravel(order="F")[self.elements]

    def assemble(self, held: ArrayLike) -> NDArray[Any]:
        """The tile that the threads' values make up: the reverse of `deal`."""
        if np.shape(held) != self.elements.shape:
            raise ValueError(f"The values must be {self.elements.shape}, and are {np.shape(held)}.")
        tile = np.zeros(self.shape[0] * self.shape[1], np.asarray(held).dtype)
        tile[self.elements] = held
        return tile.reshape(self.shape, order="F")

    def owners(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Two (rows, columns) tables: each element's lowest thread, and its value there."""
        cells, values = self.shape[0] * self.shape[1], self.elements.shape[1]
        found, first = np.unique(self.elements, return_index=True)
        inside = (found >= 0) & (found < cells)
        pairs = np.full((2, cells), NOBODY)
        pairs[:, found[inside]] = np.divmod(first[inside], values)
        return pairs[0].reshape(self.shape, order="F"), pairs[1].reshape(self.shape, order="F")

    def transposed(self) -> "Ownership":
        rows, columns = self.shape
        column, row = np.divmod(self.elements, rows)
        return Ownership((columns, rows), column + columns * row, self.axes[::-1])


def traced(function: Callable[[], T]) -> T:
    """Call `function` inside a trace, where the DSL's objects can be made.

    The target is Hopper on any machine, or the DSL would refuse to describe `wgmma`.
    """
    import cutlass.cute as cute

    results = []

    @cute.jit(preprocess=False)
    def trace() -> None:
        results.append(function())

    cute.compile(trace, options="--gpu-arch sm_90a")
    return results[0]


def of_tv(
    layout: Any, shape: tuple[int, int], axes: tuple[str, str] = ("row", "column")
) -> Ownership:
    """From a layout that maps (thread, value) to the column-major index in a tile of `shape`."""
    if (rank := len(layouts.modes(layouts.plain(layout)))) != 2:
        raise ValueError(f"A TV layout has two modes, (thread, value), and {layout} has {rank}.")
    return Ownership(shape, layouts.table(layout), axes)


def of_matrices(layout: Any, count: int) -> Ownership:
    """From a TV layout whose index runs along the rows of `count` 8 × 8 matrices, as a copy
    atom's does. The matrices are set side by side."""
    shape = (MATRIX, MATRIX * count)
    matrix, within = np.divmod(of_tv(layout, shape).elements, MATRIX * MATRIX)
    row, column = np.divmod(within, MATRIX)
    return Ownership(shape, row + MATRIX * (column + MATRIX * matrix), rule_every=MATRIX)


def of_mma(mma: Any, operand: Operand, shape: tuple[int, int] | None = None) -> Ownership:
    """A (M, K), B (N, K) or C (M, N) of an MMA atom or a TiledMMA.

    A TiledMMA can be repeated over a larger `shape`, as `partition_A` and its kin repeat it.
    """
    if operand not in _MODES:
        raise ValueError(f"The operand is 'A', 'B' or 'C', not {operand!r}.")
    if not hasattr(mma, "shape_mnk"):
        raise TypeError(f"Expected an MMA atom or a TiledMMA, and got a `{type(mma).__name__}`.")
    first, second = _MODES[operand]
    axes = ("mnk"[first], "mnk"[second])
    if not hasattr(mma, "thr_layout_vmnk"):
        if shape is not None:
            raise ValueError("An atom has one shape. To repeat it, use `cute.make_tiled_mma`.")
        own = (mma.shape_mnk[first], mma.shape_mnk[second])
        return of_tv(getattr(mma, f"tv_layout_{operand}"), own, axes)
    own = (mma.get_tile_size(first), mma.get_tile_size(second))
    if shape is None:
        return of_tv(getattr(mma, f"tv_layout_{operand}_tiled"), own, axes)
    if shape[0] % own[0] or shape[1] % own[1]:
        raise ValueError(f"{shape} is not a whole number of this TiledMMA's tiles of {own}.")

    def share(tile: Any, thread: int) -> Any:
        return getattr(mma.get_slice(thread), f"partition_{operand}")(tile)

    return of_partition(share, mma.size, shape, axes)


def of_copy(copy: Any, side: Side = "src") -> Ownership:
    """What the threads of a copy atom or a TiledCopy read ("src") or write ("dst").

    "ref" is the TV layout that a TiledCopy was made from.
    """
    if side not in ("src", "dst", "ref"):
        raise ValueError(f"The side is 'src', 'dst' or 'ref', not {side!r}.")
    if not hasattr(copy, "layout_src_tv"):
        raise TypeError(f"Expected a copy atom or a TiledCopy, and got a `{type(copy).__name__}`.")
    if not hasattr(copy, "tiler_mn"):
        if side == "ref":
            raise ValueError(
                "The DSL does not tell an atom's reference layout, only a TiledCopy's."
            )
        layout = getattr(copy, f"layout_{side}_tv")
        count, rest = divmod(cells := layouts.cosize(layouts.plain(layout)), MATRIX * MATRIX)
        return of_tv(layout, (1, cells)) if rest else of_matrices(layout, count)
    layout = copy.layout_tv_tiled if side == "ref" else getattr(copy, f"layout_{side}_tv_tiled")
    # Each mode of a tiler is a layout, which may pick rows or columns that are not adjacent.
    picks = [layouts.offsets(mode) for mode in copy.tiler_mn]
    if len(picks) > 2:
        raise ValueError(f"Only a tile of one or two modes can be drawn, not {len(picks)}.")
    rows, columns = picks if len(picks) == 2 else (np.zeros(1, np.int64), picks[0])
    column, row = np.divmod(layouts.table(layout), len(rows))
    shape = (int(rows.max()) + 1, int(columns.max()) + 1)
    return Ownership(shape, rows[row] + shape[0] * columns[column])


def of_partition(
    share: Callable[[Any, int], Any],
    threads: int,
    shape: tuple[int, int],
    axes: tuple[str, str] = ("row", "column"),
) -> Ownership:
    """From any function `share(tile, thread)` that gives a thread its part of a tensor."""
    import cutlass.cute as cute

    numbered = cute.make_tensor(0, cute.make_layout(shape))  # Each element is its own index.
    parts = [share(numbered, thread) for thread in range(threads)]
    return Ownership(shape, np.stack([p.iterator + layouts.offsets(p) for p in parts]), axes)
