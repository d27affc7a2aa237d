"""Is `swiglu` short of cycles, or of clock? It counts both while the GPU is at its power limit.

    python benchmarks/power_limit.py

A profiler runs one launch on a cool chip, where memory is slow beside the clock, so it counts
stalls that a long run does not have. Here the SMs' own counters are read around many launches.
"""

import statistics
from collections.abc import Callable

import torch
import triton
import triton.language as tl
from torch.nn.functional import linear, silu

from cutecamp_kernels import swiglu
from cutecamp_kernels.launch import sm_count
from cutecamp_kernels.tuned.choice import PRODUCTS

M, N, K = 8192, 14336, 4096
TURNS = {"short turns": (40, 0, 6), "long turns": (5, 60, 240)}
"""Rounds, and the calls of one turn that are not timed and that are."""


@triton.jit
def read_counters(counters: tl.tensor) -> None:
    unused = tl.zeros([1], tl.int32)
    sm = tl.inline_asm_elementwise("mov.u32 $0, %smid;", "=r,r", [unused], tl.int32, False, 1)
    now = tl.inline_asm_elementwise("mov.u64 $0, %clock64;", "=l,r", [unused], tl.int64, False, 1)
    tl.store(counters + sm, now)


def turn(work: Callable[[], object], untimed: int, timed: int) -> tuple[float, float]:
    """The cycles and the milliseconds of one call."""
    counters = torch.zeros(2, sm_count(), dtype=torch.int64, device="cuda")
    events = [torch.cuda.Event(enable_timing=True) for _ in counters]
    for calls, event, row in zip((untimed, timed), events, counters, strict=True):
        for _ in range(calls):
            work()
        read_counters[(8 * sm_count(),)](row)  # Enough blocks that every SM gets one.
        event.record()
    cycles = float((counters[1] - counters[0]).median())
    return cycles / timed, events[0].elapsed_time(events[1]) / timed


def main() -> None:
    x, gate, up = (torch.randn(rows, K, dtype=torch.bfloat16, device="cuda") for rows in (M, N, N))
    field: dict[str, Callable[[], object]] = {
        "swiglu": lambda: swiglu(x, gate, up),
        "eager": lambda: silu(linear(x, gate)) * linear(x, up),
    }
    least = 2 * M * N * K / (sm_count() * PRODUCTS)
    print(f"{torch.cuda.get_device_name()}: the multiply-adds alone are {least / 1e6:.3f} M cycles")
    for work in field.values():
        turn(work, 1, 100)
    for title, (rounds, *calls) in TURNS.items():
        samples = [[turn(work, *calls) for work in field.values()] for _ in range(rounds)]
        print(f"In {title}:")
        for name, turns in zip(field, zip(*samples, strict=True), strict=True):
            cycles, ms = map(statistics.median, zip(*turns, strict=True))
            print(
                f"  {name:<7}{cycles / 1e6:.3f} M cycles, {ms:.3f} ms, {cycles / ms / 1e3:.0f} MHz"
            )


if __name__ == "__main__":
    main()
