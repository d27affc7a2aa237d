"""Is a kernel short of cycles, or of clock? It counts both while the GPU is at its power limit.

    python benchmarks/power_limit.py [swiglu|products|layer]

A profiler runs one launch on a cool chip, where memory is slow beside the clock, so it counts
stalls that a long run does not have. Here the SMs' own counters are read around many launches.
Contenders that take short turns share one clock. In long turns each settles at its own.
"""

import argparse
import random
import statistics
from collections.abc import Callable
from functools import partial

import torch
import triton
import triton.language as tl
from torch.nn.functional import silu

from cutecamp_kernels import linear, swiglu
from cutecamp_kernels._sum_of_products import sum_of_products
from cutecamp_kernels.launch import sm_count
from cutecamp_kernels.tuned.choice import PRODUCTS
from cutecamp_tools.transformer import timing

M, N, K = 8192, 14336, 4096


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


def compare(field: dict[str, Callable[[], object]], rounds: int, untimed: int, timed: int) -> None:
    """Medians over the rounds, each of which has an order of its own."""
    samples: dict[str, list[tuple[float, float]]] = {name: [] for name in field}
    for _ in range(rounds):
        for name in random.sample(list(field), len(field)):
            samples[name].append(turn(field[name], untimed, timed))
    print(f"In {rounds} turns of {timed} calls, after {untimed} untimed:")
    for name, turns in samples.items():
        cycles, times = zip(*turns, strict=True)
        count, ms = statistics.median(cycles), statistics.median(times)
        print(
            f"  {name:<22}{count / 1e6:.3f} M cycles at {count / ms / 1e3:.0f} MHz, {ms:.3f} ms "
            f"(mean {statistics.mean(times):.3f} ± {statistics.stdev(times) / rounds**0.5:.3f})"
        )


def gated_product() -> None:
    x, gate, up = (torch.randn(rows, K, dtype=torch.bfloat16, device="cuda") for rows in (M, N, N))
    field: dict[str, Callable[[], object]] = {
        "swiglu": lambda: swiglu(x, gate, up),
        "eager": lambda: silu(x @ gate.T) * (x @ up.T),
    }
    least = 2 * M * N * K / (sm_count() * PRODUCTS)
    print(f"The multiply-adds alone are {least / 1e6:.3f} M cycles.")
    for work in field.values():
        turn(work, 1, 100)
    compare(field, rounds=40, untimed=1, timed=6)
    compare(field, rounds=5, untimed=60, timed=240)


def products() -> None:
    """`linear`'s choice, which takes the fewest cycles, beside the square waves of training."""
    for m, n, k in ((M, K, N), (N, K, M), (M, 3584, 18944), (16384, 2048, 8192)):
        x, weight = (torch.randn(rows, k, dtype=torch.bfloat16, device="cuda") for rows in (m, n))
        field: dict[str, Callable[[], object]] = {
            "linear": partial(linear, x, weight),
            "square waves": partial(sum_of_products, (x, weight)),
        }
        times = [turn(work, 1, 300)[1] for work in field.values()]
        second = round(1e3 / times[-1])
        print(f"{m}×{n}×{k}")
        compare(field, rounds=5, untimed=second // 6, timed=second)


def layer() -> None:
    from cutecamp_kernels.llama import use_kernels

    step = partial(timing.step, dtype=torch.bfloat16)
    steps = {
        "torch.compile": step(compiled=True),
        "the library": step(use_kernels),
        "the library, compiled": step(use_kernels, compiled=True),
    }
    timing.require_agreement(steps)
    compare({**steps}, rounds=96, untimed=4, timed=4)
    compare({**steps}, rounds=20, untimed=15, timed=60)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    studies = {"swiglu": gated_product, "products": products, "layer": layer}
    parser.add_argument("study", nargs="?", choices=studies, default="swiglu")
    studies[parser.parse_args().study]()
