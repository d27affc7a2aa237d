"""The examples of day 3's plain Python exercises."""

import math
from collections.abc import Iterator

from numpy.random import Generator

from cutecamp.checks.function import Example
from cutecamp_tools import layouts

# (thread, value) to row + 128 × column, for two warpgroups stacked in M.
_ACCUMULATOR = layouts.Layout(((4, 8, 8), (2, 2, 32)), ((256, 1, 16), (128, 8, 1024)))
_CAPACITY = 227 * 1024


def _places() -> list[list[tuple[int, int]]]:
    return [[(i % 128, i // 128) for i in row] for row in layouts.table(_ACCUMULATOR).tolist()]


def coordinate_examples(rng: Generator) -> Iterator[Example]:
    places = _places()
    chosen = [
        ((0, 0), 0, 1, "Values 0 and 1 are neighbours in a row."),
        ((0, 0), 0, 2, "Values 2 and 3 lie eight rows below values 0 and 1."),
        ((0, 0), 0, 4, "Every four values, the pattern moves eight columns to the right."),
        ((0, 0), 1, 0, "Four lanes share a row, two columns each."),
        ((0, 0), 4, 0, "Every four lanes, the pattern moves down a row."),
        ((0, 0), 32, 0, "Each warp has 16 rows."),
        ((0, 0), 128, 0, "The second consumer has the lower 64 rows."),
        ((2, 3), 0, 0, "`tile` counts tiles, which are 128 rows by 256 columns."),
    ]
    for down, across, thread, value in rng.integers(0, (9, 9, 256, 128), (30, 4)).tolist():
        chosen.append(((down, across), thread, value, "Each part may be right alone: add them."))
    cases = [
        (tile, thread, value, hint, (128 * tile[0] + row, 256 * tile[1] + column))
        for tile, thread, value, hint in chosen
        for row, column in [places[thread][value]]
    ]
    for tile, thread, value, hint, place in cases:
        yield Example("coordinate", (tile, thread, value), place, hint)
    for tile, thread, value, hint, place in cases:
        yield Example("owner", place, (tile, thread, value), hint)
    edges = [
        ((0, 0), 0, (9, 8)),
        ((0, 0), 0, (8, 16)),
        ((0, 0), 3, (128, 14)),
        ((1, 0), 0, (99, 8)),
        ((0, 0), 5, (300, 600)),
    ]
    for thread, m, n in rng.integers((0, 129, 129), (256, 256, 150), (8, 3)).tolist():
        edges.append(((1, 1), thread, (m, 2 * n)))
    for tile, thread, (m, n) in edges:
        room = (m - 128 * tile[0], n - 256 * tile[1])
        inside = [i for i, (r, c) in enumerate(places[thread][::2]) if r < room[0] and c < room[1]]
        hint = "Pair i starts at value 2i. Its row must be below M, and its column below N."
        yield Example("pairs_inside", (tile, thread, (m, n)), inside, hint)


def budget_examples(rng: Generator) -> Iterator[Example]:
    divides = "The epilogue tile must divide the block's tile: take a greatest common divisor."
    wide = "It is 64 wide only if D has 8 bits, one warpgroup has the tile, and 64 divides N."
    for arguments, expected, hint in [
        (((128, 256), True, 16), (128, 32), "Two cooperating warpgroups cover 128 rows at once."),
        (((64, 256), False, 16), (64, 32), "One warpgroup covers 64 rows at once."),
        (((128, 128), False, 32), (64, 32), "One warpgroup covers 64 rows at once."),
        (((256, 128), True, 16), (128, 32), "Two cooperating warpgroups cover 128 rows at once."),
        (((128, 16), True, 16), (128, 16), divides),
        (((128, 208), True, 16), (128, 16), divides),
        (((64, 200), False, 16), (64, 8), divides),
        (((64, 256), False, 8), (64, 64), wide),
        (((128, 256), True, 8), (128, 32), wide),
        (((64, 96), False, 8), (64, 32), wide),
        (((64, 192), False, 8), (64, 64), wide),
    ]:
        yield Example("auto_tile", arguments, expected, hint)

    yield Example(
        "epilogue_bytes",
        ((128, 32), 0, 16, 4, 2, False),
        16384,
        "With no C there are only D's buffers.",
        ((131072, "Widths are in bits."), (16448, "With no C there are no mbarriers either.")),
    )
    barriers = "Each stage of C has two mbarriers, full and empty. D's stages have none."
    yield Example("epilogue_bytes", ((128, 32), 16, 16, 4, 2, False), 49216, barriers)
    reuse = "With `reuse`, D is written to C's buffers and has none of its own."
    yield Example("epilogue_bytes", ((128, 32), 16, 16, 4, 2, True), 32832, reuse)
    for _ in range(8):
        m, n = int(rng.choice([64, 128])), int(rng.choice([16, 32, 64]))
        c_size, d_size, of_c, of_d = (int(count) for count in rng.choice([1, 2, 4], 4))
        total = m * n * (c_size * of_c + d_size * of_d) + 16 * of_c
        sizes = ((m, n), 8 * c_size, 8 * d_size, of_c, of_d, False)
        yield Example(
            "epilogue_bytes", sizes, total, "C and D each have their own width and depth."
        )

    stage = "A stage is M × K of A, N × K of B, and two mbarriers. Round down."
    yield Example("mainloop_stages", ((128, 256, 64), 16, 32832), 4, stage)
    yield Example("mainloop_stages", ((128, 256, 64), 16, 49216), 3, stage)
    tight = "Four stages miss by their mbarriers: each stage has two."
    yield Example("mainloop_stages", ((128, 256, 64), 16, 35 * 1024), 3, stage, ((4, tight),))
    exact = _CAPACITY - 4 * (48 * 1024 + 16)
    yield Example("mainloop_stages", ((128, 256, 64), 16, exact), 4, f"{stage} These just fit.")
    yield Example("mainloop_stages", ((128, 256, 64), 16, exact + 16), 3, stage, ((4, tight),))
    yield Example("mainloop_stages", ((128, 256, 64), 16, 2**18), 0, "It can't be fewer than 0.")
    for _ in range(8):
        m, n, size = (int(rng.choice(among)) for among in ([64, 128], [64, 128, 256], [1, 2]))
        taken = 1024 * int(rng.integers(0, 100))
        fit = math.floor((_CAPACITY - taken) / (64 * size * (m + n) + 16))
        yield Example("mainloop_stages", ((m, n, 64), 8 * size, taken), fit, stage)


def stmatrix_examples(rng: Generator) -> Iterator[Example]:
    values = [[10 * lane + index for index in range(8)] for lane in range(32)]
    scattered = [(int(i) // 4, 8 * (int(i) % 4)) for i in rng.permutation(64)[:32]]
    for name, pointers in (
        ("lane l points at (l, 0)", [(i, 0) for i in range(32)]),
        ("scattered", scattered),
    ):
        written = {
            (row, column + along): values[4 * (lane % 8) + along // 2][2 * (lane // 8) + along % 2]
            for lane, (row, column) in enumerate(pointers)
            for along in range(8)
        }
        hint = (
            "Here value i of lane l is 10·l + i. Values 2j and 2j + 1 belong to matrix j, in its "
            "row l // 4. That row goes where lane 8j + l // 4 points, not where lane l does."
        )
        yield Example(
            "stmatrix",
            (pointers, values),
            _Abridged(written),
            hint,
            shown_as=f"stmatrix(<{name}>, …)",
        )

    places = _places()
    chosen = [
        (1, 0, "Lanes 0 to 7 point at the eight rows of matrix 0."),
        (8, 0, "Matrix 1 is accumulator values 2 and 3, which lie below matrix 0, not beside it."),
        (16, 0, "Matrix 2 is accumulator values 4 and 5, eight columns to the right."),
        (32, 0, "Each warp has 16 rows."),
        (0, 1, "One instruction covers 16 columns."),
    ]
    chosen += [(t, i, "Add the parts.") for t, i in rng.integers(0, (128, 16), (20, 2)).tolist()]
    for thread, instruction, hint in chosen:
        holder, matrix = thread // 32 * 32 + 4 * (thread % 8), thread % 32 // 8
        start = places[holder][8 * instruction + 2 * matrix]
        yield Example("pointer", (thread, instruction), start, hint)


class _Abridged(dict[tuple[int, int], int]):
    def __repr__(self) -> str:
        return f"{dict(list(self.items())[:12])}"[:-1] + ", …}"
