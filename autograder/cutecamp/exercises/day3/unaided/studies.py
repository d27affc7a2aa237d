"""Lab 3.3: Nsight Compute's report on the hunt's kernel, beside lab 3.1's direct epilogue."""

from collections.abc import Callable
from typing import Any

import torch

from answers.day3 import epilogue_direct, hunt_scale_rows
from cutecamp.worker.tasks import evidence, ncu

SIDE, K = 8192, 512
METRICS = (
    "gpu__time_duration.sum",
    "launch__registers_per_thread",
    "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed",
    "dram__bytes_read.sum",
    "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
    "smsp__sass_inst_executed_op_local_ld.sum",
    "smsp__sass_inst_executed_op_local_st.sum",
)


def profile() -> dict[str, Any]:
    return ncu.profile(launches, METRICS, ("SpeedOfLight",))


def launches(device: str = "cuda", side: int = SIDE) -> dict[str, Callable[[], None]]:
    a, b = (torch.randn(side, K, device=device).half() for _ in range(2))
    scale, d = torch.randn(side, device=device), a.new_empty(side, side)
    return {
        "this kernel": evidence.launcher(evidence.faulty(hunt_scale_rows).gemm, a, b, scale, d),
        "lab 3.1's": evidence.launcher(epilogue_direct.gemm, a, b, d, d, 1.0, 0.0),
    }
