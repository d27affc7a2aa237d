"""The rotary embedding in one pass. Elements j and j + size / 2 of a head are turned as a pair."""

import cutlass
import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Constexpr, Int32
from cutlass.cute import TensorSSA

from cutecamp_kernels.rows.tiling import RowConfig, widened


@cute.kernel
def rotary_kernel(
    config: Constexpr[RowConfig],
    transposed: Constexpr[bool],
    mX: cute.Tensor,
    mCos: cute.Tensor,
    mSin: cute.Tensor,
    mY: cute.Tensor,
) -> None:
    """A block takes a token. A thread takes the same vector from both halves of a head."""
    _, length, heads, size = mX.shape
    entry, token = cute.arch.block_idx()[0] // length, cute.arch.block_idx()[0] % length
    half = size // 2
    for pair in cutlass.range(config.column(Int32(0), 0), heads * half, config.span, unroll=1):
        head, columns = pair // half, (pair % half, pair % half + half)
        x1, x2 = _load(config, mX[entry, token, head, None], columns)
        cos1, cos2 = _load(config, mCos[entry, token, None], columns)
        sin1, sin2 = _load(config, mSin[entry, token, None], columns)
        if cutlass.const_expr(transposed):
            turned = x1 * cos1 + x2 * sin2, x2 * cos2 - x1 * sin1
        else:
            turned = x1 * cos1 - x2 * sin1, x2 * cos2 + x1 * sin2
        _store(config, mY[entry, token, head, None], columns, turned)


def _load(config: RowConfig, gRow: cute.Tensor, columns: tuple[Int32, ...]) -> list[TensorSSA]:
    return [widened(config.vector_at(gRow, column)) for column in columns]


def _store(
    config: RowConfig, gRow: cute.Tensor, columns: tuple[Int32, ...], values: tuple[TensorSSA, ...]
) -> None:
    for column, value in zip(columns, values, strict=True):
        config.vector_at(gRow, column).store(value.to(gRow.element_type))


def forward(
    config: RowConfig,  # One group to a block, and one vector to a thread.
    mX: cute.Tensor,  # (batch, length, heads, size)
    mCos: cute.Tensor,  # (batch, length, size)
    mSin: cute.Tensor,  # (batch, length, size)
    mY: cute.Tensor,  # (batch, length, heads, size)
    stream: CUstream,
    transposed: bool = False,
) -> None:
    rotary_kernel(config, transposed, mX, mCos, mSin, mY).launch(
        grid=(mX.shape[0] * mX.shape[1], 1, 1), block=config.block, stream=stream
    )


def backward(
    config: RowConfig,
    mDY: cute.Tensor,
    mCos: cute.Tensor,
    mSin: cute.Tensor,
    mDX: cute.Tensor,
    stream: CUstream,
) -> None:
    """The embedding is linear, so its backward pass is its transpose."""
    forward(config, mDY, mCos, mSin, mDX, stream, transposed=True)
