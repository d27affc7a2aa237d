"""Day 5: what each change to the K loop is worth. Rates are in TFLOP/s, at 4096³."""

from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import Any
from unittest import mock

import cutlass
import cutlass.cute as cute
import torch
from cutlass import Int32

from answers.day2 import gemm_tma_wgmma
from answers.day5 import gemm_multicast, gemm_own_pipeline, gemm_warp_specialized
from cutecamp.worker.tasks import baselines
from cutecamp.worker.tasks.timer import Contenders, median_seconds
from cutecamp_kernels.launch import CompiledEntry, TensorType

SIDE = 4096
TYPES = [TensorType(torch.float16, 2, 1, 16)] * 3
EVENTS = ("issued", "waiting", "started", "released")
TRACED_STEPS = 16
TRACED_TILE = (0, 6)
"""In the second wave, when blocks no longer move in step."""


def roles() -> dict[str, float]:
    """From four stages on, only one block fits on an SM."""
    field = {"lab 2.3": CompiledEntry(gemm_tma_wgmma.gemm, TYPES)}
    field |= {f"{n} stages": _compile(gemm_warp_specialized, stages=n) for n in (2, 3, 4)}
    return _rates(field)


def changes() -> dict[str, float]:
    """The two rungs have interchangeable `mma` functions: one waits, and one keeps a group back."""
    field = {"one consumer, waiting": _compile(gemm_warp_specialized, stages=6)}
    with mock.patch.object(gemm_multicast, "mma", gemm_warp_specialized.mma):
        field["two consumers, waiting"] = _compile(gemm_multicast, cluster_m=1)
    with mock.patch.object(gemm_warp_specialized, "mma", gemm_multicast.mma):
        field["one consumer, in flight"] = _compile(gemm_warp_specialized, stages=6)
    field["two consumers, in flight"] = _compile(gemm_multicast, cluster_m=1)
    for m, n in ((2, 1), (2, 2)):
        field[f"cluster {m} × {n}"] = _compile(gemm_multicast, cluster_m=m, cluster_n=n)
    return _rates(field)


def depth() -> dict[str, Any]:
    """A sweep over stages, and for two depths the clock of one block at each event."""
    choices = ((64, 2), (64, 3), (64, 4), (32, 4), (32, 8))
    field = {f"{n} × {k}": _compile(gemm_own_pipeline, tile_k=k, stages=n) for k, n in choices}
    return {"rates": _rates(field), "clocks": {str(n): _clocks(n) for n in (2, 4)}}


def _clocks(stages: int) -> dict[str, str]:
    """Cycles since the block's first load. The first consumer warp stands for all of them."""
    clocks = torch.zeros(len(EVENTS), TRACED_STEPS, dtype=torch.int32, device="cuda")
    kernel = _with_stamps(stages, clocks.data_ptr())
    for _ in range(3):
        kernel(*_operands(TRACED_STEPS * gemm_own_pipeline.CONFIG.tile_k))
    rows = (clocks - clocks[0, 0]).tolist()
    return {event: " ".join(map(str, row)) for event, row in zip(EVENTS, rows, strict=True)}


def _with_stamps(stages: int, address: int) -> CompiledEntry:
    @cute.jit
    def stamp(event: cutlass.Constexpr[str], step: Int32) -> None:
        m, n, _ = cute.arch.block_idx()
        thread = 0 if cutlass.const_expr(event == "issued") else 128
        pointer = cute.make_ptr(Int32, address, cutlass.AddressSpace.gmem, assumed_align=4)
        clocks = cute.make_tensor(pointer, cute.make_layout((TRACED_STEPS, len(EVENTS))))
        if (m == TRACED_TILE[0]) & (n == TRACED_TILE[1]) & (cute.arch.thread_idx()[0] == thread):
            clocks[step, EVENTS.index(event)] = cute.arch.clock()

    class Stamped(gemm_own_pipeline.Pipeline):
        def producer_acquire(self, step: Int32) -> cute.Pointer:
            full = super().producer_acquire(step)
            stamp("issued", step)
            return full

        def consumer_wait(self, step: Int32) -> None:
            stamp("waiting", step)
            super().consumer_wait(step)
            stamp("started", step)

        def consumer_release(self, step: Int32) -> None:
            super().consumer_release(step)
            stamp("released", step)

    with mock.patch.object(gemm_own_pipeline, "Pipeline", Stamped):
        return _compile(gemm_own_pipeline, stages=stages)


def _compile(rung: ModuleType, **changes: int) -> CompiledEntry:
    return CompiledEntry(partial(rung.gemm, config=replace(rung.CONFIG, **changes)), TYPES)


def _operands(k: int = SIDE) -> list[torch.Tensor]:
    return [torch.randn(SIDE, n, dtype=torch.half, device="cuda") for n in (k, k, SIDE)]


def _rates(field: Contenders) -> dict[str, float]:
    times = median_seconds({**field, "cuBLAS": baselines.gemm}, _operands)
    return {name: 2 * SIDE**3 / seconds / 1e12 for name, seconds in times.items()}
