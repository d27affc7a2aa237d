"""`cross_entropy`: the kernels of `rows/cross_entropy.py` as PyTorch operators."""

from typing import Any

import torch

from cutecamp_kernels import _operands
from cutecamp_kernels._dispatch import Operator
from cutecamp_kernels.launch import TensorType
from cutecamp_kernels.rows import calling
from cutecamp_kernels.rows import cross_entropy as kernels

_FORWARD = 16, 512
_BACKWARD = 16, 128
"""The elements that a thread holds, and the most threads that share a row."""
_TARGET = TensorType(torch.int64, 1, None, 8)
_LOSSES = TensorType(torch.float32, 1, None, 4)
_STATISTICS = TensorType(torch.float32, 2, None, 4)


def cross_entropy(
    logits: torch.Tensor, target: torch.Tensor, ignore_index: int = -100
) -> torch.Tensor:
    """The mean of −log softmax(logits)[target] over the rows that are not ignored, in FP32.

    `logits` is (rows, classes), in FP16 or BF16, or FP32 under autocast. `target` is (rows,), in
    int64. Both are on a GPU of capability 8.0 or later. The result is an FP32 scalar. It is NaN if
    every row is ignored, as PyTorch's is. A target that is neither a class nor `ignore_index`
    makes the loss and its row's gradient NaN, since only a wait for the GPU could raise an error.

    It is fastest if the classes are a multiple of 8 and rows are aligned to 16 bytes. Rows that are
    not contiguous cost a copy. Both passes are deterministic.

    Raises:
        ValueError: the input breaks one of these rules.
        NotImplementedError: a second or forward-mode derivative is taken.
    """
    _operands.require_dense(logits=logits, target=target)
    calling.require_type("logits", logits)
    if not isinstance(ignore_index, (int, torch.SymInt)):
        raise ValueError(f"ignore_index must be an integer, not {ignore_index!r}")
    _check(logits, target, ignore_index)
    losses: torch.Tensor = _operator(logits, target, ignore_index)[0]
    return losses.sum() / (target != ignore_index).sum()


def _forward(
    logits: torch.Tensor, target: torch.Tensor, ignore_index: int
) -> tuple[torch.Tensor, torch.Tensor]:
    device = _operands.require_gpu("cross_entropy", logits, hopper=False)
    losses, statistics = _new_outputs(logits)
    if len(logits):
        logits = calling.row_major(logits)
        width = calling.width(logits)
        config = calling.configure(logits.shape[1], width, *_FORWARD)
        types = calling.in_vectors(logits.dtype, 2, width), _TARGET, _LOSSES, _STATISTICS, int
        kernel = calling.compiled(kernels.forward, config, device, *types)
        kernel(logits, target, losses, statistics, ignore_index)
    return losses, statistics


def _new_outputs(logits: torch.Tensor, *_: Any) -> tuple[torch.Tensor, torch.Tensor]:
    rows, dtype = logits.shape[0], torch.float32
    return logits.new_empty(rows, dtype=dtype), logits.new_empty(rows, 2, dtype=dtype)


def _backward(
    dlosses: torch.Tensor,
    logits: torch.Tensor,
    target: torch.Tensor,
    statistics: torch.Tensor,
    ignore_index: int,
) -> torch.Tensor:
    device = _operands.require_gpu("cross_entropy", logits, hopper=False)
    dlogits = logits.new_empty(logits.shape)
    if len(logits):
        logits = calling.row_major(logits)
        width = calling.width(logits)
        config = calling.configure(logits.shape[1], width, *_BACKWARD)
        rows = calling.in_vectors(logits.dtype, 2, width)
        types = _LOSSES, rows, _TARGET, _STATISTICS, rows, int
        kernel = calling.compiled(kernels.backward, config, device, *types)
        kernel(dlosses, logits, target, statistics, dlogits, ignore_index)
    return dlogits


class _Recorded(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: torch.Tensor, target: torch.Tensor, ignore_index: int) -> Any:
        losses, statistics = _operator(logits, target, ignore_index)
        ctx.save_for_backward(logits, target, statistics)
        ctx.mark_non_differentiable(statistics)
        ctx.ignore_index = ignore_index
        return losses, statistics

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        return _backward_operator(gradients[0], *ctx.saved_tensors, ctx.ignore_index), None, None


def _check(logits: torch.Tensor, target: torch.Tensor, ignore_index: int) -> None:
    if logits.ndim != 2 or target.ndim != 1 or target.shape[0] != logits.shape[0]:
        raise ValueError(
            f"logits must be (rows, classes) and target (rows,), not {tuple(logits.shape)} and "
            f"{tuple(target.shape)}. Flatten any other dimensions into the rows"
        )
    calling.require_rows("logits", logits)
    if logits.shape[1] == 0:
        raise ValueError("logits must have at least one class")
    if target.dtype != torch.int64:
        raise ValueError(f"target must be int64, not {target.dtype}")
    _operands.require_one_device(logits=logits, target=target)


def _check_backward(
    dlosses: torch.Tensor,
    logits: torch.Tensor,
    target: torch.Tensor,
    statistics: torch.Tensor,
    ignore_index: int,
) -> None:
    _check(logits, target, ignore_index)
    _operands.require_one_device(logits=logits, dlosses=dlosses, statistics=statistics)
    fitting = dlosses.shape == target.shape and statistics.shape == (target.shape[0], 2)
    if not (fitting and dlosses.dtype == statistics.dtype == torch.float32):
        raise ValueError("dlosses and statistics must be float32, of (rows,) and (rows, 2)")


_operator = Operator(
    "cross_entropy(Tensor logits, Tensor target, SymInt ignore_index) -> (Tensor, Tensor)",
    check=_check,
    launch=_forward,
    shapes=_new_outputs,
    record=_Recorded.apply,
)
_backward_operator = Operator(
    "cross_entropy_backward(Tensor dlosses, Tensor logits, Tensor target, Tensor statistics, "
    "SymInt ignore_index) -> Tensor",
    check=_check_backward,
    launch=_backward,
    shapes=lambda dlosses, logits, *_: logits.new_empty(logits.shape),
)
