"""The DSL's swizzles. A swizzle only XORs bits, so what it does to each single bit tells all."""

from typing import Any

import cutlass.cute as cute

from cutecamp_tools.models.ownership import traced

OFFSET_BITS = 10
BITS, BASES, SHIFTS = range(6), range(5), range(7)
TILES = {
    "8 × 64 FP16, 16 bytes a lane": (8, 64, 2, 16),
    "8 × 32 FP16, 16 bytes a lane": (8, 32, 2, 16),
    "8 × 128 FP16, 16 bytes a lane": (8, 128, 2, 16),
    "16 × 32 FP32, 8 bytes a lane": (16, 32, 4, 8),
    "32 × 32 FP32, 4 bytes a lane": (32, 32, 4, 4),
}
"""Rows, columns, bytes in an element, and bytes in an access. The rows make one phase."""


def _images(bits: int, base: int, shift: int) -> list[int]:
    identity = cute.make_layout(2**OFFSET_BITS)
    swizzled = cute.make_composed_layout(cute.make_swizzle(bits, base, shift), 0, identity)
    return [swizzled(1 << bit) for bit in range(OFFSET_BITS)]


def data() -> dict[str, Any]:
    swizzles = [(b, m, s) for b in BITS for m in BASES for s in SHIFTS if s >= b]
    images = traced(lambda: {f"{b},{m},{s}": _images(b, m, s) for b, m, s in swizzles})
    return {"tiles": TILES, "ranges": [list(BITS), list(BASES), list(SHIFTS)], "swizzles": images}
