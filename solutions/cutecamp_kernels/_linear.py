"""`linear`: the Hopper GEMM behind PyTorch's calling convention."""

from functools import cache
from typing import Any

import torch

from cutecamp_kernels.hopper.gemm import gemm
from cutecamp_kernels.launch import CompiledEntry, TensorType

TMA_ALIGNMENT = 16
_MAX_EXTENT = 2**31 - 1024  # Coordinates are 32-bit, and a tile may reach past the edge.


def linear(
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None = None,
    activation: str | None = None,
) -> torch.Tensor:
    """x·weightᵀ, as `torch.nn.functional.linear`, summed in FP32 on a GPU of capability 9.0.

    `x` is (..., K) and `weight` is (N, K), both FP16 or both BF16. N and K are multiples of 8.
    Either dimension of each matrix may be the contiguous one; its address and its other stride
    are multiples of 16 bytes. Leading dimensions that no single stride spans cost a copy of `x`.

    The first call with each element type and pair of contiguous dimensions compiles a kernel.

    Raises:
        ValueError: the input breaks one of these rules, or has a `bias` or an `activation`,
            which this kernel does not apply.
    """
    if bias is not None or activation is not None:
        raise ValueError("linear does not apply a bias or an activation: both must be None")
    _check_shapes_and_types(x, weight)
    rows = x.reshape(x.shape[:-1].numel(), x.shape[-1])
    modes = _contiguous_mode("x", rows), _contiguous_mode("weight", weight)
    _check_device(x, weight)
    if torch.is_grad_enabled() and (x.requires_grad or weight.requires_grad):
        out: torch.Tensor = _ForwardOnly.apply(rows, weight, modes)
    else:
        out = _multiply(rows, weight, modes)
    return out.view(*x.shape[:-1], weight.shape[0])


class _ForwardOnly(torch.autograd.Function):
    """Lets parameters through, and makes a backward pass an error instead of a missing gradient."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> torch.Tensor:
        return _multiply(*arguments)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> None:
        raise RuntimeError("cutecamp_kernels.linear has no backward pass")


def _multiply(a: torch.Tensor, b: torch.Tensor, modes: tuple[int, int]) -> torch.Tensor:
    out = a.new_empty(a.shape[0], b.shape[0])
    if a.numel() == 0 or b.numel() == 0:
        return out.zero_()
    with torch.cuda.device(a.device):
        _compiled(a.device, a.dtype, modes)(_for_tma(a, modes[0]), _for_tma(b, modes[1]), out)
    return out


@cache
def _compiled(device: torch.device, dtype: torch.dtype, modes: tuple[int, int]) -> CompiledEntry:
    """`device` is part of the key because a compiled kernel is loaded on one GPU."""
    return CompiledEntry(gemm, [TensorType(dtype, 2, mode, TMA_ALIGNMENT) for mode in (*modes, 1)])


def _for_tma(matrix: torch.Tensor, mode: int) -> torch.Tensor:
    """PyTorch gives a dimension of size 1 any stride it likes; TMA wants an aligned one."""
    if matrix.shape[1 - mode] > 1:
        return matrix
    pitch = matrix.shape[mode] + -matrix.shape[mode] % 8
    return matrix.as_strided(matrix.shape, (pitch, 1) if mode == 1 else (1, pitch))


def _check_shapes_and_types(x: torch.Tensor, weight: torch.Tensor) -> None:
    for name, value in (("x", x), ("weight", weight)):
        if not isinstance(value, torch.Tensor) or value.layout != torch.strided:
            raise ValueError(f"{name} must be a dense torch.Tensor")
    if x.dtype not in (torch.float16, torch.bfloat16) or weight.dtype != x.dtype:
        raise ValueError(
            f"x and weight must both be float16 or both bfloat16, not {x.dtype} and {weight.dtype}"
        )
    if x.ndim < 1 or weight.ndim != 2 or x.shape[-1] != weight.shape[1]:
        raise ValueError(
            f"x must be (..., K) and weight (N, K), not {tuple(x.shape)} and {tuple(weight.shape)}"
        )
    n, k = weight.shape
    if n % 8 or k % 8:
        raise ValueError(f"N and K must be multiples of 8, not N = {n} and K = {k}")
    if max(x.shape[:-1].numel(), n, k) > _MAX_EXTENT:
        raise ValueError(f"M, N and K must each be at most {_MAX_EXTENT}")


def _contiguous_mode(name: str, matrix: torch.Tensor) -> int:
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


def _check_device(x: torch.Tensor, weight: torch.Tensor) -> None:
    if not x.is_cuda or weight.device != x.device:
        raise ValueError(
            f"x and weight must be on the same CUDA device, not {x.device} and {weight.device}"
        )
    major, minor = torch.cuda.get_device_capability(x.device)
    if (major, minor) != (9, 0):
        raise ValueError(f"linear needs compute capability 9.0 (H100, H200), not {major}.{minor}")
