"""Nsight Compute's view of day 5's bug hunt, before and after the mend."""

from collections.abc import Callable
from typing import Any

import torch

from answers.day5 import hunt_three_changes
from cutecamp.worker.tasks import evidence, ncu

METRICS = (
    "gpu__time_duration.sum",
    "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed",
    "dram__bytes_read.sum",
)


def report() -> dict[str, Any]:
    return ncu.profile(launches, METRICS, ("SpeedOfLight",))


def launches() -> dict[str, Callable[[], None]]:
    a, b, d = (torch.randn(4096, 4096, dtype=torch.half, device="cuda") for _ in range(3))
    modules = {"faulty": evidence.faulty(hunt_three_changes), "mended": hunt_three_changes}
    return {name: evidence.launcher(one.gemm, a, b, d, 0.5) for name, one in modules.items()}
