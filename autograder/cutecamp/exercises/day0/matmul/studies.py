"""Lesson 0.2: what a larger tile buys."""

from functools import partial
from typing import Any

import torch

from answers.day0.triton_matmul import matmul_kernel
from cutecamp.exercises.day0.machine.studies import matrices
from cutecamp.worker.tasks import baselines
from cutecamp.worker.tasks.timer import median_seconds

SIDE = 4096


def tile_sizes() -> dict[str, Any]:
    """The first matmul at 4096³, with square tiles and K blocks of 32."""

    def launch(tile: int, a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
        strides = (*a.stride(), *b.stride(), *out.stride())
        matmul_kernel[((SIDE // tile) ** 2,)](a, b, out, SIDE, SIDE, SIDE, *strides, tile, tile, 32)

    tiles = (16, 32, 64, 128)
    contenders = {"cuBLAS": baselines.matmul} | {str(t): partial(launch, t) for t in tiles}
    seconds = median_seconds(contenders, partial(matrices, SIDE, SIDE, SIDE))
    tflops = {name: 2 * SIDE**3 / time / 1e12 for name, time in seconds.items()}
    rows = [{"tile": tile, "tflops": tflops[str(tile)]} for tile in tiles]
    return {"cublas_tflops": tflops["cuBLAS"], "rows": rows}
