"""What promoting the FP8 accumulator does to the error, and to the speed."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from cutecamp.worker import job
from cutecamp.worker.tasks import baselines
from cutecamp.worker.tasks.fp8 import scaled_mm
from cutecamp.worker.tasks.timer import median_seconds
from cutecamp_kernels.hopper import fp8
from cutecamp_kernels.hopper import gemm as day6
from cutecamp_kernels.hopper.config import GemmConfig
from cutecamp_kernels.launch import CompiledEntry, TensorType
from cutecamp_tools import fp8_model

SIDE = 8192
DEPTHS = (128, 512, 2048, 8192, 32768)
MODELLED = 16
"""Rows and columns of each result that the model computes too."""
E4M3 = torch.float8_e4m3fn
MATRIX, SCALE = TensorType(E4M3, 2, 1, 16), TensorType(torch.float32, 1, None, 4)


def accumulation() -> dict[str, Any]:
    """Errors of FP32 results against the exact product of the same FP8 inputs."""
    config = replace(fp8.CONFIG, store_n=32)  # FP32 subtiles, in the same shared memory.
    kernels = {
        "promoted": _promoted(config, torch.float32),
        "not promoted": _unpromoted(config, torch.float32),
        "torch._scaled_mm": scaled_mm,
        "torch._scaled_mm, fast": partial(scaled_mm, fast=True),
    }
    errors: dict[str, dict[str, list[float]]] = {}
    alike = {"promoted": 0, "not promoted": 0, "of": 0}
    for kind, draw in {"random signs": torch.randn, "all positive": torch.rand}.items():
        for k in DEPTHS:
            a, b, *scales, d = _operands(256, k, torch.float32, draw)
            exact = a.double() @ b.double().T
            part_a, part_b = (x[:MODELLED].float().cpu().numpy() for x in (a, b))
            alike["of"] += MODELLED**2
            for name, kernel in kernels.items():
                kernel(a, b, *scales, d.fill_(torch.nan))
                error = float((d - exact).norm() / exact.norm())
                errors.setdefault(kind, {}).setdefault(name, []).append(error)
                if name in alike:
                    interval = config.tile_k if name == "promoted" else None
                    model = fp8_model.gemm(part_a, part_b, interval)
                    alike[name] += int(np.sum(d[:MODELLED, :MODELLED].cpu().numpy() == model))
    ones = {}
    for name, kernel in kernels.items():
        *inputs, d = _operands(256, DEPTHS[-1], torch.float32, torch.ones)
        kernel(*inputs, d)
        ones[name] = int(d[0, 0])
    return {"depths": DEPTHS, "errors": errors, "as the model": alike, "ones": ones}


def rates() -> dict[str, float]:
    """TFLOP/s at 8192³, with an FP16 output."""
    narrow = replace(fp8.CONFIG, tile_n=128, stages=6)
    field: dict[str, Callable[..., None]] = {
        "promoted, 128 × 128": _promoted(narrow, torch.half),
        "promoted, 128 × 256": _promoted(fp8.CONFIG, torch.half),
        "not promoted, 128 × 256": _unpromoted(fp8.CONFIG, torch.half),
        "torch._scaled_mm": scaled_mm,
        "torch._scaled_mm, fast": partial(scaled_mm, fast=True),
    }
    seconds = median_seconds(field, partial(_operands, SIDE, SIDE, torch.half, torch.randn))
    square = partial(torch.randn, SIDE, SIDE, dtype=torch.half, device="cuda")
    seconds |= median_seconds(
        {"cuBLAS in FP16": baselines.gemm}, lambda: [square() for _ in range(3)]
    )
    return {name: 2 * SIDE**3 / time / 1e12 for name, time in seconds.items()}


def _promoted(config: GemmConfig, output: torch.dtype) -> Callable[..., None]:
    types = [MATRIX, MATRIX, SCALE, SCALE, replace(MATRIX, dtype=output)]
    with job.compiling():
        return CompiledEntry(partial(fp8.gemm, config=config), types)


def _unpromoted(config: GemmConfig, output: torch.dtype) -> Callable[..., None]:
    """Day 6's kernel, as it is. It takes no scales, which are 1 here."""
    types = [MATRIX, MATRIX, replace(MATRIX, dtype=output)]
    with job.compiling():
        kernel = CompiledEntry(partial(day6.gemm, config=config), types)
    return lambda a, b, _scale_a, _scale_b, d: kernel(a, b, d)


def _operands(
    side: int, k: int, output: torch.dtype, draw: Callable[..., torch.Tensor]
) -> list[torch.Tensor]:
    matrices = [draw(side, k, device="cuda").to(E4M3) for _ in range(2)]
    scales = [torch.ones(1, device="cuda") for _ in range(2)]
    return [*matrices, *scales, torch.empty(side, side, dtype=output, device="cuda")]
