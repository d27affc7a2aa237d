"""`rms_norm`: the kernels of `rows/rms_norm.py` as PyTorch operators."""

from functools import lru_cache
from typing import Any

import torch

from cutecamp_kernels import _compiling, _operands
from cutecamp_kernels._dispatch import Operator
from cutecamp_kernels.rows import calling
from cutecamp_kernels.rows import rms_norm as kernels

_FORWARD = 32, 1024
_BACKWARD, _SHORT_BACKWARD = (32, 512), (16, 512)
"""The elements that a thread holds, and the most threads that share a row."""
_SHORT = 4096
_THREADS_PER_SM = 512
"""Of the backward pass. More would leave more partial sums to add."""
_MOST_SUMS = 8 * 2**20  # 32 MiB.


def rms_norm(
    x: torch.Tensor, weight: torch.Tensor | None = None, eps: float | None = None
) -> torch.Tensor:
    """x / √(mean(x²) + eps) · weight over the last dimension, worked out in FP32.

    `x` is (..., N) and `weight` is (N,), on a GPU of capability 8.0 or later. Each is FP16 or
    BF16, or FP32 under autocast. The result is contiguous and has x's type. As in
    `torch.nn.functional.rms_norm`, `eps` defaults to FP32's epsilon.

    It is fastest if N is a multiple of 8 and rows are aligned to 16 bytes. Rows that are not
    contiguous, or that no single stride spans, cost a copy. The backward pass is deterministic.

    Raises:
        ValueError: the input breaks one of these rules.
        NotImplementedError: a second or forward-mode derivative is taken.
    """
    _operands.require_dense(x=x)
    calling.require_type("x", x)
    if x.ndim < 1:
        raise ValueError("x must be (..., N), not a scalar")
    weight = x.new_ones(x.shape[-1]) if weight is None else weight
    _operands.require_dense(weight=weight)
    calling.require_type("weight", weight)
    eps = torch.finfo(torch.float32).eps if eps is None else eps
    if not isinstance(eps, _operands.NUMBERS):
        raise ValueError(f"eps must be a Python number or None, not a {type(eps).__name__}")
    rows = x if x.ndim == 2 else x.reshape(x.shape[:-1].numel(), x.shape[-1])
    _check(rows, weight, eps)
    out: torch.Tensor = _operator(rows, weight, eps)
    return out if x.ndim == 2 else out.view(x.shape)


def _forward(x: torch.Tensor, weight: torch.Tensor, eps: float) -> torch.Tensor:
    device = _operands.require_gpu("rms_norm", x, hopper=False)
    out = x.new_empty(x.shape)
    if x.numel():
        x, weight = calling.row_major(x), calling.row_major(weight)
        width = calling.width(x, weight)
        config = calling.configure(x.shape[1], width, *_FORWARD)
        rows, vector = (calling.in_vectors(t.dtype, t.ndim, width) for t in (x, weight))
        kernel = calling.compiled(kernels.forward, config, device, rows, vector, rows, float)
        kernel(x, weight, out, float(eps))
    return out


def _backward(
    dy: torch.Tensor, x: torch.Tensor, weight: torch.Tensor, eps: float, added: torch.Tensor | None
) -> tuple[torch.Tensor, torch.Tensor]:
    """`added` is another gradient of x, which goes into the result."""
    device = _operands.require_gpu("rms_norm", x, hopper=False)
    dx, (m, n) = x.new_empty(x.shape), x.shape
    if not x.numel():
        return dx, weight.new_zeros(n)
    dy, x, weight = map(calling.row_major, (dy, x, weight))
    added = None if added is None else calling.row_major(added)
    width = calling.width(dy, x, weight, x if added is None else added)
    config = _configure_backward(n, width)
    resident = _compiling.multiprocessors(device) * max(_THREADS_PER_SM // config.threads, 1)
    groups = max(min(resident, _MOST_SUMS // n, m), 1)
    sums = x.new_empty(groups + -groups % config.rows, n, dtype=torch.float32)
    dweight = weight.new_empty(n)
    tensors = dy, x, weight, dx, dweight, sums, added
    types = (None if t is None else calling.in_vectors(t.dtype, t.ndim, width) for t in tensors)
    calling.compiled(kernels.backward, config, device, *types, float)(*tensors, float(eps))
    return dx, dweight


@lru_cache(maxsize=1024)
def _configure_backward(n: int, width: int) -> kernels.BackwardConfig:
    row = calling.configure(n, width, *(_SHORT_BACKWARD if n <= _SHORT else _BACKWARD))
    return kernels.BackwardConfig(**vars(row), prefetch=n <= _SHORT and width > 1)


class _Recorded(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, weight: torch.Tensor, eps: float) -> Any:
        ctx.save_for_backward(x, weight)
        ctx.eps = eps
        return _operator(x, weight, eps)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        return *backward_operator(gradients[0], *ctx.saved_tensors, ctx.eps, None), None


def _check(x: torch.Tensor, weight: torch.Tensor, eps: float) -> None:
    calling.require_rows("x", x)
    if weight.ndim != 1 or weight.shape[0] != x.shape[1] or weight.dtype not in calling.TYPES:
        raise ValueError(
            f"weight must be floats of shape (N,) = ({x.shape[1]},), "
            f"not {weight.dtype} {tuple(weight.shape)}"
        )
    _operands.require_one_device(x=x, weight=weight)


def _check_backward(
    dy: torch.Tensor, x: torch.Tensor, weight: torch.Tensor, eps: float, added: torch.Tensor | None
) -> None:
    _check(x, weight, eps)
    for name, t in (("dy", dy), ("added", x if added is None else added)):
        if t.shape != x.shape or t.dtype != x.dtype or t.device != x.device:
            raise ValueError(f"{name} must have x's shape, type and device")


_operator = Operator(
    "rms_norm(Tensor x, Tensor weight, float eps) -> Tensor",
    check=_check,
    launch=_forward,
    shapes=lambda x, *_: x.new_empty(x.shape),
    record=_Recorded.apply,
)
backward_operator = Operator(
    "rms_norm_backward(Tensor dy, Tensor x, Tensor weight, float eps, Tensor? added=None) "
    "-> (Tensor, Tensor)",
    check=_check_backward,
    launch=_backward,
    shapes=lambda dy, x, weight, *_: (x.new_empty(x.shape), weight.new_empty(weight.shape)),
)
