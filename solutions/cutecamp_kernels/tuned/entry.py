"""Compiling one of the menu's kernels, and calling it in a few microseconds.

`CompiledEntry` builds a Python object for every pointer, size and stride, at every call. Here the
arguments are plain integers, and TVM FFI has the DSL generate the code that unpacks them.
"""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import cutlass
import cutlass.cute as cute
import torch
from cuda.bindings.driver import CUstream
from cutlass import AddressSpace, Int32, Int64
from cutlass.cute.runtime import make_fake_stream

from cutecamp_kernels import _disk_cache
from cutecamp_kernels._compiling import compile_jit, once
from cutecamp_kernels._operands import TMA_ALIGNMENT, contiguous_mode, for_tma
from cutecamp_kernels.hopper.workspace import Workspace
from cutecamp_kernels.launch import ELEMENT_TYPES, TensorType
from cutecamp_kernels.occupancy import resident_blocks
from cutecamp_kernels.tuned import kernels
from cutecamp_kernels.tuned.fusion import Fusion
from cutecamp_kernels.tuned.menu import Kernel

Layout = tuple[int, int]
"""A matrix's contiguous mode, and its other stride."""


def layout(name: str, matrix: torch.Tensor) -> Layout:
    """Raises `ValueError` if TMA can't read the matrix."""
    pitch, step = matrix.stride()
    if step == 1 and pitch % 8 == 0 and matrix.data_ptr() % TMA_ALIGNMENT == 0:
        return 1, pitch  # The usual case, quickly.
    mode = contiguous_mode(name, matrix)
    return mode, for_tma(matrix, mode).stride(1 - mode)


def run(
    kernel: Kernel,
    splits: int,
    a: torch.Tensor,
    b: torch.Tensor,
    layouts: tuple[Layout, Layout],
    bias: torch.Tensor | None,
    activation: str | None,
    out: torch.Tensor,
    more: Sequence[tuple[torch.Tensor, torch.Tensor, tuple[Layout, Layout]]] = (),
) -> None:
    """Launch on the current device and stream. The caller has checked `linear`'s rules.

    No size is 0. `out` and `bias` are contiguous and aligned. `splits` is from `choice.splits`.
    The products of `more` are added to that of `a` and `b`, whose contiguous modes they must share.
    """
    (m, k), n, device = a.shape, b.shape[0], a.get_device()
    (a_mode, a_pitch), (b_mode, b_pitch) = layouts
    # Each call has its own workspace, so calls on different streams, or in graphs, can't meet.
    workspace = out
    if kernel.design == "split-k":
        workspace = a.new_empty(splits * m * n, dtype=torch.float32)
    elif kernel.design == "stream-k":
        workspace = a.new_empty(_stream_k_words(kernel, device), dtype=torch.float32)
    terms = [(a.data_ptr(), b.data_ptr(), a_pitch, b_pitch, k)]
    for x, weight, ((_, x_pitch), (_, weight_pitch)) in more:
        terms.append((x.data_ptr(), weight.data_ptr(), x_pitch, weight_pitch, x.shape[1]))
    _compiled(kernel, device, len(terms), a.dtype, (a_mode, b_mode), bias is not None, activation)(
        terms,
        out.data_ptr(),
        0 if bias is None else bias.data_ptr(),
        workspace.data_ptr(),
        m,
        n,
        splits,
        torch._C._cuda_getCurrentRawStream(device),  # `current_stream()` builds an object.
    )


def compile_kernel(
    kernel: Kernel,
    dtype: torch.dtype,
    modes: tuple[int, int],
    has_bias: bool,
    activation: str | None,
    options: str = "",
    *,
    count: int = 1,
) -> Any:
    """For the sum of `count` products. Needs no GPU, if `options` names an architecture."""

    def tensor(address: Int64, dtype: torch.dtype, shape: Any, strides: Any, mode: int) -> Any:
        pointer = cute.make_ptr(
            ELEMENT_TYPES[dtype], address, AddressSpace.gmem, assumed_align=TMA_ALIGNMENT
        )
        return TensorType(dtype, len(shape), mode, TMA_ALIGNMENT).tensor(pointer, shape, strides)

    def launch(
        terms: tuple[tuple[Any, ...], ...],
        mD: cute.Tensor,
        fusion: Fusion,
        partials: Int64,
        splits: Int32,
        stream: CUstream,
    ) -> None:
        config, (m, n), pairs = kernel.config, mD.shape, []
        for a, b, a_pitch, b_pitch, k in terms:
            mA = tensor(a, dtype, (m, k), (a_pitch, a_pitch), modes[0])
            mB = tensor(b, dtype, (n, k), (b_pitch, b_pitch), modes[1])
            pairs.append((mB, mA) if kernel.swapped else (mA, mB))
        mD = kernels.transposed(mD) if kernel.swapped else mD
        product = kernels.Product(config, pairs, mD, fusion, stream)
        match kernel.design:
            case "cooperative":
                product.cooperative()
            case "deferred":
                product.deferred()
            case "tall":
                product.tall()
            case "ping-pong":
                product.ping_pong()
            case "stream-k":
                values, count = _stream_k_sizes(kernel)
                mPartials = tensor(partials, torch.float32, (values,), (1,), 0)
                mCounters = tensor(partials + 4 * values, torch.int32, (count,), (1,), 0)
                product.stream_k(Workspace(config, mPartials, mCounters))
            case "split-k":
                strides = n, 1, Int64(m) * n
                product.split_k(tensor(partials, torch.float32, (m, n, splits), strides, 1))
            case "cluster-sum":
                product.cluster_sum(splits)

    @cute.jit
    def entry(
        terms: Any,
        d: Int64,
        bias: Int64,
        partials: Int64,
        m: Int32,
        n: Int32,
        splits: Int32,
        stream: CUstream,
    ) -> None:
        n = cute.assume(n, divby=8)
        mD = tensor(d, dtype, (m, n), (Int64(n), 1), 1)
        mBias = tensor(bias, dtype, (n,), (1,), 0) if cutlass.const_expr(has_bias) else None
        launch(terms, mD, Fusion(mBias, activation, kernel.swapped), partials, splits, stream)

    terms = tuple((*map(Int64, [0] * 4), Int32(0)) for _ in range(count))
    blanks = [terms, *map(Int64, [0] * 3), *map(Int32, [0] * 3), make_fake_stream()]
    return compile_jit(entry, *blanks, options=f"--enable-tvm-ffi {options}")


@once
def _compiled(kernel: Kernel, device: int, count: int, *configuration: Any) -> Any:
    """`device` is part of the key because the number of SMs is compiled in."""
    build = partial(compile_kernel, kernel, *configuration, count=count)
    return _disk_cache.kernel(device, ("linear", kernel, count, *configuration), build)


def _stream_k_sizes(kernel: Kernel) -> tuple[int, int]:
    """FP32 values and counters on the current device, as `hopper.workspace` lays them out."""
    config, blocks = kernel.config, resident_blocks(kernel.config.cluster_size)
    return blocks * 2 * config.tile_m * config.tile_n, blocks * config.consumers


@cache
def _stream_k_words(kernel: Kernel, device: int) -> int:
    return sum(_stream_k_sizes(kernel))
