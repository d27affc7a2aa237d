"""Lesson 7.3: what a registered operator costs on the GPU and on the host, in microseconds."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from answers.day7 import hopper_linear_gelu, triton_linear_gelu
from cutecamp.exercises.day7.into_pytorch.trace_studies import (
    DEPTHS,
    SIDE,
    Layer,
    both_passes,
    eager,
    operands,
)
from cutecamp.worker import job
from cutecamp.worker.tasks.timer import median_seconds
from cutecamp_kernels.triton_strided import product

WIDTH, LAYERS = 1024, 4
BATCHES = (64, 512, 4096, 16384, 65536)
FIELD: dict[str, Layer] = {"eager": eager, "ours": hopper_linear_gelu.linear_gelu}


def costs() -> dict[str, Any]:
    # Seconds of compiling, for a few tiny launches.
    with job.off_gpu(), torch.autograd.set_multithreading_enabled(False):
        tiny = operands(64, 64, 64)
        calls = _calls(*tiny[:3])
        for call in calls.values():
            call()
        for layer in FIELD.values():
            both_passes(layer, *tiny)
        torch.cuda.synchronize()
    return {
        "passes": {str(k): _passes(k) for k in DEPTHS},
        "calls": {name: _clock(call, 200) for name, call in calls.items()},
        "steps": {str(batch): _steps(batch) for batch in BATCHES},
    }


def _calls(x: Tensor, weight: Tensor, bias: Tensor) -> dict[str, Callable[[], object]]:
    leaves = [tensor.detach().requires_grad_() for tensor in (x, weight, bias)]
    return {
        "torch.mm": partial(torch.mm, x, weight),
        "a Triton launcher": partial(product, x, weight),
        "the same, as a custom_op": partial(torch.ops.lab.product, x, weight),
        "the lab's Triton operator": partial(triton_linear_gelu.linear_gelu, x, weight, bias),
        "the same, recorded by autograd": partial(triton_linear_gelu.linear_gelu, *leaves),
        "the lab's Hopper operator": partial(hopper_linear_gelu.linear_gelu, x, weight, bias),
    }


def _passes(k: int) -> dict[str, float]:
    field = {name: partial(both_passes, layer) for name, layer in FIELD.items()}
    seconds = median_seconds(field, partial(operands, SIDE, SIDE, k))
    return {name: value * 1e6 for name, value in seconds.items()}


def _steps(batch: int) -> dict[str, float]:
    """Both passes of an MLP by the wall clock, launched from Python and replayed."""

    def mlp(layer: Layer, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        for _ in range(LAYERS):
            x = layer(x, weight, bias)
        return x

    found, given = {}, operands(batch, WIDTH, WIDTH)
    for name, layer in FIELD.items():
        step = partial(both_passes, partial(mlp, layer), *given)
        found[name] = _clock(step, 3)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            step()
        found[f"{name}, in a CUDA graph"] = _clock(graph.replay, 3)
    return found


def _clock(call: Callable[[], object], times: int) -> float:
    samples = []
    for _ in range(6):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _call in range(times):
            call()
        torch.cuda.synchronize()
        samples.append((time.perf_counter() - start) / times * 1e6)
    return statistics.median(samples[1:])
