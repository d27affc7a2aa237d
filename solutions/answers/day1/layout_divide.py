"""Division cuts a layout into tiles: (inside a tile, which tile)."""

from cutecamp_tools.algebra.complement import complement
from cutecamp_tools.algebra.composition import composition
from cutecamp_tools.layouts import Layout, concatenate, modes, size


def logical_divide(a: Layout, tiler: Layout | tuple[Layout, ...]) -> Layout:
    """(tile, rest). With a layout for each mode of `a`: ((tile 0, rest 0), (tile 1, rest 1), …)."""
    # About 4 lines.
    ### BEGIN SOLUTION
    if isinstance(tiler, tuple):
        return concatenate(*map(logical_divide, modes(a), tiler))
    starts = complement(tiler, size(a))
    return composition(a, concatenate(tiler, starts))
    ### END SOLUTION


def zipped_divide(a: Layout, tiler: tuple[Layout, ...]) -> Layout:
    """((tile 0, tile 1, …), (rest 0, rest 1, …))."""
    # About 4 lines.
    ### BEGIN SOLUTION
    pairs = [modes(mode) for mode in modes(logical_divide(a, tiler))]
    tiles = concatenate(*(tile for tile, _ in pairs))
    rests = concatenate(*(rest for _, rest in pairs))
    return concatenate(tiles, rests)
    ### END SOLUTION
