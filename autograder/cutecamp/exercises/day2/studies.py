"""Lessons 2.2 and 2.3: how the shape of a copy, and of a GEMM's buffers, decides speed."""

from dataclasses import replace
from functools import partial
from typing import Any

import cutlass.cute as cute
import torch
from cuda.bindings.driver import CUstream
from cutlass import Constexpr

from answers.day2 import gemm_cp_async, gemm_mma, gemm_tma_wgmma, tma_copy
from cutecamp.worker.tasks import baselines
from cutecamp.worker.tasks.timer import Contenders, median_seconds
from cutecamp_kernels.launch import CompiledEntry, TensorType

MATRIX = TensorType(torch.float16, 2, 1, 16)
TILE = (32, 128)
ARRANGEMENTS = {  # the threads' shape and stride, and the values that each moves at once
    "down the columns, 2 bytes each": ((32, 4), (1, 32), 1),
    "down the columns, 16 bytes each": ((32, 4), (1, 32), 8),
    "along the rows, 2 bytes each": ((4, 32), (32, 1), 1),
    "along the rows, 16 bytes each": ((8, 16), (16, 1), 8),
}
TMA_BOXES = ((1, 256), (8, 64), (256, 8), (64, 64), (32, 256), (256, 256))
WGMMA_TILES = ((64, 64, 64), (64, 128, 64), (128, 128, 64), (128, 128, 256))


@cute.kernel
def copy_kernel(tiled_copy: cute.TiledCopy, mSrc: cute.Tensor, mDst: cute.Tensor) -> None:
    column, row, _ = cute.arch.block_idx()
    mine = tiled_copy.get_slice(cute.arch.thread_idx()[0])
    tXgSrc = mine.partition_S(cute.local_tile(mSrc, TILE, (row, column)))
    tXgDst = mine.partition_D(cute.local_tile(mDst, TILE, (row, column)))
    tXrSrc = cute.make_fragment_like(tXgSrc)
    cute.copy(tiled_copy, tXgSrc, tXrSrc)
    cute.copy(tiled_copy, tXrSrc, tXgDst)


@cute.jit
def copy(mSrc: cute.Tensor, mDst: cute.Tensor, stream: CUstream, name: Constexpr[str]) -> None:
    shape, stride, values = ARRANGEMENTS[name]
    atom = cute.make_copy_atom(
        cute.nvgpu.CopyUniversalOp(), mSrc.element_type, num_bits_per_copy=16 * values
    )
    threads = cute.make_layout(shape, stride=stride)
    tiled_copy = cute.make_tiled_copy_tv(atom, threads, cute.make_layout((1, values)))
    down, across = cute.ceil_div(mSrc.shape, TILE)
    kernel = copy_kernel(tiled_copy, mSrc, mDst)
    kernel.launch(grid=(across, down, 1), block=(cute.size(threads), 1, 1), stream=stream)


def arrangements() -> dict[str, float]:
    """GB/s, read and written, of one kernel with four TiledCopies."""
    return _copy_rates(
        {name: CompiledEntry(partial(copy, name=name), [MATRIX] * 2) for name in ARRANGEMENTS}
    )


def async_stages() -> dict[str, float]:
    """TFLOP/s of lab 2.2's GEMM at 4096³, for each number of stages that fits this card."""
    entries = {"lab 2.1: plain loads, one buffer": gemm_mma.gemm}
    card: Any = torch.cuda.get_device_properties(0)
    for stages in (2, 3, 4, 6):
        config = replace(gemm_cp_async.CONFIG, stages=stages)
        if config.shared_bytes <= card.shared_memory_per_block_optin:
            name = f"{stages} stages, {config.shared_bytes // 1024} KB"
            entries[name] = partial(gemm_cp_async.gemm, config=config)
    return _gemm_rates(entries)


def tma_boxes() -> dict[str, float]:
    """GB/s of lab 2.2's TMA copy, by its box."""
    return _copy_rates(
        {
            _name(box): CompiledEntry(partial(tma_copy.copy, tile=box), [MATRIX] * 2)
            for box in TMA_BOXES
        }
    )


def wgmma_tiles() -> dict[str, float]:
    """TFLOP/s of lab 2.3's GEMM at 4096³, by its tile."""
    return _gemm_rates({_name(t): partial(gemm_tma_wgmma.gemm, tile=t) for t in WGMMA_TILES})


def _gemm_rates(entries: Contenders) -> dict[str, float]:
    contenders: dict[str, Any] = {
        name: CompiledEntry(entry, [MATRIX] * 3) for name, entry in entries.items()
    }
    seconds = median_seconds(contenders | {"cuBLAS": baselines.gemm}, partial(_squares, 4096, 3))
    return {name: 2 * 4096**3 / time / 1e12 for name, time in seconds.items()}


def _copy_rates(contenders: Contenders) -> dict[str, float]:
    field = {**contenders, "a plain copy": baselines.plain_copy}
    seconds = median_seconds(field, partial(_squares, 8192, 2))
    return {name: 4 * 8192**2 / time / 1e9 for name, time in seconds.items()}


def _squares(side: int, count: int) -> list[torch.Tensor]:
    return [torch.randn(side, side, dtype=torch.float16, device="cuda") for _ in range(count)]


def _name(sides: tuple[int, ...]) -> str:
    return " × ".join(map(str, sides))
