"""Lesson 0.3: configurations, waves, tile order and ways to hold a stopwatch."""

import statistics
import time
from functools import partial
from typing import Any, NamedTuple

import torch
import triton
from triton.runtime.errors import OutOfResources

from answers.day0.triton_copy import copy
from answers.day0.triton_matmul_tuned import tuned_kernel
from cutecamp.exercises.day0.machine.studies import matrices
from cutecamp.worker.tasks import baselines
from cutecamp.worker.tasks.timer import Race, median_seconds

SIDE = 4096


class Config(NamedTuple):
    block_m: int
    block_n: int
    block_k: int
    warps: int
    stages: int
    group_m: int = 8

    def launch(self, a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> Any:
        """Run the tuned kernel so, without its autotuner. Returns the compiled kernel."""
        (m, k), n = a.shape, b.shape[1]
        grid = (triton.cdiv(m, self.block_m) * triton.cdiv(n, self.block_n),)
        return tuned_kernel.fn[grid](
            *(a, b, out, m, n, k, *a.stride(), *b.stride(), *out.stride()),
            *(self.block_m, self.block_n, self.block_k, self.group_m),
            num_warps=self.warps,
            num_stages=self.stages,
        )


def configurations() -> dict[str, Any]:
    """The tuned kernel at 4096³. Configurations that do not fit the card are left out."""
    candidates = [Config(64, 64, 32, 4, 3), Config(128, 64, 32, 4, 3), Config(128, 128, 32, 4, 4)]
    candidates += [Config(128, 128, 64, 4, 3), Config(128, 256, 64, 4, 3)]
    candidates += [Config(128, 256, 64, 8, stages) for stages in (1, 2, 3, 4)]
    operands = matrices(SIDE, SIDE, SIDE)
    rows: dict[Config, dict[str, Any]] = {}
    for config in candidates:
        try:
            kernel = config.launch(*operands)
        except OutOfResources:
            continue
        used = {
            "shared": kernel.metadata.shared,
            "registers": kernel.n_regs,
            "spills": kernel.n_spills,
        }
        rows[config] = config._asdict() | used
    tflops = _tflops(list(rows), SIDE, SIDE, SIDE)
    return {
        "cublas_tflops": tflops["cuBLAS"],
        "rows": [row | {"tflops": tflops[str(config)]} for config, row in rows.items()],
    }


def waves() -> dict[str, Any]:
    """Time against the number of tiles, with a tile so large that an SM holds only one."""
    properties = torch.cuda.get_device_properties(0)
    sms, roomy = (
        properties.multi_processor_count,
        properties.shared_memory_per_block_optin > 150_000,  # type: ignore[attr-defined]
    )
    config = Config(128, 256, 64 if roomy else 32, 8, 4)
    rows = []
    for wave in range(3):
        for tile_rows in (wave * (sms // 4) + step for step in (1, sms // 8, sms // 4)):
            make = partial(matrices, 128 * tile_rows, 4 * 256, SIDE)
            seconds = median_seconds({"ours": config.launch}, make)["ours"]
            rows.append({"tiles": 4 * tile_rows, "microseconds": seconds * 1e6})
    return {"sms": sms, "rows": rows}


def grouping() -> list[dict[str, Any]]:
    """GROUP_M on a square problem, and on one whose B is far larger than L2."""
    configs = [Config(128, 128, 32, 4, 4, group_m) for group_m in (1, 2, 4, 8, 16)]
    rows = []
    for shape in ((SIDE, SIDE, SIDE), (SIDE, 32768, SIDE)):
        tflops = _tflops(configs, *shape)
        rows += [{"shape": shape, "group_m": c.group_m, "tflops": tflops[str(c)]} for c in configs]
    return rows


def stopwatches() -> list[dict[str, Any]]:
    """Microseconds for a small and a large FP32 copy, by five methods."""

    def make(n: int) -> tuple[torch.Tensor, torch.Tensor]:
        return torch.randn(n, device="cuda"), torch.empty(n, device="cuda")

    def clock(operands: tuple[torch.Tensor, torch.Tensor], wait: bool) -> float:
        torch.cuda.synchronize()
        began = time.perf_counter()
        copy(*operands)
        if wait:
            torch.cuda.synchronize()
        return time.perf_counter() - began

    rows = []
    for n in (2**21, 2**26):
        operands = make(n)
        seconds = {
            "host clock, first call": clock(operands, True),
            "host clock, no wait": statistics.median(clock(operands, False) for _ in range(21)),
            "host clock, then wait": statistics.median(clock(operands, True) for _ in range(21)),
            "graph, same buffers": statistics.median(
                Race({"copy": copy}, [operands] * 16).rounds()["copy"]
            ),
            "graph, rotated buffers": median_seconds({"copy": copy}, partial(make, n))["copy"],
        }
        rows += [{"bytes": 8 * n, "method": m, "microseconds": s * 1e6} for m, s in seconds.items()]
    return rows


def _tflops(configs: list[Config], m: int, n: int, k: int) -> dict[str, float]:
    contenders = {"cuBLAS": baselines.matmul} | {str(config): config.launch for config in configs}
    seconds = median_seconds(contenders, partial(matrices, m, n, k))
    return {name: 2 * m * n * k / time / 1e12 for name, time in seconds.items()}
