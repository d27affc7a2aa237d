"""Some orders in which to take a grid of output patches, as lists of (row, column)."""

import numpy as np

Order = list[tuple[int, int]]


def bands(rows: int, columns: int, height: int) -> Order:
    """Down the columns of a band of `height` rows, band after band. A height of 1 is row order."""
    return sorted(np.ndindex(rows, columns), key=lambda at: (at[0] // height, at[1], at[0]))


def shuffled(rows: int, columns: int) -> Order:
    """The same scrambled order on every call."""
    places = np.random.RandomState(0).permutation(rows * columns)
    return [divmod(place, columns) for place in places.tolist()]


def named(rows: int, columns: int) -> dict[str, Order]:
    """The orders that the `tile-orders` study measures."""
    banded = {f"bands of {height}": bands(rows, columns, height) for height in (2, 4, 8)}
    return {
        "shuffled": shuffled(rows, columns),
        "by rows": bands(rows, columns, 1),
        **banded,
        "by columns": bands(rows, columns, rows),
    }
