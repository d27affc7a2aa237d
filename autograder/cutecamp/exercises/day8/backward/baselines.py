"""What backward passes race against: PyTorch's own, with no forward pass and no autograd.

Each is given the same output and log-sum-exp as the answer, and makes gradients of its own.
"""

from functools import cache
from typing import Any

import torch

_aten = torch.ops.aten


def flash(*arguments: Any) -> Any:
    q, k, v, out, d_out, log_sums = arguments[:6]
    _, _, *sizes, seed, offset, _ = _forward("flash", q.shape, q.dtype, q.device)
    return _aten._scaled_dot_product_flash_attention_backward(
        d_out, q, k, v, out, log_sums, *sizes, 0.0, False, seed, offset
    )


def cudnn(*arguments: Any) -> Any:
    q, k, v, out, d_out, log_sums = arguments[:6]
    _, like, *sizes, seed, offset, _ = _forward("cudnn", q.shape, q.dtype, q.device)
    return _aten._scaled_dot_product_cudnn_attention_backward(
        d_out, q, k, v, out, log_sums.view(like.shape), seed, offset, None, *sizes, 0.0, False
    )


@cache
def _forward(back_end: str, shape: torch.Size, dtype: torch.dtype, device: torch.device) -> Any:
    """The backward pass also wants back the sizes and the random state that this returns."""
    x = torch.zeros(shape, dtype=dtype, device=device)
    if back_end == "flash":
        return _aten._scaled_dot_product_flash_attention(x, x, x)
    return _aten._scaled_dot_product_cudnn_attention(x, x, x, None, True)
