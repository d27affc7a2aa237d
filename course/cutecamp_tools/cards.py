"""Three cards from the data sheets: dense FP16 with FP32 sums, and the limits of one SM."""

from typing import TypedDict

KB = 1024


class Card(TypedDict):
    sms: int
    peak_flops: float
    bandwidth: float
    """Bytes a second, to and from device memory."""
    shared_per_block: int
    sm: dict[str, int]
    """What one SM can hold at once: blocks, threads, registers and bytes of shared memory."""


def _sm(blocks: int, threads: int, shared: int) -> dict[str, int]:
    return {"blocks": blocks, "threads": threads, "registers": 65536, "shared": shared}


CARDS: dict[str, Card] = {
    "H100": Card(
        sms=132, peak_flops=989e12, bandwidth=3.35e12,
        shared_per_block=227 * KB, sm=_sm(32, 2048, 228 * KB),
    ),
    "A100": Card(
        sms=108, peak_flops=312e12, bandwidth=2.039e12,
        shared_per_block=163 * KB, sm=_sm(32, 2048, 164 * KB),
    ),
    "RTX 3090": Card(
        sms=82, peak_flops=71e12, bandwidth=0.936e12,
        shared_per_block=99 * KB, sm=_sm(16, 1536, 100 * KB),
    ),
}  # fmt: skip
"""The H100 and the A100 are the 80 GB SXM models."""
