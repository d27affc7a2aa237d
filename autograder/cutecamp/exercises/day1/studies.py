"""Lessons 1.1 and 1.2: what a layout costs in global memory, and in shared memory's banks."""

from collections.abc import Callable
from functools import partial
from typing import Any

import cutlass
import cutlass.cute as cute
import torch
from cuda.bindings.driver import CUstream
from cutlass import Constexpr, Float32
from cutlass.memory import SmemAllocator

from answers.day1.swizzled_transpose import TILE, smem_layout, transpose
from cutecamp.worker.tasks import baselines, ncu
from cutecamp.worker.tasks.timer import median_seconds
from cutecamp_kernels.launch import CompiledEntry, TensorType

SIDE = 8192
PROFILED_SIDE = 1024
THREADS = 256

SMEM_LAYOUTS = {
    "plain": lambda: _unswizzled(TILE),
    "padded": lambda: _unswizzled(TILE + 1),
    "swizzled": smem_layout,
}
PROBES = [(4, 1), (4, 2), (4, 32), (4, 0), (8, 1), (8, 2), (8, 16), (16, 1), (16, 2), (16, 8)]
"""Bytes to a lane, and how many such accesses lie between one lane and the next."""
PROBE_FLOATS = 1024

COUNTERS = {
    "loads": "smsp__inst_executed_op_shared_ld.sum",
    "stores": "smsp__inst_executed_op_shared_st.sum",
    "load_wavefronts": "smsp__sass_l1tex_data_pipe_lsu_wavefronts_mem_shared_op_ld.sum",
    "store_wavefronts": "smsp__sass_l1tex_data_pipe_lsu_wavefronts_mem_shared_op_st.sum",
    "load_conflicts": "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_ld.sum",
    "store_conflicts": "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_st.sum",
}


def copy_layouts() -> dict[str, float]:
    """GB/s of one FP16 copy kernel, under three ways of dealing the elements to threads."""
    ways = {
        "down the columns, 1 element": (1, False),
        "along the rows, 1 element": (1, True),
        "along the rows, 8 elements": (8, True),
    }
    matrix = TensorType(torch.float16, 2, 1, 16)
    contenders = {
        name: CompiledEntry(partial(_copy, width, along_rows), [matrix, matrix])
        for name, (width, along_rows) in ways.items()
    }
    return _bandwidths(contenders, torch.float16)


def transposes() -> dict[str, float]:
    """GB/s of an FP32 transpose through each layout of shared memory, and of its rivals."""
    rivals = {"plain copy": baselines.plain_copy, "PyTorch": lambda a, b: b.copy_(a.T)}
    return _bandwidths(rivals | _transposes(), torch.float32)


def bank_conflicts() -> dict[str, Any]:
    """Nsight Compute's counts for the three transposes, and for single loads by one warp."""
    profiled = ncu.profile(launches, list(COUNTERS.values()))
    counts = {
        name: {short: kernel["metrics"][metric] for short, metric in COUNTERS.items()}
        for name, kernel in profiled.items()
    }
    return {
        "side": PROFILED_SIDE,
        "tile": TILE,
        "transposes": {name: counts[name] for name in SMEM_LAYOUTS},
        "probes": [
            {"width": width, "step": step, "wavefronts": counts[name]["load_wavefronts"]}
            for width, step in PROBES
            for name in [f"{width} bytes, step {step}"]
        ],
    }


def launches() -> dict[str, Callable[[], Any]]:
    square = _matrices(PROFILED_SIDE, torch.float32)
    found = {name: partial(entry, *square) for name, entry in _transposes().items()}
    out, vector = torch.empty(128, device="cuda"), TensorType(torch.float32, 1, 0, 16)
    probes = {width: CompiledEntry(partial(_probe, width), [vector, int]) for width in (4, 8, 16)}
    return found | {
        f"{width} bytes, step {step}": partial(probes[width], out, step) for width, step in PROBES
    }


def _unswizzled(row_stride: int) -> cute.ComposedLayout:
    rows = cute.make_layout((TILE, TILE), stride=(row_stride, 1))
    return cute.make_composed_layout(cute.make_swizzle(0, 0, 0), 0, rows)


def _transposes() -> dict[str, CompiledEntry]:
    matrix = TensorType(torch.float32, 2, 1, 4)
    return {
        name: CompiledEntry(partial(transpose, make_smem_layout=layout), [matrix, matrix])
        for name, layout in SMEM_LAYOUTS.items()
    }


def _matrices(side: int, dtype: torch.dtype) -> list[torch.Tensor]:
    return [torch.randn(side, side, dtype=dtype, device="cuda") for _ in range(2)]


def _bandwidths(contenders: dict[str, Any], dtype: torch.dtype) -> dict[str, float]:
    times = median_seconds(contenders, partial(_matrices, SIDE, dtype))
    return {name: 2 * SIDE**2 * dtype.itemsize / seconds / 1e9 for name, seconds in times.items()}


@cute.jit
def _copy(
    width: Constexpr[int],
    along_rows: Constexpr[bool],
    mA: cute.Tensor,
    mB: cute.Tensor,
    stream: CUstream,
) -> None:
    order = cute.make_ordered_layout((SIDE, SIDE), (1, 0) if along_rows else (0, 1))
    gA, gB = (
        cute.zipped_divide(cute.composition(_static(matrix), order), cute.make_layout(width))
        for matrix in (mA, mB)
    )
    _copy_kernel(gA, gB).launch(
        grid=(SIDE**2 // width // THREADS, 1, 1), block=(THREADS, 1, 1), stream=stream
    )


def _static(matrix: cute.Tensor) -> cute.Tensor:
    return cute.make_tensor(matrix.iterator, cute.make_layout((SIDE, SIDE), stride=(SIDE, 1)))


@cute.kernel
def _copy_kernel(gA: cute.Tensor, gB: cute.Tensor) -> None:
    i = cute.arch.block_idx()[0] * THREADS + cute.arch.thread_idx()[0]
    gB[None, i] = gA[None, i].load()


@cute.jit
def _probe(width: Constexpr[int], out: cute.Tensor, step: cutlass.Int32, stream: CUstream) -> None:
    _probe_kernel(width // 4, out, step).launch(grid=(1, 1, 1), block=(32, 1, 1), stream=stream)


@cute.kernel
def _probe_kernel(floats: Constexpr[int], out: cute.Tensor, step: cutlass.Int32) -> None:
    lane, _, _ = cute.arch.thread_idx()
    data = SmemAllocator().allocate_tensor(Float32, cute.make_layout(PROBE_FLOATS), 128)
    for i in range(lane, PROBE_FLOATS, 32):
        data[i] = Float32(i)
    cute.arch.sync_threads()
    loaded = cute.zipped_divide(data, (floats,))[None, lane * step].load()
    cute.zipped_divide(out, (floats,))[None, lane] = loaded
