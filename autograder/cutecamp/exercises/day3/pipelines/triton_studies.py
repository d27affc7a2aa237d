"""Day 3: the two Triton epilogues beside `addmm_`, in microseconds."""

from typing import Any

import torch

from answers.day3 import triton_epilogue, triton_epilogue_subtiled
from cutecamp.exercises.day3 import baselines
from cutecamp.worker.tasks.timer import median_seconds

SIDE, SHORT_K = 8192, 512


def rungs() -> dict[str, float]:
    def make() -> list[Any]:
        widths = (SHORT_K, SHORT_K, SIDE, SIDE)
        return [*(torch.randn(SIDE, n, dtype=torch.half, device="cuda") for n in widths), 0.75, 0.5]

    field = {
        "addmm_": baselines.in_place,
        "Triton, pointers": triton_epilogue.gemm,
        "Triton, subtiled": triton_epilogue_subtiled.gemm,
    }
    return {name: seconds * 1e6 for name, seconds in median_seconds(field, make).items()}
