"""The problems of lab 1.1, and what to say about each kind of wrong result."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any

from numpy.random import Generator

from cutecamp.exercises.day1.layout_algebra.checks import Problem, agree
from cutecamp.exercises.day1.layout_algebra.random_layouts import (
    any_coordinate,
    any_layout,
    by_mode,
    choose,
    digits_of,
    nest,
    tiler_for,
)
from cutecamp_tools.layouts import Layout, cosize, leaves, modes, offsets, size

COUNT = 150


def offset_problems(rng: Generator) -> Iterator[Problem]:
    def explain(shape: Any, coordinate: Any, got: Any, want: Any) -> str:
        if isinstance(coordinate, int) and isinstance(shape, tuple):
            return (
                "One integer stands for a whole coordinate, and the leftmost leaf moves fastest: "
                "take the remainder by its size, and pass the quotient on."
            )
        return "Add up the modes' offsets. Each mode may be nested, and so may its coordinate."

    for _ in range(COUNT):
        layout = any_layout(rng)
        coordinate = any_coordinate(rng, layout.shape)
        advice = "Flatten each item in turn, however deep. A bare integer gives a tuple of one."
        yield Problem("flatten", (layout.shape,), partial(_always, advice))
        yield Problem(
            "offset",
            (layout.shape, layout.stride, coordinate),
            partial(explain, layout.shape, coordinate),
        )


def coalesce_problems(rng: Generator) -> Iterator[Problem]:
    def explain(got: Layout, want: Layout) -> str:
        if not agree(got, want, 0):
            return (
                "The offsets have changed. Two leaves merge only if the second's stride is the "
                "first's size × stride, and the merged leaf keeps the first's stride."
            )
        if any(extent == 1 for extent, _ in leaves(got)):
            return "The offsets are right, but a leaf of size 1 is left. Drop it."
        if any(math.prod(first) == second[1] for first, second in pairwise(leaves(got))):
            return "The offsets are right, but two neighbours can still merge."
        return "The offsets are right. `from_leaves` spells them as the DSL does."

    for _ in range(2 * COUNT):
        yield Problem("coalesce", (any_layout(rng, 5),), explain)


def complement_problems(rng: Generator) -> Iterator[Problem]:
    def explain(layout: Layout, total: int, got: Layout, want: Layout) -> str:
        strides = [stride for _, stride in leaves(layout)]
        if any(extent == 1 or stride == 0 for extent, stride in leaves(layout)):
            return "A leaf of size 1 or of stride 0 reaches no new offset. Leave it out."
        if cosize(got) + cosize(layout) <= total:
            return "The copies stop short of `total`. The last leaf goes on to it, rounded up."
        if strides != sorted(strides):
            return "Take the leaves in the order of their strides."
        return "Below each leaf, repeat what is covered so far until it reaches that leaf's stride."

    for _ in range(COUNT):
        whole = any_layout(rng, 3)
        layout = tiler_for(rng, whole, zero_strides=True)
        total = size(whole) * int(rng.integers(1, 4)) + int(rng.choice([0, 0, 1, 2]))
        yield Problem("complement", (layout, total), partial(explain, layout, total), 0)


def composition_problems(rng: Generator) -> Iterator[Problem]:
    def explain(a: Layout, b: Any, got: Layout, want: Layout) -> str:
        if isinstance(b, tuple):
            return "A tuple is a by-mode tiler: compose mode i of `a` with its i-th layout."
        if agree(got, want, 0):
            return "The offsets are right, but the result must keep the modes of `b`."
        if isinstance(b.shape, tuple):
            return "Compose all of `a` with each mode of `b`, and concatenate the results."
        return (
            f"`b` gives the indices {offsets(b).tolist()}, where `a` has {offsets(want).tolist()}. "
            "After each leaf of `a`, both the count and the step that remain have shrunk."
        )

    pairs: list[tuple[Layout, Any]] = [by_mode(rng, zero_strides=True) for _ in range(COUNT // 3)]
    for _ in range(COUNT):
        a = any_layout(rng)
        pairs.append((a, tiler_for(rng, a, zero_strides=True)))
    pairs += [(Layout((2, 4), (4, 1)), Layout(2, step)) for step in (1, 2, 4)]
    for a, b in pairs:
        profile = tuple(part.shape for part in b) if isinstance(b, tuple) else b.shape
        yield Problem("composition", (a, b), partial(explain, a, b), profile)


def divide_problems(rng: Generator) -> Iterator[Problem]:
    def explain(got: Layout, want: Layout) -> str:
        if len(modes(got)) != 2:
            return "The result has two modes: (inside a tile, which tile)."
        if not agree(modes(got)[0], modes(want)[0], 0):
            return "Mode 0 is the first tile: `a` composed with the tiler."
        return (
            "Mode 1 says where the tiles start. Complement the tiler among the indices of `a`, "
            "of which there are `size(a)`, and then compose."
        )

    each = partial(_always, "A tuple is a by-mode tiler: divide mode i of `a` by its i-th layout.")
    zipped = partial(_always, "Gather every mode's tile into mode 0, and every rest into mode 1.")
    for _ in range(COUNT // 2):
        a = any_layout(rng)
        yield Problem("logical_divide", (a, tiler_for(rng, a)), explain, (0, 0))
    for _ in range(COUNT // 10):
        ragged = Layout(int(rng.integers(5, 20)), int(rng.integers(1, 4)))
        yield Problem("logical_divide", (ragged, Layout(4, 1)), explain, (0, 0))
    matrix = Layout((4, 6), (6, 1)), (Layout(2, 1), Layout(3, 1))
    for a, tiler in (matrix, *(by_mode(rng) for _ in range(COUNT // 3))):
        yield Problem("logical_divide", (a, tiler), each, ((0, 0),) * len(tiler))
        yield Problem("zipped_divide", (a, tiler), zipped, ((0,) * len(tiler),) * 2)


def product_problems(rng: Generator) -> Iterator[Problem]:
    def explain(tile: Layout, got: Layout, want: Layout) -> str:
        if len(modes(got)) != 2 or not agree(modes(got)[0], tile, 0):
            return "The result has two modes, and mode 0 is the tile itself."
        return (
            "The tile's complement lists the free places, and the arrangement chooses among them. "
            "It may skip some, so there must be `cosize(arrangement)` places."
        )

    blocked = partial(_always, "Mode i pairs the tile's mode i, first, with the copies' mode i.")
    # Here the arrangement skips places, and there are gaps inside the tile.
    skipping = Layout(2, 2), Layout(2, 2)
    yield Problem("logical_product", skipping, partial(explain, skipping[0]), (0, 0))
    for _ in range(COUNT // 2):
        inside, free = choose(rng, digits_of(rng, any_layout(rng, 3)))
        places, _ = choose(rng, [*free, int(rng.integers(2, 4)), 2])
        tile = nest(rng, inside)
        yield Problem("logical_product", (tile, nest(rng, places)), partial(explain, tile), (0, 0))
        pair = nest(rng, inside, rank=2), nest(rng, places, rank=2)
        yield Problem("blocked_product", pair, blocked, (0, 0))


def _always(advice: str, got: Any, want: Any) -> str:
    return advice
