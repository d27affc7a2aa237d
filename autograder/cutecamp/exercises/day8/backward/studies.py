"""Lesson 8.3: the backward pass with seven products and with five, beside PyTorch's."""

import math
from functools import partial
from typing import Any

import torch

from answers.day8 import attention_backward_warp_specialized, triton_attention_backward
from cutecamp.errors import Failure
from cutecamp.exercises.day8.backward import baselines
from cutecamp.worker import job
from cutecamp.worker.tasks.timer import median_seconds
from cutecamp_kernels.fused_attention.calling import LOG_SUMS, heads_of
from cutecamp_kernels.launch import CompiledEntry

SHAPE = (2, 16, 8192, 128)
_HEADS, _WORKSPACE = heads_of(torch.half), heads_of(torch.float32)
TYPES = [*[_HEADS] * 5, LOG_SUMS, *[_HEADS] * 3, _WORKSPACE, _WORKSPACE]


def compare() -> dict[str, float]:
    """TFLOP/s in FP16 at `SHAPE`, with no mask. Every contender is credited with five products."""
    with job.compiling(), job.off_gpu():
        entry = CompiledEntry(attention_backward_warp_specialized.backward, TYPES)
    steps = *SHAPE[:2], SHAPE[2] // 64
    workspace = [torch.empty(*steps, width, device="cuda") for width in (2 * 64, 64 * SHAPE[3])]
    ours: dict[str, Any] = {
        "Triton, seven products": partial(
            triton_attention_backward.attention_backward, causal=False
        ),
        "Hopper, five products": lambda *tensors: entry(*tensors, *workspace),
    }
    operands = _operands()
    for name, function in ours.items():
        _require_right(name, function, operands)
    field = ours | {"PyTorch flash": baselines.flash, "cuDNN": baselines.cudnn}
    flops = 10 * math.prod(SHAPE) * SHAPE[2]
    return {name: flops / t / 1e12 for name, t in median_seconds(field, _operands).items()}


def _operands() -> list[torch.Tensor]:
    q, k, v, d_out, *gradients = (torch.randn(SHAPE, device="cuda").half() for _ in range(7))
    out, log_sums, *_ = torch.ops.aten._scaled_dot_product_flash_attention(q, k, v)
    return [q, k, v, out.contiguous(), d_out, log_sums.contiguous(), *gradients]


def _require_right(name: str, function: Any, operands: list[torch.Tensor]) -> None:
    gradients = [x.fill_(torch.nan) for x in operands[6:]]
    function(*operands)
    q, k, v = leaves = [x.detach().requires_grad_() for x in operands[:3]]
    out = torch.nn.functional.scaled_dot_product_attention(q, k, v)
    for got, wanted in zip(gradients, torch.autograd.grad(out, leaves, operands[4]), strict=True):
        if not (got.float() - wanted).norm() < 2**-8 * wanted.float().norm():
            raise Failure(f"{name!r} disagrees with PyTorch.")
