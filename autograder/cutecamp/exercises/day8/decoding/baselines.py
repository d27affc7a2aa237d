"""What the decoding kernels race against."""

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention


def plain_copy(q: torch.Tensor, k_pages: torch.Tensor, *_: object) -> None:
    """Reading K and writing it again moves as many bytes as reading K and V does."""
    torch.mul(k_pages, 1)


def cudnn(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *_: object) -> torch.Tensor:
    """It takes no lengths, so the caches must be full."""
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        return scaled_dot_product_attention(q.view(*q.shape[:2], 1, -1), k, v, enable_gqa=True)
