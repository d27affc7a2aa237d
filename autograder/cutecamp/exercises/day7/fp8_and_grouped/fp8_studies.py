"""What promoting the FP8 accumulator does to the error, and to the speed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import cutlass.cute as cute
import numpy as np
import torch
from cutlass import Int32
from cutlass.memory import SmemAllocator

from cutecamp.exercises.day7.fp8_and_grouped.tasks import scaled_mm
from cutecamp.worker import job
from cutecamp.worker.tasks import baselines
from cutecamp.worker.tasks.timer import median_seconds
from cutecamp_kernels.hopper import fp8, plug_in
from cutecamp_kernels.hopper import gemm as day6
from cutecamp_kernels.hopper.config import WARPGROUP, WGMMA_M, GemmConfig
from cutecamp_kernels.hopper.epilogue import TmaStoreEpilogue
from cutecamp_kernels.hopper.mainloop import Mainloop
from cutecamp_kernels.hopper.scheduler import Work
from cutecamp_kernels.launch import CompiledEntry, TensorType
from cutecamp_tools import fp8_model

SIDE = 8192
DEPTHS = (128, 512, 2048, 8192, 32768)
WHOLE_TILES = 1536
MODELLED = 8
"""Rows and columns of each result that the model computes too."""
E4M3 = torch.float8_e4m3fn
MATRIX, SCALE = TensorType(E4M3, 2, 1, 16), TensorType(torch.float32, 1, None, 4)


@dataclass(frozen=True)
class RawEpilogue:
    """Stores whole tiles of FP32 sums as they are, so that no rounding hides their error."""

    mD: cute.Tensor
    tiled_mma: cute.TiledMma

    def allocate(self, smem: SmemAllocator) -> cute.Tensor:
        return self.mD

    def store(self, mD: cute.Tensor, acc: cute.Tensor, work: Work, consumer: Int32) -> None:
        slab = (work.m * fp8.CONFIG.consumers + consumer, work.n)
        gD = cute.local_tile(mD, (WGMMA_M, fp8.CONFIG.tile_n), slab)
        thread = self.tiled_mma.get_slice(cute.arch.thread_idx()[0] % WARPGROUP)
        thread.partition_C(gD).store(acc.load())

    def store_tail(self) -> None:
        """Nothing is left in flight."""


def _raw_gemm(promoted: bool, *arguments: Any) -> None:
    mA, mB, mScaleA, mScaleB, mD, stream = arguments
    mainloop = (
        fp8.create_mainloop(fp8.CONFIG, mA, mB, mScaleA, mScaleB)
        if promoted
        else Mainloop.create(fp8.CONFIG, mA, mB)
    )
    plug_in.launch(mainloop, RawEpilogue(mD, mainloop.tiled_mma), stream)


def accumulation() -> dict[str, Any]:
    """Errors of FP32 results against the exact product of the same FP8 inputs."""
    kernels: dict[str, Callable[..., None]] = {
        "promoted": _compiled(partial(_raw_gemm, True), torch.float32),
        "not promoted": _compiled(partial(_raw_gemm, False), torch.float32),
        "torch._scaled_mm": scaled_mm,
        "torch._scaled_mm, fast": partial(scaled_mm, fast=True),
    }
    errors: dict[str, dict[str, list[float]]] = {}
    alike = {"promoted": 0, "not promoted": 0, "of": 0}
    for kind, draw in {"random signs": torch.randn, "all positive": torch.rand}.items():
        for k in DEPTHS:
            a, b, *scales, d = _operands(WHOLE_TILES, k, torch.float32, draw)
            exact = a.double() @ b.double().T
            part_a, part_b = (x[:MODELLED].float().cpu().numpy() for x in (a, b))
            alike["of"] += MODELLED**2
            for name, kernel in kernels.items():
                kernel(a, b, *scales, d.fill_(torch.nan))
                error = float((d - exact).norm() / exact.norm())
                errors.setdefault(kind, {}).setdefault(name, []).append(error)
                if name in alike:
                    interval = fp8.CONFIG.tile_k if name == "promoted" else None
                    model = fp8_model.gemm(part_a, part_b, interval)
                    alike[name] += int(np.sum(d[:MODELLED, :MODELLED].cpu().numpy() == model))
    ones = {}
    for name, kernel in kernels.items():
        *inputs, d = _operands(WHOLE_TILES, DEPTHS[-1], torch.float32, torch.ones)
        kernel(*inputs, d)
        ones[name] = int(d[0, 0])
    return {"depths": DEPTHS, "errors": errors, "as the model": alike, "ones": ones}


def rates() -> dict[str, float]:
    """TFLOP/s at 8192³, with an FP16 output."""
    field: dict[str, Callable[..., None]] = {
        "promoted, in one part": _compiled(_in_one_part, torch.half),
        "promoted, in two parts": _compiled(fp8.gemm, torch.half),
        "not promoted": _compiled(_day6_gemm, torch.half),
        "torch._scaled_mm": scaled_mm,
        "torch._scaled_mm, fast": partial(scaled_mm, fast=True),
    }
    seconds = median_seconds(field, partial(_operands, SIDE, SIDE, torch.half, torch.randn))
    square = partial(torch.randn, SIDE, SIDE, dtype=torch.half, device="cuda")
    seconds |= median_seconds(
        {"cuBLAS in FP16": baselines.gemm}, lambda: [square() for _ in range(3)]
    )
    return {name: 2 * SIDE**3 / time / 1e12 for name, time in seconds.items()}


def _day6_gemm(*arguments: Any) -> None:
    mA, mB, _, _, mD, stream = arguments  # The scales are 1.
    day6.gemm(mA, mB, mD, stream, GemmConfig(tile_k=128))


def _in_one_part(*arguments: Any) -> None:
    mA, mB, mScaleA, mScaleB, mD, stream = arguments
    mainloop = fp8.create_mainloop(fp8.CONFIG, mA, mB, mScaleA, mScaleB, fp8.CONFIG.tile_n)
    plug_in.launch(mainloop, TmaStoreEpilogue.create(fp8.CONFIG, mD, mainloop.tiled_mma), stream)


def _compiled(entry: Callable[..., None], output: torch.dtype) -> CompiledEntry:
    with job.compiling():
        return CompiledEntry(entry, [MATRIX, MATRIX, SCALE, SCALE, replace(MATRIX, dtype=output)])


def _operands(
    side: int, k: int, output: torch.dtype, draw: Callable[..., torch.Tensor]
) -> list[torch.Tensor]:
    matrices = [draw(side, k, device="cuda").to(E4M3) for _ in range(2)]
    scales = [torch.ones(1, device="cuda") for _ in range(2)]
    return [*matrices, *scales, torch.empty(side, side, dtype=output, device="cuda")]
