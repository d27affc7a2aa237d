"""Lesson 7.1: attention as three PyTorch operations, beside two fused kernels."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from answers.day7 import triton_attention
from cutecamp.exercises.day7.attention.baselines import flash
from cutecamp.worker.tasks.timer import median_seconds

HEADS, HEAD_SIZE = 16, 128
LENGTHS = (2048, 4096, 8192)


def by_length() -> dict[str, dict[str, dict[str, float]]]:
    """For each length, each contender's TFLOP/s in FP16, and its MiB of temporary tensors."""
    field: dict[str, Callable[..., None]] = {
        "unfused": _unfused,
        "PyTorch flash": flash,
        "Triton": partial(triton_attention.attention, causal=False),
    }
    results = {}
    for length in LENGTHS:
        flops = 4 * HEADS * length**2 * HEAD_SIZE
        times = median_seconds(field, partial(_operands, length))
        results[str(length)] = {
            "tflops": {name: flops / seconds / 1e12 for name, seconds in times.items()},
            "mib": {name: _peak_mib(run, _operands(length)) for name, run in field.items()},
        }
    return results


def _unfused(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, out: torch.Tensor) -> None:
    scores = (q / math.sqrt(HEAD_SIZE)) @ k.mT
    torch.matmul(scores.softmax(-1), v, out=out)


def _peak_mib(run: Callable[..., None], operands: list[Any]) -> float:
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    run(*operands)
    own_output = operands[3].nbytes if run is flash else 0
    return float(torch.cuda.max_memory_allocated() - before - own_output) / 2**20


def _operands(length: int) -> list[torch.Tensor]:
    shape = (1, HEADS, length, HEAD_SIZE)
    return [torch.randn(shape, dtype=torch.half, device="cuda") for _ in range(4)]
