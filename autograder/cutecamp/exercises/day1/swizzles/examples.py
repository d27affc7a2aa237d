"""The CPU checks of lab 1.2: swizzles, wavefronts and a thread's share of a tile."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from cutecamp.checks.function import SHOWN, Example
from cutecamp.core.attempt import Attempt
from cutecamp.core.exercise import Check, Kind
from cutecamp.errors import Failure
from cutecamp.worker.references import in_worker
from cutecamp_tools import layouts
from cutecamp_tools.layouts import Layout, Swizzled
from cutecamp_tools.models import banks

with in_worker():
    from cutecamp.worker.tasks import functions

ROWS = 32
SHARE_TILE, SHARE_THREADS = (8, 16), (4, 8)


def swizzle_examples(rng: Generator) -> Iterator[Example]:
    def swizzled(bits: int, base: int, shift: int, offset: int) -> int:
        return int(layouts.offsets(Swizzled((bits, base, shift), offset, Layout(1, 0)))[0])

    cases = [(1, 0, 1, 2), (1, 0, 1, 3), (1, 0, 1, 4), (1, 1, 1, 4), (2, 0, 3, 24), (0, 2, 3, 99)]
    for _ in range(60):
        bits, base, more = map(int, rng.integers(0, 5, 3))
        cases.append((bits, base, bits + more, int(rng.integers(2**14))))
    for bits, base, shift, offset in cases:
        want = swizzled(bits, base, shift, offset)
        yield Example(
            "swizzle",
            (bits, base, shift, offset),
            want,
            f"In binary, {offset:b} should become {want:b}: the {bits} bits from bit "
            f"{base + shift} up are XORed into those from bit {base} up.",
            (
                (offset | offset ^ want, "A bit that is set must flip too: use XOR, not OR."),
                (offset ^ offset >> base + shift << base, "Only `bits` bits take part: mask them."),
                (swizzled(bits, 0, base + shift, offset), "The lowest `base` bits never change."),
            ),
        )


def wavefront_examples(rng: Generator) -> Iterator[Example]:
    phases = "Wide accesses are served in phases of 128 // width lanes. Add up the phases."
    patterns = [
        (4, 1, "32 neighbouring words lie in 32 banks. The bank is address // 4 % 32."),
        (4, 2, "The cost is the longest queue at any one bank."),
        (4, 32, "The cost is the longest queue at any one bank."),
        (4, 33, "The bank is address // 4 % 32."),
        (4, 0, "Lanes that want the same word share one delivery: count different words."),
        *((width, step, phases) for width in (8, 16) for step in (1, 2, 8, 9)),
    ]
    for width, step, hint in patterns:
        addresses = [lane * step * width for lane in range(32)]
        call = f"wavefronts([{step * width} * lane for lane in range(32)], {width})"
        yield _wavefronts(addresses, width, hint, call)
    # Over the whole warp these are spread evenly; inside each phase they all collide.
    across = [lane % 8 * 128 + lane // 8 * 16 for lane in range(32)]
    yield _wavefronts(across, 16, phases)
    for width in (4, 8, 16) * 10:
        places = rng.choice(96, 32, replace=width == 4) * width
        yield _wavefronts(places.tolist(), width, phases if width > 4 else patterns[4][2])


def _wavefronts(addresses: list[int], width: int, hint: str, call: str | None = None) -> Example:
    def draw(_: Any) -> Any:
        from cutecamp_tools.figures.day1.bank_figures import draw_access

        return partial(draw_access, addresses, width)

    want = banks.wavefronts(addresses, width)
    extra = (banks.conflicts(addresses, width), "That counts the conflicts. Count every pass.")
    return Example("wavefronts", (addresses, width), want, hint, (extra,), call, draw)


@dataclass(frozen=True, kw_only=True)
class SwizzleDesignCheck(Check):
    """Any swizzle passes that keeps vectors whole and costs nothing in the bank model."""

    kind: ClassVar[Kind] = "correct"

    def run(self, attempt: Attempt) -> str:
        tiles = [
            (row_bytes // itemsize, itemsize, width)
            for row_bytes, width, itemsize in product(
                (128, 256, 512, 64, 32), (4, 16, 8), (4, 2, 1)
            )
        ]
        with attempt.session() as session:
            for tile in tiles:
                call = f"design_swizzle{tile}"
                try:
                    got = session.call(
                        functions.call,
                        function="design_swizzle",
                        arguments=tile,
                    )
                except Failure as failure:
                    raise Failure(f"In `{call}`:\n{failure}") from None
                _judge_design(f"`{call}` gave {repr(got)[:SHOWN]}.", got, *tile)
        return f"All {len(tiles)} tiles are free of conflicts, by rows and by columns."


def _judge_design(said: str, got: Any, columns: int, itemsize: int, width: int) -> None:
    if not (
        isinstance(got, tuple | list)
        and len(got) == 3
        and all(isinstance(number, int) and 0 <= number <= 16 for number in got)
    ):
        raise Failure(f"{said} Return (B, M, S), three integers from 0 to 16.")
    bits, base, shift = got
    if shift < bits:
        raise Failure(f"{said} S must be at least B, or the two groups of bits overlap.")
    rows = Layout((ROWS, columns), (columns, 1))
    layout, vector = Swizzled((bits, base, shift), 0, rows), width // itemsize
    if bits and 2**base < vector:
        raise Failure(
            f"{said} That breaks up a lane's {vector} elements. A swizzle moves runs of 2^M "
            "elements, and M counts elements, not bytes."
        )
    # A row needs no test: a swizzle only permutes each aligned 128 bytes, or moves them whole.
    starts = layouts.table(layout)[:, ::vector] * itemsize
    column = int(np.argmax([banks.conflicts(lanes, width) for lanes in starts.T]))
    if extra := banks.conflicts(starts[:, column], width):
        took = banks.wavefronts(starts[:, column], width)
        if 2**base > vector:
            advice = "M is too large: the rows can reach only some of the banks."
        elif columns * itemsize < 128:
            advice = "Several of these rows share a 128-byte line. Read the bits that count lines."
        elif 2 ** (base + shift) != columns:
            advice = "The bits that are read, from bit M + S up, should be the row number's lowest."
        else:
            advice = f"2^B must reach the {128 // width} lanes of a phase."
        raise Failure(
            f"{said} Reading column {column} takes {took} wavefronts, and {took - extra} would "
            f"do.\n{advice}",
            partial(_draw_design, {"no swizzle": rows, "yours": layout}, itemsize, width, column),
        )


def _draw_design(named: dict[str, Any], itemsize: int, width: int, column: int) -> Any:
    from cutecamp_tools.figures.day1.bank_figures import draw_banks

    return draw_banks(named, itemsize, width, column)


def share_examples(rng: Generator) -> Iterator[Example]:
    edge = "Part of this share lies outside the matrix. Test each element's own coordinate."
    cases = [
        ((8, 16), (0, 0), 0, "`local_partition` lays the 4 × 8 threads over the tile, repeatedly."),
        ((8, 16), (0, 0), 9, "Thread 9 sits at (1, 1) of the thread layout."),
        ((16, 48), (1, 2), 9, "Cut the same tile out of A, of B and of the coordinates."),
        ((8, 10), (0, 0), 3, edge),
        ((5, 16), (0, 0), 9, edge),
    ]
    moved = f"{edge} Coordinates must count from the matrix's corner, not from the tile's."
    cases.append(((13, 26), (1, 1), 10, moved))
    for _ in range(40):
        m, n = map(int, rng.integers(1, 50, 2))
        last = ((m - 1) // SHARE_TILE[0], (n - 1) // SHARE_TILE[1])
        cases.append(((m, n), last, int(rng.integers(32)), moved))
    for shape, tile, thread, hint in cases:
        place = divmod(thread, SHARE_THREADS[1])
        spans = (
            range(number * side + first, min((number + 1) * side, extent), step)
            for extent, number, side, first, step in zip(
                shape, tile, SHARE_TILE, place, SHARE_THREADS, strict=True
            )
        )
        share = list(product(*spans))
        call = f"copy_share on {shape[0]} × {shape[1]} matrices, tile {tile}, thread {thread}"
        yield Example(
            "copy_share",
            (shape, tile, thread),
            [f"B{list(at)} = A{list(at)}" for at in share],
            hint,
            shown_as=call,
        )
