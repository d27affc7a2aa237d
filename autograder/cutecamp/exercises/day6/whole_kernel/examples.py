"""Examples for lab 6.3's host-side exercises: `can_implement`, and the choice of a kernel."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from numpy.random import Generator

from cutecamp.checks.function import Example

KB = 1024
_KERNEL = {
    "design": "cooperative",
    "stream_k": False,
    "tile": (128, 256, 64),
    "stages": 4,
    "epilogue_bytes": 32 * KB,
}
_PING_PONG: dict[str, Any] = {
    "design": "ping-pong",
    "tile": (128, 192, 64),
    "stages": 5,
    "epilogue_bytes": 24 * KB,
}
_RULES = ("alignment", "major", "tile", "registers", "shared memory", "scheduler")
_BYTES = "TMA's 16 is in bytes, and strides are in elements of each matrix's own size."
_ROWS = "A cooperative consumer has half of the tile's rows, and a ping-pong consumer all of them."
_BARRIERS = "A stage also has two mbarriers of 8 bytes, and the epilogue has its own buffers."
_K_STEP = "One WGMMA takes 32 bytes of K, whatever the type."

Kernel = tuple[str, int, int, int]
Shape = tuple[int, int, int]


def _pair(broken: list[str], hint: str, itemsize: int = 2, **changes: Any) -> Example:
    """The library's kernel and tidy matrices, but for `changes`."""
    matrices = [
        {"itemsize": size, "address": 4096, "strides": (1024, 1)} | changes.pop(name, {})
        for name, size in zip("abd", (itemsize, itemsize, 2), strict=True)
    ]
    return Example("can_implement", (_KERNEL | changes, *matrices), broken, hint)


def rule_examples(rng: Generator) -> Iterator[Example]:
    odd = 2 * int(rng.integers(20, 200)) + 1
    yield _pair([], "This is the library's own kernel. Return an empty list.")
    yield _pair([], _ROWS, **_PING_PONG)
    for name in "abd":
        yield _pair([], _BYTES, 2, **{name: {"strides": (8 * odd, 1), "address": 16 * odd}})
    for name, change, hint in (
        *((x, {"strides": (4 * odd, 1)}, _BYTES) for x in "abd"),
        *((x, {"address": 8 * odd}, "Each matrix's address must be aligned too.") for x in "abd"),
    ):
        yield _pair(["alignment"], hint, 2, **{name: change})
    yield _pair([], _BYTES, d={"itemsize": 4, "strides": (4 * odd, 1)})
    yield _pair(["alignment"], _BYTES, 1, a={"strides": (8 * odd, 1)})

    transposed = {"strides": (1, 16 * odd)}
    major = "WGMMA reads MN-major operands only if they are 16-bit. D is no operand of it."
    yield _pair([], major, a=transposed, b=transposed)
    yield _pair(["alignment"], "TMA needs one stride of 1.", a={"strides": (1024, 8)})
    either = "Either stride may be the 1. Test the other."
    yield _pair(["alignment"], either, b={"strides": (1, 4 * odd)})
    yield _pair(["major"], major, 1, a=transposed)
    yield _pair(["major"], major, 1, a=transposed, b=transposed)
    yield _pair(["major"], major, 4, b=transposed, tile=(128, 256, 32))
    yield _pair([], major, 1, d=transposed)

    yield _pair(["tile"], _ROWS, tile=(64, 256, 64))
    yield _pair(["tile"], _ROWS, tile=(192, 128, 64))
    yield _pair([], _ROWS, design="ping-pong", tile=(64, 256, 64))
    for n, broken in ((8 * int(rng.integers(1, 16)) + 4, ["tile"]), (264, ["tile"]), (104, [])):
        yield _pair(broken, "WGMMA's N is a multiple of 8, up to 256.", tile=(128, n, 32))
    yield _pair([], _K_STEP, tile=(128, 256, 16))
    yield _pair(["tile"], _K_STEP, 1, tile=(128, 256, 16))
    yield _pair([], _K_STEP, 4, tile=(128, 256, 8))

    yield _pair(["registers"], _ROWS, design="ping-pong")
    yield _pair([], _ROWS, tile=(256, 192, 32))
    yield _pair(["registers"], "Leave `SPARE` beside the accumulator.", tile=(256, 200, 32))

    yield _pair(["shared memory"], _BARRIERS, stages=5)
    yield _pair([], "An FP8 stage is half the size of an FP16 one.", 1, stages=8)
    yield _pair([], _BARRIERS, epilogue_bytes=35 * KB - 64)
    yield _pair(["shared memory"], _BARRIERS, epilogue_bytes=35 * KB - 56)

    stream_k = "Stream-K goes with the cooperative kernel only."
    yield _pair([], stream_k, stream_k=True)
    yield _pair(["scheduler"], stream_k, 2, stream_k=True, **_PING_PONG)
    yield _pair(
        list(_RULES),
        "Report every broken rule, in the order of the table.",
        1,
        a={"strides": (1, odd)},
        design="ping-pong",
        stream_k=True,
        tile=(128, 260, 128),
        stages=6,
    )


COOPERATIVE, PING_PONG = ("cooperative", 128, 256, 2000), ("ping-pong", 128, 192, 2800)
STREAM_K, SMALL = ("stream-k", 128, 256, 2000), ("cooperative", 128, 128, 1000)
_HINTS = {
    "cooperative": "The busiest SM does a mainloop and an epilogue for each wave. Round the "
    "tiles, the K blocks and the waves up.",
    "ping-pong": "Draw three tiles. Mainloops can't overlap each other, and nor can epilogues, so "
    "the longer sets the pace. The first mainloop and the last epilogue overlap nothing.",
    "stream-k": "Share out the K blocks of all tiles, rounding up. Add `FIX_UP` K blocks, and an "
    "epilogue for each wave.",
}


def _simulate(shape: Shape, kernel: Kernel) -> int:
    """Follow the first SM, which is never less busy than another."""
    design, tile_m, tile_n, epilogue = kernel
    m, n, k = (
        len(range(0, size, by)) for size, by in zip(shape, (tile_m, tile_n, 64), strict=True)
    )
    k_block, own_tiles = tile_m * tile_n // 32, range(0, m * n, 132)
    if design == "stream-k":
        return (len(range(0, m * n * k, 132)) + 16) * k_block + len(own_tiles) * epilogue
    free = [0, 0] if design == "ping-pong" else [0]
    multiplied = stored = 0
    for _ in own_tiles:
        multiplied = max(multiplied, free.pop(0)) + k * k_block
        stored = max(stored, multiplied) + epilogue
        free.append(stored)
    return stored


def choice_examples(rng: Generator) -> Iterator[Example]:
    kernels = [COOPERATIVE, PING_PONG, STREAM_K, SMALL]
    shapes: list[Shape] = [
        (128, 192, 64),
        (4096, 4096, 4096),
        (8192, 8192, 512),
        (8192, 8192, 128),
        (1536, 3072, 16384),
        (1024, 2048, 1024),
    ]
    for m, n, k in rng.integers(1, 1200, (6, 3)).tolist():
        shapes.append((8 * m + 1, 8 * n, 8 * k))
    for kernel, shape in product(kernels, shapes):
        yield Example("cycles", (shape, kernel), _simulate(shape, kernel), _HINTS[kernel[0]])
    hint = "Return the kernel itself: the one with the fewest cycles, and of equals the first."
    for shape in shapes:
        times = [_simulate(shape, kernel) for kernel in kernels]
        yield Example("choose", (shape, kernels), kernels[times.index(min(times))], hint)
    equals = [("ping-pong", *COOPERATIVE[1:]), COOPERATIVE]
    yield Example("choose", ((128, 256, 64), equals), equals[0], hint)
