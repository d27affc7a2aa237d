"""The rules that operands must keep. Each refusal is a `ValueError` that names one."""

from typing import Any

import numpy as np
import torch

from cutecamp_kernels._compiling import capability

HALVES = (torch.float16, torch.bfloat16)
NUMBERS = (float, int, torch.SymFloat, torch.SymInt)
TMA_ALIGNMENT = 16
MAX_EXTENT = 2**31 - 1024  # Coordinates are 32-bit, and a tile may reach past the edge.


def require_dense(**tensors: Any) -> None:
    for name, value in tensors.items():
        if not isinstance(value, torch.Tensor) or value.layout != torch.strided or value.is_nested:
            raise ValueError(f"{name} must be a dense torch.Tensor")


def require_memory(name: str, tensor: Any) -> None:
    """A kernel sees only an address, so the tensor's values must be what is stored there."""
    require_dense(**{name: tensor})
    if tensor.is_neg() or tensor.is_conj():
        raise ValueError(
            f"{name} is a negated or conjugated view, which a kernel can't see. "
            "Use `resolve_neg()` or `resolve_conj()`"
        )
    if (
        type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
        or torch._C._functorch.is_functorch_wrapped_tensor(tensor)
        or tensor._is_zerotensor()
    ):
        raise ValueError(
            f"{name} must have memory of its own, which a fake tensor, a wrapper subclass and a "
            "tensor inside `vmap` or another `torch.func` transform do not"
        )


def require_one_device(**tensors: torch.Tensor | None) -> None:
    """With one tensor on the meta device, PyTorch would launch nothing and return empty memory."""
    first, *others = tensors.values()
    for x in others:
        if first is not None and x is not None and x.device != first.device:
            found = (f"{name} on {x.device}" for name, x in tensors.items() if x is not None)
            raise ValueError(f"all tensors must be on the same CUDA device, not {', '.join(found)}")


def require_gpu(operator: str, x: torch.Tensor, hopper: bool) -> int:
    """The index of the GPU that holds `x`: a Hopper, or else any from capability 8.0."""
    if not x.is_cuda:
        raise ValueError(f"{operator} needs its tensors on a CUDA device, not on {x.device}")
    device = x.get_device()
    major, minor = capability(device)
    if (major, minor) != (9, 0) if hopper else major < 8:
        needed = "9.0 (H100, H200)" if hopper else "8.0 or later"
        raise ValueError(f"{operator} needs compute capability {needed}, not {major}.{minor}")
    return device


def require_apart(name: str, written: torch.Tensor, **read: torch.Tensor) -> None:
    """Blocks run in no order, so what one writes must be nothing that another reads or writes."""
    reach = 1
    for stride, size in sorted(zip(written.stride(), written.shape, strict=True)):
        if size > 1 and stride < reach and written.numel():
            raise ValueError(f"{name} is written, so its rows must not overlap each other")
        reach += (size - 1) * stride
    for other, tensor in read.items():
        if overlap(written, tensor):
            raise ValueError(f"{name} is written, so it must not overlap {other}")


def overlap(a: torch.Tensor, b: torch.Tensor) -> bool:
    """Whether two tensors share a byte. Slices that only interleave do not."""
    if a.is_meta or b.is_meta:  # They have no memory, and every one lies at address 0.
        return False
    first, second = a.untyped_storage(), b.untyped_storage()
    if not -second.nbytes() < second.data_ptr() - first.data_ptr() < first.nbytes():
        return False
    return bool(np.shares_memory(np.asarray(_Addresses(a)), np.asarray(_Addresses(b))))


class _Addresses:
    """Where a tensor's elements lie, for NumPy to reason about. It must never read them."""

    def __init__(self, x: torch.Tensor) -> None:
        self.__array_interface__ = {
            "version": 3,
            "data": (x.data_ptr() or 1, True),  # An empty tensor's address is 0.
            "typestr": f"|V{x.itemsize}",
            "shape": tuple(x.shape),
            "strides": tuple(stride * x.itemsize for stride in x.stride()),
        }


def require_types(names: str, a: torch.Tensor, b: torch.Tensor) -> None:
    if a.dtype not in HALVES or b.dtype != a.dtype:
        raise ValueError(
            f"{names} must both be float16 or both bfloat16, not {a.dtype} and {b.dtype}"
        )


def require_sizes(m: int, n: int, k: int) -> None:
    if n % 8 or k % 8:
        raise ValueError(f"N and K must be multiples of 8, not N = {n} and K = {k}")
    require_extents(m, n, k)


def require_extents(m: int, n: int, k: int) -> None:
    if max(m, n, k) > MAX_EXTENT:
        raise ValueError(f"M, N and K must each be at most {MAX_EXTENT}")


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
