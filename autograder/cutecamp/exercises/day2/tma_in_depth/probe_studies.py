"""Lesson 2.3: what TMA really leaves in shared memory, and when an mbarrier really flips."""

from functools import partial
from typing import Any

import cutlass
import cutlass.cute as cute
import torch
from cuda.bindings.driver import CUstream
from cutlass import Constexpr, Int32, Int64
from cutlass.cute.nvgpu import cpasync
from cutlass.memory import SmemAllocator

from cutecamp_kernels.launch import CompiledEntry, TensorType

Pair = tuple[int, int]
Script = tuple[tuple[str, int], ...]

SHAPE, ROW_STRIDE = (12, 38), 40
BOXES = (  # corner, box, swizzle
    ((10, 32), (4, 8), 0),
    ((-1, -4), (4, 8), 0),
    ((2, 8), (8, 8), 32),
    ((0, 16), (8, 16), 64),
    ((0, 0), (8, 32), 128),
    ((5, 12), (8, 32), 128),
)
LOAD = (8, 32)
"""The box that each "land" of a script waits for: 1,024 bytes."""
_EXPECT_TWO, _EXPECT_ONE, _LAND = ("expect", 2048), ("expect", 1024), ("land", 1024)
SCRIPTS: tuple[tuple[int, Script], ...] = (  # arrival count, events
    (1, (_EXPECT_TWO, _LAND, _LAND, _EXPECT_TWO, _LAND, _LAND)),
    (1, (_EXPECT_ONE, _LAND, _LAND, _EXPECT_ONE)),
    (1, (_LAND, _EXPECT_TWO, _LAND, ("arrive", 0))),
    (2, (_EXPECT_ONE, _LAND, ("arrive", 0), ("arrive", 0), _EXPECT_ONE, _LAND)),
)
LANDING_CYCLES = 200_000
"""A hundred times what one load takes."""
TYPES = (TensorType(torch.int32, 2, 1, 16), TensorType(torch.int32, 1, 0, 4))


def boxes() -> list[dict[str, Any]]:
    """Shared memory, in order of address, after one load. Element (r, c) is 100·(r + 1) + c."""
    rows = []
    for corner, box, swizzle in BOXES:
        dump = _run(partial(load_box, corner=corner, box=box, swizzle=swizzle), box[0] * box[1])
        rows.append(
            {"shape": SHAPE, "corner": corner, "box": box, "swizzle": swizzle, "smem": dump}
        )
    return rows


def misaligned() -> list[dict[str, Any]]:
    """The first column of a box, when the DSL is promised an alignment that the matrix lacks.

    Memory holds 0, 1, 2, …, so each number says where it came from.
    """
    memory = torch.arange(SHAPE[0] * 64, dtype=torch.int32, device="cuda")
    out = torch.empty(4 * 8, dtype=torch.int32, device="cuda")
    load = CompiledEntry(load_misaligned, (TYPES[1], TYPES[1], int, int))
    rows = []
    for start, stride in ((0, 40), (0, 43), (3, 40), (5, 42)):
        load(memory, out, start, stride)
        rows.append({"start": start, "stride": stride, "column": out[::8].tolist()})
    return rows


def phases() -> list[dict[str, Any]]:
    """After each event, whether a wait on parity 0 would pass."""
    return [
        {
            "count": count,
            "events": script,
            "passes": _run(partial(run_script, count=count, script=script), len(script)),
        }
        for count, script in SCRIPTS
    ]


@cute.jit
def load_box(
    mIn: cute.Tensor,
    mOut: cute.Tensor,
    stream: CUstream,
    corner: Constexpr[Pair],
    box: Constexpr[Pair],
    swizzle: Constexpr[int],
) -> None:
    mode = cute.make_swizzle((swizzle // 32).bit_length(), 4, 3)
    layout = cute.make_composed_layout(mode, 0, cute.make_ordered_layout(box, order=(1, 0)))
    atom, tensor = cpasync.make_tiled_tma_atom(cpasync.CopyBulkTensorTileG2SOp(), mIn, layout, box)
    kernel = _box_kernel(atom, tensor, mOut, layout, corner)
    kernel.launch(grid=(1, 1, 1), block=(32, 1, 1), stream=stream)


@cute.jit
def load_misaligned(
    memory: cute.Tensor, mOut: cute.Tensor, start: Int32, stride: Int32, stream: CUstream
) -> None:
    address = (memory.iterator + start).toint()
    pointer = cute.make_ptr(Int32, address, memory.memspace, assumed_align=16)
    mIn = cute.make_tensor(pointer, cute.make_layout(SHAPE, stride=(stride, 1)))
    load_box(mIn, mOut, stream, (0, 0), (4, 8), 0)


@cute.jit
def run_script(
    mIn: cute.Tensor,
    mOut: cute.Tensor,
    stream: CUstream,
    count: Constexpr[int],
    script: Constexpr[Script],
) -> None:
    layout = cute.make_ordered_layout(LOAD, order=(1, 0))
    atom, tensor = cpasync.make_tiled_tma_atom(cpasync.CopyBulkTensorTileG2SOp(), mIn, layout, LOAD)
    kernel = _script_kernel(atom, tensor, mOut, layout, count, script)
    kernel.launch(grid=(1, 1, 1), block=(32, 1, 1), stream=stream)


@cute.kernel
def _box_kernel(
    atom: cute.CopyAtom,
    mIn: cute.Tensor,
    mOut: cute.Tensor,
    layout: cute.ComposedLayout,
    corner: Constexpr[Pair],
) -> None:
    smem = SmemAllocator()
    raw = smem.allocate_array(Int32, cute.size(layout), byte_alignment=1024)
    sBox = cute.make_tensor(cute.recast_ptr(raw, layout.inner), layout.outer)
    barrier = _new_barrier(smem, 1)
    target, source = _first_box(atom, sBox, cute.domain_offset(corner, mIn))
    with cute.arch.elect_one():
        cute.arch.mbarrier_arrive_and_expect_tx(barrier, cute.size_in_bytes(Int32, layout))
    cute.copy(atom, source, target, tma_bar_ptr=barrier)
    cute.arch.mbarrier_wait(barrier, 0)
    by_address = cute.make_tensor(raw, cute.size(layout))
    for i in cutlass.range(cute.arch.lane_idx(), cute.size(layout), 32):
        mOut[i] = by_address[i]


@cute.kernel
def _script_kernel(
    atom: cute.CopyAtom,
    mIn: cute.Tensor,
    mOut: cute.Tensor,
    layout: cute.Layout,
    count: Constexpr[int],
    script: Constexpr[Script],
) -> None:
    smem = SmemAllocator()
    sBox = smem.allocate_tensor(Int32, layout, byte_alignment=128)
    barrier = _new_barrier(smem, count)
    target, source = _first_box(atom, sBox, mIn)
    for i in cutlass.range_constexpr(len(script)):
        event, size = script[i]
        if cutlass.const_expr(event == "land"):
            cute.copy(atom, source, target, tma_bar_ptr=barrier)
            # Not a wait on the barrier: the question is whether that would pass.
            deadline = cute.arch.clock64() + LANDING_CYCLES
            while cute.arch.clock64() < deadline:
                pass
        else:
            with cute.arch.elect_one():
                cute.arch.mbarrier_arrive_and_expect_tx(barrier, size)
        cute.arch.sync_threads()
        mOut[i] = Int32(cute.arch.mbarrier_test_wait(barrier, 0))
        cute.arch.sync_threads()


@cute.jit
def _new_barrier(smem: SmemAllocator, count: Constexpr[int]) -> cute.Pointer:
    barrier = smem.allocate_array(Int64, 1)
    with cute.arch.elect_one():
        cute.arch.mbarrier_init(barrier, count)
    cute.arch.mbarrier_init_fence()
    cute.arch.sync_threads()
    return barrier


def _first_box(atom: cute.CopyAtom, sBox: cute.Tensor, mIn: cute.Tensor) -> Any:
    gBox = cute.local_tile(mIn, sBox.shape, (0, 0))
    return cpasync.tma_partition(
        atom, 0, cute.make_layout(1), cute.group_modes(sBox, 0, 2), cute.group_modes(gBox, 0, 2)
    )


def _run(entry: Any, outputs: int) -> str:
    """The numbers that the entry wrote. As text they take little room in the record."""
    padded = 100 * torch.arange(1, SHAPE[0] + 1)[:, None] + torch.arange(ROW_STRIDE)
    matrix = padded.int().cuda()[:, : SHAPE[1]]
    out = torch.full((outputs,), -1, dtype=torch.int32, device="cuda")
    CompiledEntry(entry, TYPES)(matrix, out)
    return " ".join(map(str, out.tolist()))
