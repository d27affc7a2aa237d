"""The rest of the library's figures: fused `linear`, `attention`, host time and memory."""

import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from cutecamp.errors import Failure
from cutecamp.exercises.day6.whole_kernel import operator_studies
from cutecamp.exercises.day6.whole_kernel.attention_studies import cudnn
from cutecamp.worker.tasks.timer import median_seconds
from cutecamp_kernels import attention, linear

_SHAPES_BY_WORKSPACE = {
    "linear": (256, 256, 256),
    "linear by split-K": (256, 1024, 32768),
    "linear by Stream-K": (3584, 3840, 8192),
}
_ROUNDS = 25
_CALLS = 100
"""Few enough that the driver's queue of launches does not fill."""


def compare() -> dict[str, Any]:
    fused = partial(linear, activation="gelu_tanh")
    layer = partial(_random, (8192, 1024), (8192, 1024), (8192,))
    heads = partial(_random, *[(2, 16, 8192, 128)] * 3)
    races = [_race("bias + GELU, 8192×8192×1024", fused, "cuBLASLt", _cublas_lt, layer)]
    for name, causal in (("plain", False), ("causal", True)):
        ours, theirs = (partial(function, causal=causal) for function in (attention, cudnn))
        races.append(_race(f"{name} attention, 2×16×8192×128", ours, "cuDNN", theirs, heads))
    calls: dict[str, partial[torch.Tensor]] = {
        name: partial(linear, _random((m, k))[0], _random((n, k))[0])
        for name, (m, n, k) in _SHAPES_BY_WORKSPACE.items()
    }
    workspace = max(map(_extra_bytes, calls.values()))
    calls["torch.nn.functional.linear"] = partial(torch.nn.functional.linear, *calls["linear"].args)
    [short] = _random((1, 2, 128, 128))
    timed: dict[str, Callable[[], Any]] = {
        **calls,
        **operator_studies.host_calls(),
        "attention": partial(attention, short, short, short),
        "PyTorch's attention": partial(
            torch.nn.functional.scaled_dot_product_attention, short, short, short
        ),
    }
    return {
        "races": [*races, *operator_studies.races()],
        "host_us": _host_microseconds(timed),
        "workspace_mib": workspace / 2**20,
    }


def _race(
    work: str, ours: Any, baseline: str, theirs: Any, make: Callable[[], Sequence[Any]]
) -> dict[str, Any]:
    arguments = make()
    wanted = theirs(*arguments).float()
    if not (error := (ours(*arguments) - wanted).norm() / wanted.norm()) < 2**-10:
        raise Failure(f"{work}: the result differs from {baseline}'s by {error:.1e} of its norm.")
    seconds = median_seconds({"ours": ours, "theirs": theirs}, make)
    return {"work": work, "baseline": baseline, "ratio": seconds["theirs"] / seconds["ours"]}


def _host_microseconds(calls: dict[str, Callable[[], Any]]) -> dict[str, float]:
    """They take turns, so that a busy moment of the processor falls on all alike."""
    rounds: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(_ROUNDS):
        for name, call in calls.items():
            torch.cuda.synchronize()
            began = time.perf_counter()
            for _ in range(_CALLS):
                call()
            rounds[name].append((time.perf_counter() - began) / _CALLS * 1e6)
    return {name: statistics.median(times) for name, times in rounds.items()}


def _extra_bytes(call: Callable[[], torch.Tensor]) -> int:
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    out = call()
    return torch.cuda.max_memory_allocated() - before - out.nbytes


def _cublas_lt(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    return torch._addmm_activation(bias, x, weight.T, use_gelu=True)


def _random(*shapes: tuple[int, ...]) -> list[torch.Tensor]:
    return [torch.randn(shape, dtype=torch.float16, device="cuda") for shape in shapes]
