"""Lesson 7.3: where a PyTorch call's time goes, and what an operator and a CUDA graph change."""

import re
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._inductor import config
from torch._inductor.compile_fx import compile_fx, compile_fx_inner
from torch.nn import functional
from torch.profiler import DeviceType, profile

from answers.day7 import hopper_linear_gelu, triton_linear_gelu
from cutecamp.worker import job
from cutecamp.worker.tasks.timer import median_seconds
from cutecamp_kernels.triton_strided import product

WIDTH, LAYERS = 1024, 4
BATCHES = (64, 512, 4096, 16384, 65536)
DEPTHS = (256, 512, 1024)
SIDE = 8192

Layer = Callable[..., Tensor]


def eager(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.gelu(functional.linear(x, weight, bias), approximate="tanh")


def trace() -> dict[str, list[tuple[Any, ...]]]:
    """The profiler's view of one small layer: (name, start, end) in µs, with the host's depth."""
    x, weight, bias, _ = _operands(256, WIDTH, WIDTH)
    with profile(acc_events=True) as profiler:
        for _call in range(20):  # The last is warm.
            eager(x, weight, bias)
            torch.cuda.synchronize()
    events: Any = profiler.events()
    origin = max(event.time_range.start for event in events if event.name == "aten::linear")
    found: dict[str, list[tuple[Any, ...]]] = {"host": [], "gpu": []}
    last = [event for event in events if event.time_range.start >= origin]
    for event in last:
        span = (event.time_range.start - origin, event.time_range.end - origin)
        if event.device_type == DeviceType.CUDA:
            found["gpu"].append((re.sub(r"^void |at::native::|<.*", "", event.name), *span))
        elif event.name.startswith("aten::") or "Launch" in event.name:
            found["host"].append((event.name, *span, _depth(event)))
    return found


def host_costs() -> dict[str, Any]:
    """Microseconds: the host's for one tiny call, and the clock's for one step of an MLP."""
    _warm(hopper_linear_gelu.linear_gelu, operands=_operands(64, 64, 64))
    x, weight, _ = inputs = _operands(64, 64, 64)[:3]
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    calls = {
        "torch.mm": partial(torch.mm, x, weight),
        "a Triton launcher": partial(product, x, weight),
        "the same, as a custom_op": partial(torch.ops.lab.product, x, weight),
        "lab 7.3's operator": partial(triton_linear_gelu.linear_gelu, *inputs),
        "the same, recorded by autograd": partial(triton_linear_gelu.linear_gelu, *leaves),
    }
    return {
        "calls": {name: _clock(call, 200) for name, call in calls.items()},
        "steps": {str(batch): _steps(batch) for batch in BATCHES},
    }


def fusion() -> dict[str, dict[str, float]]:
    """Microseconds on the GPU for both passes of one layer, by K."""
    config.compile_threads = 1
    inductor = partial(compile_fx, inner_compile=job.off_gpu()(compile_fx_inner))
    compiled = torch.compile(eager, backend=job.off_gpu()(inductor), fullgraph=True, dynamic=False)
    layers = {"eager": eager, "torch.compile": compiled, "ours": hopper_linear_gelu.linear_gelu}
    field = {name: partial(_both_passes, layer) for name, layer in layers.items()}
    found = {}
    for k in DEPTHS:
        make = partial(_operands, SIDE, SIDE, k)
        _warm(*layers.values(), operands=make())
        found[str(k)] = {name: s * 1e6 for name, s in median_seconds(field, make).items()}
    return found


def _operands(m: int, n: int, k: int) -> list[Tensor]:
    shapes = (m, k), (n, k), (n,), (m, n)
    x, weight, bias, dy = (torch.randn(s, dtype=torch.half, device="cuda") for s in shapes)
    return [x, weight / k**0.5, bias, dy]


def _both_passes(layer: Layer, x: Tensor, weight: Tensor, bias: Tensor, dy: Tensor) -> None:
    leaves = [tensor.detach().requires_grad_() for tensor in (x, weight, bias)]
    torch.autograd.grad(layer(*leaves), leaves, dy)


def _warm(*layers: Layer, operands: list[Tensor]) -> None:
    """Compile both passes in the main thread, which gives up its turn on the GPU meanwhile."""
    with torch.autograd.set_multithreading_enabled(False):
        for layer in layers:
            _both_passes(layer, *operands)


def _steps(batch: int) -> dict[str, float]:
    x, weight, bias, dy = _operands(batch, WIDTH, WIDTH)

    def mlp(layer: Layer, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        for _ in range(LAYERS):
            x = layer(x, weight, bias)
        return x

    found = {}
    for name, layer in {"PyTorch": eager, "ours": hopper_linear_gelu.linear_gelu}.items():
        step = partial(_both_passes, partial(mlp, layer), x, weight, bias, dy)
        found[name] = _clock(step, 5)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            step()
        found[f"{name}, in a CUDA graph"] = _clock(graph.replay, 5)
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


def _depth(event: Any) -> int:
    return 0 if event.cpu_parent is None else 1 + _depth(event.cpu_parent)
