"""Lesson 8.1: RMSNorm by step and by the length of a row, and both passes of both operators."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from answers.day8 import triton_cross_entropy, triton_rms_norm, triton_rms_norm_backward
from cutecamp.exercises.day8.racing import agreed_seconds, both_passes, random
from cutecamp.worker.tasks.timer import Contenders
from cutecamp_kernels import cross_entropy, rms_norm
from cutecamp_kernels.rows import calling
from cutecamp_kernels.rows import rms_norm as kernels
from cutecamp_kernels.rows.tiling import RowConfig
from cutecamp_tools.models.reductions import NORM_STEPS
from cutecamp_tools.transformer import parts

EPS = 1e-5
ROWS, HIDDEN = 16384, 4096
LENGTHS = (1024, 4096, 16384, 32768, 65536, 131072)
TOKENS, VOCABULARY = 2048, 128256

Results = list[Tensor]


def norm_steps() -> dict[str, float]:
    """GB/s, counting one read and one write of the matrix whatever a kernel really moves."""
    field = {"eager, as in transformers": lambda x, weight: [parts.rms_norm(x, weight)]}
    field |= {name: _configured(RowConfig(*fields)) for name, fields in NORM_STEPS.items()}
    field["torch.nn.functional.rms_norm"] = _builtin
    seconds = _beside_a_copy(field, ROWS, HIDDEN)
    return {name: 4 * ROWS * HIDDEN / value / 1e9 for name, value in seconds.items()}


def norm_lengths() -> dict[str, dict[str, float]]:
    """A copy's time over each kernel's, on equally many elements."""
    found: dict[str, dict[str, float]] = {"one pass": {}, "two passes": {}}
    for n in LENGTHS:
        config = calling.configure(n, 8, 32, 1024)
        field = {"PyTorch": _builtin, "two passes": _configured(replace(config, whole=False))}
        if config.whole:
            field["one pass"] = _configured(config)
        seconds = _beside_a_copy(field, 4 * ROWS * HIDDEN // n, n)
        for name in found.keys() & seconds.keys():
            found[name][str(n)] = seconds["a plain copy"] / seconds[name]
    return found


def row_passes() -> dict[str, dict[str, float]]:
    """Milliseconds for a forward and a backward pass together."""
    torch.autograd.set_multithreading_enabled(False)
    target = torch.randint(VOCABULARY, (TOKENS,), device="cuda")
    dloss = torch.full((), float(TOKENS), device="cuda")  # Or most of the gradient would underflow.

    def eager_loss(logits: Tensor) -> Tensor:
        return functional.cross_entropy(logits.float(), target)

    norms: Contenders = {
        "eager": partial(both_passes, parts.rms_norm),
        "the lab's Triton": triton_norm,
        "the library": partial(both_passes, partial(rms_norm, eps=EPS)),
    }
    losses: Contenders = {
        "eager": lambda z: both_passes(eager_loss, z, dloss),
        "the lab's Triton": partial(triton_loss, target),
        "the library": lambda z: both_passes(partial(cross_entropy, target=target), z, dloss),
    }
    found = {
        "RMSNorm": agreed_seconds(
            norms, partial(random, (ROWS, HIDDEN), (HIDDEN,), (ROWS, HIDDEN))
        ),
        "cross-entropy": agreed_seconds(losses, partial(random, (TOKENS, VOCABULARY))),
    }
    return {work: {name: s * 1e3 for name, s in times.items()} for work, times in found.items()}


def triton_norm(x: Tensor, weight: Tensor, dy: Tensor) -> Results:
    y, dx, dweight = map(torch.empty_like, (x, x, weight))
    triton_rms_norm.rms_norm(x, weight, y, EPS)
    triton_rms_norm_backward.rms_norm_backward(dy, x, weight, dx, dweight, EPS)
    return [y, dx, dweight]


def triton_loss(target: Tensor, logits: Tensor) -> Results:
    """The mean loss, and the gradient of the sum."""
    dlosses, losses, lse = (torch.ones_like(target, dtype=torch.float32) for _ in range(3))
    dlogits = torch.empty_like(logits)
    triton_cross_entropy.both_passes(logits, target, dlosses, losses, lse, dlogits)
    return [losses.mean(), dlogits]


def _builtin(x: Tensor, weight: Tensor) -> Results:
    return [functional.rms_norm(x, list(weight.shape), weight, EPS)]


def _configured(config: RowConfig) -> Callable[[Tensor, Tensor], Results]:
    rows, vector = (calling.in_vectors(torch.float16, rank, config.width) for rank in (2, 1))
    device = torch.cuda.current_device()
    kernel = calling.compiled(kernels.forward, config, device, rows, vector, rows, float)

    def run(x: Tensor, weight: Tensor) -> Results:
        kernel(x, weight, y := torch.empty_like(x), EPS)
        return [y]

    return run


def _beside_a_copy(field: dict[str, Any], m: int, n: int) -> dict[str, float]:
    copy = {"a plain copy": lambda x, _: torch.mul(x, 1)}
    return agreed_seconds(field, partial(random, (m, n), (n,)), unchecked=copy)
