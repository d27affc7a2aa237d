"""A·Bᵀ in Triton up to the accumulator, for kernels that bring an epilogue of their own."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

GROUP_M = tl.constexpr(8)
_HOPPER_SMEM = 227 * 1024
_INTERPRETED_PROGRAMS = 2


class Tiling(NamedTuple):
    block_m: int
    block_n: int
    block_k: int
    warps: int
    stages: int
    programs: int
    """Each takes many tiles, one after another."""

    @property
    def blocks(self) -> tuple[int, int, int]:
        return self.block_m, self.block_n, self.block_k

    @property
    def grid(self) -> tuple[int]:
        return (self.programs,)


def tiling(tensor: torch.Tensor) -> Tiling:
    """What suits the tensor's device. A CPU gets Hopper's blocks; other cards, ones for 99 KB."""
    if not tensor.is_cuda:
        return Tiling(128, 256, 64, 8, 4, _INTERPRETED_PROGRAMS)
    card = torch.cuda.get_device_properties(tensor.device)
    if card.shared_memory_per_block_optin >= _HOPPER_SMEM:  # type: ignore[attr-defined]
        return Tiling(128, 256, 64, 8, 4, card.multi_processor_count)
    return Tiling(128, 128, 32, 8, 4, card.multi_processor_count)


def operands(
    a: torch.Tensor, b: torch.Tensor, chosen: Tiling
) -> tuple[TensorDescriptor, TensorDescriptor]:
    """Descriptors of `a`, (M, K), and `b`, (N, K)."""
    return (
        TensorDescriptor.from_tensor(a, [chosen.block_m, chosen.block_k]),
        TensorDescriptor.from_tensor(b, [chosen.block_n, chosen.block_k]),
    )


@triton.jit
def tile_corner(
    tile: tl.tensor, M: tl.tensor, N: tl.tensor, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """The first row and column of a tile, counted in grouped order."""
    tiles_m, tiles_n = tl.cdiv(M, BLOCK_M), tl.cdiv(N, BLOCK_N)
    tile_m, tile_n = tl.swizzle2d(tile // tiles_n, tile % tiles_n, tiles_m, tiles_n, GROUP_M)
    return tile_m * BLOCK_M, tile_n * BLOCK_N


@triton.jit
def multiply(
    a_desc: tl.tensor_descriptor, b_desc: tl.tensor_descriptor,
    top: tl.tensor, left: tl.tensor, K: tl.tensor,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """The FP32 accumulator of the tile whose corner is (top, left)."""
    acc = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    for block in range(tl.cdiv(K, BLOCK_K)):
        a = a_desc.load([top, block * BLOCK_K])
        b = b_desc.load([left, block * BLOCK_K])
        acc = tl.dot(a, tl.trans(b), acc)
    return acc
