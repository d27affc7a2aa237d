"""The examples of lab 2.3's four exercises that need no GPU."""

from collections.abc import Iterator
from dataclasses import astuple
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from cutecamp.checks.function import Example
from cutecamp.errors import Picture
from cutecamp.exercises.day2.tma_in_depth import tensor_maps
from cutecamp_tools import layouts
from cutecamp_tools.figures.day2 import tma_figures
from cutecamp_tools.models import mbarrier, tma

Sizes = tuple[int, ...]
Plain = tuple[Sizes, Sizes]


def layouts_for(descriptor: tma.Descriptor, modes: Sizes, tiled: int) -> tuple[Plain, Plain]:
    """The tensor's and the tile's layouts that give this descriptor.

    Dimension `i` becomes mode `modes[i]`. The tile has the first `tiled` modes.
    """
    steps = (1, *(stride // descriptor.itemsize for stride in descriptor.strides))
    packed = np.cumprod((1, *descriptor.box)).tolist()

    def by_mode(values: Any, count: int = len(modes)) -> Sizes:
        return tuple(values[modes.index(mode)] for mode in range(count))

    return (
        (by_mode(descriptor.dims), by_mode(steps)),
        (by_mode(descriptor.box, tiled), by_mode(packed, tiled)),
    )


def field_problems(rng: Generator) -> Iterator[tuple[tma.Descriptor, Sizes, int]]:
    """Each starts from the right answer, and `layouts_for` works backwards to the question."""
    yield tma.Descriptor(2, (200, 96), (400,), (32, 16), 0), (0, 1), 2
    yield tma.Descriptor(2, (200, 96), (416,), (64, 32), 128), (1, 0), 2
    yield tma.Descriptor(4, (70, 50), (320,), (8, 16), 32), (1, 0), 2
    yield tma.Descriptor(2, (96, 200, 5), (192, 38400), (32, 64, 1), 64), (1, 0, 2), 2
    yield tma.Descriptor(2, (96, 200, 6), (1152, 192), (64, 8, 2), 128), (2, 0, 1), 3
    for _ in range(10):
        rank, itemsize = int(rng.integers(2, 6)), int(rng.choice([1, 2, 4]))
        tiled, swizzle = int(rng.integers(2, min(rank, 3) + 1)), int(rng.choice(tma.SWIZZLES))
        dims = (int(rng.integers(130, 300)), *map(int, rng.integers(17, 40, rank - 1)))
        strides, step = [0] * (rank - 1), 16 * (dims[0] * itemsize // 16 + 1)
        for i in rng.permutation(rank - 1):  # The order in global memory is not the box's.
            strides[i], step = step, step * dims[i + 1]
        sides = (int(rng.choice([8, 16])), 2)[: tiled - 1]
        box = ((swizzle or 16) // itemsize, *sides, *[1] * (rank - tiled))
        modes = (*map(int, rng.permutation(tiled)), *range(tiled, rank))
        yield tma.Descriptor(itemsize, dims, tuple(strides), box, swizzle), modes, tiled


def field_examples(rng: Generator) -> Iterator[Example]:
    for descriptor, modes, tiled in field_problems(rng):
        itemsize, dims, strides, box, swizzle = astuple(descriptor)
        gmem, tile = layouts_for(descriptor, modes, tiled)
        bits = tma.SWIZZLES.index(swizzle)
        smem = layouts.Swizzled((bits, 4, 3), 0, layouts.Layout(*tile))
        in_elements = tuple(stride // itemsize for stride in strides)
        spans = "Swizzle<B,4,3> spans 16 · 2^B bytes, and B = 0 means none: 0."
        yield Example(
            "descriptor_fields",
            (gmem, tile, bits, itemsize),
            (dims, strides, box, swizzle),
            f"TMA's dimensions are the modes {modes}: first the tile's, from its smallest stride "
            "in shared memory to its largest, and then the others, each with a box side of 1.",
            (
                ((dims, in_elements, box, swizzle), "A descriptor's strides are in bytes."),
                ((dims, (itemsize, *strides), box, swizzle), "Dimension 0 has no stride field."),
                ((dims, strides, box, bits), spans),
                ((dims, strides, box, 16), spans),
            ),
            shown_as=f"descriptor_fields({layouts.Layout(*gmem)}, {smem}, {itemsize})",
            draw=partial(_both_descriptors, descriptor),
        )


def _both_descriptors(right: tma.Descriptor, got: Any) -> Picture:
    try:
        dims, strides, box, swizzle = got
        sizes = (tuple(map(int, field)) for field in (dims, strides, box))
        yours = tma.Descriptor(right.itemsize, next(sizes), next(sizes), next(sizes), swizzle)
    except (TypeError, ValueError):
        return partial(tma_figures.draw, {"Right": right})
    return partial(tma_figures.draw, {"Yours": yours, "Right": right})


def rule_examples(rng: Generator) -> Iterator[Example]:
    """The cases that the driver has been asked about, and more of their kind."""
    fresh = tensor_maps.boundary_cases(int(rng.integers(1, 2**31)), rounds=1)
    for fields in tensor_maps.boundary_cases() + fresh:
        (name,) = tensor_maps.broken_rules(fields) or ["ok"]
        too_strict = tuple(
            (rule, f"The driver accepts this. {advice} That is all the rule asks.")
            for rule, advice in tensor_maps.ADVICE.items()
        )
        written = ", ".join(f"{field}={value}" for field, value in fields._asdict().items())
        yield Example(
            "refusal",
            tuple(fields),
            name,
            tensor_maps.ADVICE.get(name, 'Return "ok" for a descriptor that keeps every rule.'),
            too_strict if name == "ok" else (),
            shown_as=f"refusal({written})",
        )


def source_examples(rng: Generator) -> Iterator[Example]:
    edge = "Test each coordinate against 0 and against its dimension's size, not its stride."
    xor = "The swizzle XORs bits 7 and up of the byte offset into bits 4 and up: {} of them."
    matrix = partial(tma.Descriptor, 2, (100, 20), (224,))
    loads = [
        (matrix((16, 4)), (0, 0), "The box is packed, with dimension 0 running fastest."),
        (matrix((16, 4)), (32, 5), "Add the corner to the position within the box."),
        (matrix((16, 4)), (88, 18), edge),
        (matrix((16, 4)), (-8, -1), edge),
        (matrix((64, 16), 128), (16, 3), xor.format(3)),
        (matrix((32, 16), 64), (80, 8), xor.format(2)),
        (tma.Descriptor(4, (30, 20), (128,), (8, 16), 32), (24, 2), xor.format(1)),
        (
            tma.Descriptor(1, (50, 9, 4), (256, 64), (32, 4, 3), 32),
            (32, int(rng.integers(7)), 2),
            "There can be up to five dimensions.",
        ),
    ]
    for descriptor, corner, hint in loads:
        found = tma.sources(descriptor, corner)
        for slot in np.sort(rng.choice(len(found), 64, replace=False)):
            offset = int(slot) * descriptor.itemsize
            names = (*vars(descriptor), "corner", "offset")
            arguments = (*astuple(descriptor), corner, offset)
            written = ", ".join(map("{}={}".format, names, arguments))
            yield Example(
                "source",
                arguments,
                int(found[slot]),
                hint,
                shown_as=f"source({written})",
                draw=partial(_marked_load, descriptor, corner, offset),
            )


def _marked_load(descriptor: tma.Descriptor, corner: Sizes, offset: int, _: Any) -> Picture | None:
    return partial(tma_figures.draw_load, descriptor, corner, offset) if len(corner) == 2 else None


def barrier_examples(rng: Generator) -> Iterator[Example]:
    arrive, expect, land = ("arrive", 0), ("expect", 2048), ("land", 1024)
    scripts = [
        (2, [arrive, arrive], "A phase is complete when its last arrival is in."),
        (1, [expect, land, land], "`expect` also arrives, and the phase needs every byte too."),
        (2, [arrive] * 5, "When a phase completes, the count of arrivals starts afresh."),
        (2, [expect, land, land, arrive], "Bytes alone do not complete a phase."),
        (1, [land, land, expect], "Bytes can land first: the byte count then goes below zero."),
        (1, [land, land, ("expect", 1024)], "The byte count must be 0, not just 0 or less."),
        (1, [("expect", 1024), land, land, expect, land], "Surplus bytes go to the next phase."),
    ]
    for count in (1, 2, 3, 4):
        events = []
        for _ in range(2):
            one_phase = [expect, land, land, *[arrive] * (count - 1)]
            events += [one_phase[i] for i in rng.permutation(len(one_phase))]
        scripts.append((count, events, "Look for a complete phase after every kind of event."))
    for count, events, hint in scripts:
        history = [state.phase for state in mbarrier.run(count, events)[1:]]
        draw = partial(_barrier_picture, count, events)
        yield Example("completed_phases", (count, events), history, hint, draw=draw)
    for completed in (0, 1, 2, 3, int(rng.integers(4, 99))):
        for parity in (0, 1):
            yield Example(
                "wait_passes",
                (completed, parity),
                mbarrier.State(completed, 1, 0).passes(parity),
                "A wait blocks just while the phase in progress has the parity that it names.",
            )


def _barrier_picture(count: int, events: list[mbarrier.Event], _: Any) -> Picture:
    return partial(mbarrier.draw, count, events)
