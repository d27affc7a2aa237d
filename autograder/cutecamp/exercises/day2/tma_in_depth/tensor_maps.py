"""What `cuTensorMapEncodeTiled` accepts, and descriptors on both sides of each of its rules.

The rules are those of a tiled map with no interleaving and element strides of 1. The study
`tensor-map-verdicts` puts `boundary_cases` to the driver, and a test compares the two.
"""

import math
import random
import zlib
from collections.abc import Iterator
from typing import NamedTuple

MAX_BOX_BYTES = 228 * 1024
ROUNDS = 6


class TensorMap(NamedTuple):
    """Dimensions are innermost first. Strides are in bytes, and there is none for the first."""

    address: int
    itemsize: int
    dims: tuple[int, ...]
    strides: tuple[int, ...]
    box: tuple[int, ...]
    swizzle: int
    """The bytes that it spans: 0, 32, 64 or 128."""


ADVICE = {
    "rank": "A descriptor has 1 to 5 dimensions.",
    "address": "The address must be a multiple of 16.",
    "dims": "Each dimension is from 1 to 2³², both ends included.",
    "strides": "Each stride is a multiple of 16 bytes, and below 2⁴⁰.",
    "box": "Each side of the box is from 1 to 256 elements.",
    "row": "A row of the box, `box[0]` elements, must be a multiple of 16 bytes.",
    "swizzle": "With a swizzle, a row of the box may be no more bytes than the swizzle spans.",
    "size": "The whole box may be no more than 228 KB.",
}


def broken_rules(fields: TensorMap) -> list[str]:
    """The names of the rules that these fields break, in the order of `ADVICE`."""
    address, itemsize, dims, strides, box, swizzle = fields
    kept = {
        "rank": len(dims) in range(1, 6),
        "address": address & 15 == 0,
        "dims": all(size in range(1, 2**32 + 1) for size in dims),
        "strides": all(stride in range(0, 2**40, 16) for stride in strides),
        "box": all(side in range(1, 257) for side in box),
        "row": box[0] * itemsize & 15 == 0,
        "swizzle": box[0] * itemsize <= (swizzle or math.inf),
        "size": math.prod(box) * itemsize <= MAX_BOX_BYTES,
    }
    return [name for name, holds in kept.items() if not holds]


def boundary_cases(seed: int = 0, rounds: int = ROUNDS) -> list[TensorMap]:
    """Legal descriptors, each with one field moved to a limit or just past it."""
    rng = random.Random(seed)
    return [case for _ in range(rounds) for case in _near_limits(rng)]


def checksum(cases: list[TensorMap]) -> int:
    """Ties a record of verdicts to the cases that it was made from."""
    return zlib.crc32(repr([tuple(case) for case in cases]).encode())


def _near_limits(rng: random.Random) -> Iterator[TensorMap]:
    def pick(*choices: int) -> int:
        return choices[int(rng.random() * len(choices))]  # `random` is stable across versions.

    def legal(rank: int = 0) -> TensorMap:
        rank, itemsize = rank or pick(2, 3, 4), pick(1, 2, 4, 8)
        dims = tuple(16 * pick(*range(1, 9)) for _ in range(rank))
        strides = tuple(itemsize * math.prod(dims[:i]) for i in range(1, rank))
        box = (pick(16, 32) // itemsize, *(pick(1, 2, 3) for _ in range(rank - 1)))
        return TensorMap(1024, itemsize, dims, strides, box, pick(0, 32, 64, 128))

    def moved(field: str, value: int, first: int = 0) -> TensorMap:
        base = legal()
        values = list(getattr(base, field))
        values[pick(*range(first, len(values)))] = value
        return base._replace(**{field: tuple(values)})  # type: ignore[arg-type]

    def with_row(size: int, swizzle: int, itemsize: int) -> TensorMap:
        return TensorMap(
            1024, itemsize, (512, 64), (4096,), (size // itemsize, pick(1, 8)), swizzle
        )

    yield from (legal(rank) for rank in (1, 2, 5, 6))
    yield from (legal()._replace(address=1024 + offset) for offset in (1, 4, 8, 16, 24, 48))
    yield from (moved("dims", size) for size in (0, 1, 37, 2**32, 2**32 + 1))
    for stride in (0, 8, 16, 4104, 4112, 2**40 - 16, 2**40):
        yield moved("strides", stride)
    yield from (moved("box", side, first=1) for side in (0, 1, 100, 256, 257))
    for size in (8, 16, 24, 48):
        yield with_row(size, 0, pick(1, 2, 4, 8))
    for itemsize, side in ((pick(1, 2), 256), (4, 260), (2, 0)):
        yield with_row(side * itemsize, 0, itemsize)
    for swizzle in (32, 64, 128):
        for size in (swizzle - 16, swizzle, swizzle + 16):
            yield with_row(size, swizzle, pick(1, 2, 4, 8))
    for kilobytes in (227, 228, 229, 256):
        itemsize = pick(1, 2, 4, 8)
        box = (128 // itemsize, kilobytes, 8)
        yield TensorMap(1024, itemsize, (512, 512, 16), (4096, 2**21), box, pick(0, 128))
