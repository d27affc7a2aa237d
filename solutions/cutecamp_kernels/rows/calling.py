"""What the operators on rows share: their rules, configurations and compiled kernels."""

from collections.abc import Callable
from functools import cache, lru_cache, partial

import torch

from cutecamp_kernels import _operands
from cutecamp_kernels._compiling import once
from cutecamp_kernels._quick import Kind, QuickEntry
from cutecamp_kernels.launch import TensorType
from cutecamp_kernels.rows.tiling import RowConfig

_VECTOR = 8
_MAX_LENGTH = 2**30
TYPES = (*_operands.HALVES, torch.float32)


def require_type(name: str, x: torch.Tensor) -> None:
    """Autocast leaves these operators' inputs alone, so there they may be FP32."""
    if x.dtype not in (TYPES if torch.is_autocast_enabled("cuda") else _operands.HALVES):
        raise ValueError(
            f"{name} must be float16 or bfloat16, or float32 under autocast, not {x.dtype}"
        )


def require_rows(name: str, x: torch.Tensor) -> None:
    if x.ndim != 2 or x.dtype not in TYPES:
        raise ValueError(f"{name} must be a matrix of floats, not {x.dtype} {tuple(x.shape)}")
    if x.shape[0] > _MAX_LENGTH or x.shape[1] > _MAX_LENGTH:
        raise ValueError(f"{name} must have at most {_MAX_LENGTH} rows, of at most that length")


def row_major(x: torch.Tensor) -> torch.Tensor:
    return x if x.stride(-1) == 1 else x.contiguous()


def width(*tensors: torch.Tensor) -> int:
    """Elements in one access to these row-major tensors: 8 if every row is aligned for that."""
    for x in tensors:
        if x.shape[-1] % _VECTOR or x.data_ptr() % 16 or (x.ndim == 2 and x.stride(0) % _VECTOR):
            return 1
    return _VECTOR


@lru_cache(maxsize=1024)
def configure(n: int, width: int, elements: int, most_threads: int) -> RowConfig:
    """The fewest threads, each with `elements`, whose span covers a row of `n` if any does."""
    threads = min(1 << (max(-(-n // elements), 4) - 1).bit_length(), most_threads)
    return RowConfig(threads, elements // width, width, whole=n <= threads * elements)


@cache
def in_vectors(dtype: torch.dtype, rank: int, width: int) -> TensorType:
    return TensorType(dtype, rank, rank - 1, min(width * dtype.itemsize, 16))


@once
def compiled(
    entry: Callable[..., None], config: RowConfig, device: int, *types: Kind
) -> QuickEntry:
    key = (entry.__module__, entry.__name__, config)
    return QuickEntry(partial(entry, config), types, device, key)
