"""Runs an FP8 mainloop's `mma` on the CPU, with stand-ins for the tensor cores and the barriers."""

from contextlib import ExitStack
from typing import Any
from unittest import mock

import cutlass
import cutlass.cute as cute
import torch
from cutlass import Float32, Int32
from cutlass.cute.nvgpu import warpgroup

from cutecamp.worker import job
from cutecamp_kernels.hopper.mainloop import MainloopStorage, TmaOperand
from cutecamp_kernels.hopper.pipeline import TmaPipeline
from cutecamp_kernels.hopper.scheduler import Work
from cutecamp_kernels.launch import CompiledEntry, TensorType

_STALE = 1000.0
_LOGGED = 16


def rehearse(first_step: int, k_blocks: int, scales: tuple[float, float]) -> dict[str, Any]:
    """One thread's work on one tile. Each WGMMA's product is 1, and new registers hold junk."""
    config = job.answer.CONFIG
    total, flag = torch.zeros(config.tile_n // 2), torch.zeros(1)
    log = torch.zeros(3, _LOGGED, dtype=torch.int32)
    numbers = [torch.tensor([scale]) for scale in scales]
    vector = TensorType(torch.float32, 1, 0, 4)
    with job.compiling():
        entry = CompiledEntry(
            _one_tile, [*[vector] * 4, TensorType(torch.int32, 2, 1, 4), int, int]
        )
    entry(*numbers, total, flag, log, first_step, k_blocks)
    waits, releases, (step, *_) = log.tolist()
    return {
        "total": total.tolist(),
        "WGMMAs": k_blocks * config.tile_k // 32,
        "waits": waits[1 : 1 + waits[0]],
        "releases": releases[1 : 1 + releases[0]],
        "step": step,
    }


def _one_tile(*arguments: Any) -> None:
    mScaleA, mScaleB, out, accumulate, log, step, k_blocks, _ = arguments
    config, real_registers = job.answer.CONFIG, cute.make_rmem_tensor

    def registers(*args: Any, **kwargs: Any) -> cute.Tensor:
        tensor = real_registers(*args, **kwargs)
        tensor.fill(_STALE)
        return tensor

    def note(row: int, step: Int32) -> None:
        count = log[row, 0] % (_LOGGED - 1) + 1
        log[row, 0], log[row, count] = count, Int32(step)

    def set_field(_mma: Any, _field: Any, value: Any) -> None:
        accumulate[0] = Float32(Int32(cutlass.Boolean(value)))

    def gemm(_mma: Any, d: cute.Tensor, _a: Any, _b: Any, c: cute.Tensor) -> None:
        d.store(c.load() * accumulate[0] + 1.0)

    def operand(_matrix: Any, layout: cute.ComposedLayout, sharers: int) -> TmaOperand:
        return TmaOperand(None, None, layout, sharers)

    nothing = mock.Mock(return_value=None)
    dtype = cutlass.Float8E4M3FN
    memory = cute.make_ptr(dtype, 0, cutlass.AddressSpace.smem, assumed_align=1024)
    matrix = cute.make_tensor(memory, cute.make_ordered_layout((256, 256), (1, 0)))
    with ExitStack() as stack:
        for owner, name, stand_in in (
            (cute, "make_rmem_tensor", registers),
            (cute, "gemm", gemm),
            (cute.TiledMma, "set", set_field),
            (TmaOperand, "create", operand),
            (TmaPipeline, "consumer_wait", lambda _, step: note(0, step)),
            (TmaPipeline, "consumer_release", lambda _, step: note(1, step)),
            *((warpgroup, name, nothing) for name in ("fence", "commit_group", "wait_group")),
        ):
            stack.enter_context(mock.patch.object(owner, name, stand_in))
        mainloop = job.answer.create_mainloop(config, matrix, matrix, mScaleA, mScaleB)
        sA, sB = (
            cute.make_tensor(cute.recast_ptr(memory, x.smem_layout.inner), x.smem_layout.outer)
            for x in (mainloop.a, mainloop.b)
        )
        storage = MainloopStorage(sA, sB, TmaPipeline(config, 0, memory, memory))
        work = Work(cutlass.Boolean(True), Int32(0), Int32(0), Int32(0), k_blocks, Int32(0))
        total, log[2, 0] = mainloop.mma(storage, work, step, Int32(0))
    for i in range(min(cute.size(total), config.tile_n // 2)):
        out[i] = total[i]
