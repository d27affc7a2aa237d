"""A product repeats a tile, and a second layout arranges the copies."""

from cutecamp_tools.algebra.complement import complement
from cutecamp_tools.algebra.composition import composition
from cutecamp_tools.layouts import Layout, concatenate, cosize, modes, size


def logical_product(tile: Layout, arrangement: Layout) -> Layout:
    """(inside a tile, which copy)."""
    # Find the free places for copies, then choose among them. About 2 lines.
    ### BEGIN SOLUTION
    places = complement(tile, size(tile) * cosize(arrangement))
    return concatenate(tile, composition(places, arrangement))
    ### END SOLUTION


def blocked_product(tile: Layout, arrangement: Layout) -> Layout:
    """((tile's rows, copies down), (tile's columns, copies across))."""
    # Regroup the modes of the logical product. About 2 lines.
    ### BEGIN SOLUTION
    inside, copies = modes(logical_product(tile, arrangement))
    return concatenate(*map(concatenate, modes(inside), modes(copies)))
    ### END SOLUTION
