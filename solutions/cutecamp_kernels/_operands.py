"""The rules that the operands of A·Bᵀ must keep. Each refusal is a `ValueError` that names one."""

from typing import Any

import torch

TMA_ALIGNMENT = 16
_MAX_EXTENT = 2**31 - 1024  # Coordinates are 32-bit, and a tile may reach past the edge.


def require_dense(**tensors: Any) -> None:
    for name, value in tensors.items():
        if not isinstance(value, torch.Tensor) or value.layout != torch.strided:
            raise ValueError(f"{name} must be a dense torch.Tensor")


def require_types(names: str, a: torch.Tensor, b: torch.Tensor) -> None:
    if a.dtype not in (torch.float16, torch.bfloat16) or b.dtype != a.dtype:
        raise ValueError(
            f"{names} must both be float16 or both bfloat16, not {a.dtype} and {b.dtype}"
        )


def require_sizes(m: int, n: int, k: int) -> None:
    if n % 8 or k % 8:
        raise ValueError(f"N and K must be multiples of 8, not N = {n} and K = {k}")
    if max(m, n, k) > _MAX_EXTENT:
        raise ValueError(f"M, N and K must each be at most {_MAX_EXTENT}")


def contiguous_mode(name: str, matrix: torch.Tensor) -> int:
    """The dimension along which TMA can read `matrix`: 1 is K-major, 0 is MN-major."""
    if matrix.numel() == 0:
        return 1
    if matrix.data_ptr() % TMA_ALIGNMENT:
        raise ValueError(f"{name} must start at an address aligned to {TMA_ALIGNMENT} bytes")
    for mode in (1, 0):
        contiguous = matrix.stride(mode) == 1 or matrix.shape[mode] == 1
        pitch = matrix.stride(1 - mode) * matrix.element_size()
        if contiguous and (pitch % TMA_ALIGNMENT == 0 or matrix.shape[1 - mode] == 1):
            return mode
    raise ValueError(
        f"{name} must have one stride of 1 and the other aligned to {TMA_ALIGNMENT} bytes "
        f"(a multiple of 8), not strides {matrix.stride()}"
    )


def for_tma(matrix: torch.Tensor, mode: int) -> torch.Tensor:
    """PyTorch gives a dimension of size 1 any stride it likes; TMA wants an aligned one."""
    if matrix.shape[1 - mode] > 1:
        return matrix
    pitch = matrix.shape[mode] + -matrix.shape[mode] % 8
    return matrix.as_strided(matrix.shape, (pitch, 1) if mode == 1 else (1, pitch))
