"""Nsight Compute's view of day 6's faulty kernel, on a size that suits it and one that doesn't."""

from collections.abc import Callable
from typing import Any

import torch

from answers.day6 import hunt_awkward_sizes
from cutecamp.worker.tasks import evidence, ncu

SHAPES = ((4096, 4096, 4096), (4608, 2816, 4096))
METRICS = (
    "gpu__time_duration.sum",
    "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed",
    "dram__bytes_read.sum",
)


def report() -> dict[str, Any]:
    return ncu.profile(launches, METRICS, ("SpeedOfLight",))


def launches() -> dict[str, Callable[[], None]]:
    gemm = evidence.faulty(hunt_awkward_sizes).gemm
    return {" × ".join(map(str, s)): evidence.launcher(gemm, *_operands(*s)) for s in SHAPES}


def _operands(m: int, n: int, k: int) -> list[torch.Tensor]:
    return [torch.randn(s, dtype=torch.half, device="cuda") for s in ((m, k), (n, k), (m, n))]
