"""Where an epilogue's 16-bit results go: sectors of global memory, and banks of shared memory."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from cutecamp_tools import layouts
from cutecamp_tools.models import banks

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ITEM, CHUNK, SECTOR = 2, 16, 32  # bytes


def addresses(layout: Any) -> NDArray[np.int64]:
    """Each element's byte address, with an axis for each mode.

    A swizzle is applied to bytes, as it is after `allocate_tensor(..., swizzle=layout.inner)`.
    """
    layout = layouts.plain(layout)
    swizzled = isinstance(layout, layouts.Swizzled)
    outer = layout.outer if swizzled else layout
    shape = [layouts.size(mode) for mode in layouts.modes(outer)]
    found = ITEM * layouts.offsets(outer).reshape(shape, order="F")
    bits, base, shift = layout.swizzle if swizzled else (0, 0, 0)
    mask = (2**bits - 1) << base
    moved = found >> shift & mask if shift >= 0 else (found & mask) << -shift
    return np.asarray(found ^ moved)


def draw_chunks(tiles: Mapping[str, NDArray[np.int64]]) -> "Figure":
    """The first 8 rows of each (rows, columns) table of addresses, a 16-byte chunk to a cell."""
    grids = []
    for title, found in tiles.items():
        starts = found[:8, : 64 : CHUNK // ITEM]
        passes = max(banks.wavefronts(column, CHUNK) for column in starts.T)
        groups = starts // CHUNK % 8
        heading = f"{title}\n{passes} wavefront{'s' * (passes > 1)} a matrix"
        grids.append(layouts.Grid(heading, groups, layouts.categories(groups)))
    return layouts.draw_grids(grids)


def draw_sectors(stores: Mapping[str, list[tuple[int, int]]]) -> "Figure":
    """For each list of (row, column), those elements among the sectors of 8 rows × 128 bytes."""
    from cutecamp_tools.figures import style

    figure, _ = style.canvas(9, 0.2 + 1.75 * len(stores), rows=len(stores))
    per_sector = SECTOR // ITEM
    for axes, (title, elements) in zip(figure.axes, stores.items(), strict=True):
        sectors = {(row, column // per_sector) for row, column in elements}
        depth = np.zeros((8, 64))
        for row, sector in sectors:
            depth[row, sector * per_sector : (sector + 1) * per_sector] = 0.2
        depth[tuple(zip(*elements, strict=True))] = 1
        axes.imshow(layouts.tints(style.BLUE, depth), extent=(0, 64, 8, 0), aspect="auto")
        axes.set(xticks=range(0, 65, per_sector), yticks=range(9), ylabel="row")
        axes.tick_params(labelsize=8)
        axes.grid(color=style.GREY)
        lines = len({row for row, _ in elements})
        axes.set_title(
            f"{title}: {ITEM * len(elements)} bytes, in {len(sectors)} sectors of {lines} "
            f"line{'s' * (lines > 1)}",
            loc="left",
            size=10,
        )
    figure.axes[-1].set_xlabel("column (a box is one 32-byte sector; dark is written)")
    return figure
