"""Lesson and lab 0.3: Nsight Compute's reports on five launches of the course's kernels."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from answers.day0.triton_copy import copy
from cutecamp.exercises.day0.machine.studies import matrices
from cutecamp.exercises.day0.tuning.studies import Config
from cutecamp.worker.tasks import ncu

METRICS = (
    "gpu__time_duration.sum",
    "launch__grid_size",
    "launch__block_size",
    "launch__sm_count",
    "launch__registers_per_thread",
    "launch__shared_mem_per_block_dynamic",
    "sm__maximum_warps_per_active_cycle_pct",
    "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed",
    "lts__throughput.avg.pct_of_peak_sustained_elapsed",
    "dram__bytes_read.sum",
    "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
    "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "smsp__sass_inst_executed_op_local_ld.sum",
    "smsp__sass_inst_executed_op_local_st.sum",
)


def profiles() -> dict[str, Any]:
    return ncu.profile(launches, METRICS, ("SpeedOfLight", "LaunchStats", "Occupancy"))


def launches() -> dict[str, Callable[[], Any]]:
    square, tuned = matrices(4096, 4096, 4096), Config(128, 256, 64, 8, 4)
    column = torch.randn(2**22, 32, device="cuda")[:, 0]
    return {
        "tuned": partial(tuned.launch, *square),
        "small-tiles": partial(Config(64, 64, 32, 4, 3).launch, *square),
        "mystery-a": partial(tuned._replace(warps=4).launch, *square),
        "mystery-b": partial(tuned.launch, *matrices(256, 1024, 32768)),
        "mystery-c": partial(copy, column, torch.empty(2**22, device="cuda")),
    }
