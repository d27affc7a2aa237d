"""Running a scheduler on the CPU, through the real compiler, for every block of its grid."""

from functools import cache
from typing import Any

import cutlass
import cutlass.cute as cute
import numpy as np
from cutlass import Int32
from cutlass.cute.runtime import make_ptr

from cutecamp_kernels.hopper.config import GemmConfig
from cutecamp_tools.models.schedules import Visit, Walk

MAX_VISITS = 20_000
"""A walk stops here, so a scheduler that never finishes is harmless."""
_FIELDS = len(Visit._fields)


def walk(
    scheduler_class: Any, config: GemmConfig, problem: tuple[int, int, int], sm_count: int
) -> Walk:
    """What `create`, `grid`, `first_work` and `next_work` make of an (M, N, K) problem."""
    out = np.zeros((1 + MAX_VISITS, _FIELDS), np.int32)
    compile_walk(scheduler_class, config, sm_count)(_pointer(out.ctypes.data), *map(Int32, problem))
    x, y, z, count = out[0, :4].tolist()
    visits = [Visit(*row) for row in out[1 : 1 + count].tolist()]
    return Walk((x, y, z), visits, finished=count < MAX_VISITS)


@cache
def compile_walk(scheduler_class: Any, config: GemmConfig, sm_count: int) -> Any:
    """`walk` calls this. One compilation serves every problem."""

    @cute.jit
    def visit_all(pointer: cute.Pointer, m: Int32, n: Int32, k: Int32) -> None:
        out = cute.make_tensor(pointer, cute.make_layout((_FIELDS, 1 + MAX_VISITS)))
        scheduler = scheduler_class.create(config, (m, n, k), sm_count)
        grid = [Int32(side) for side in scheduler.grid()]
        count = Int32(0)
        for index in range(cute.math.min(grid[0] * grid[1] * grid[2], Int32(MAX_VISITS))):
            block = (index % grid[0], index // grid[0] % grid[1], index // (grid[0] * grid[1]))
            work = scheduler.first_work(block)
            while work.valid & (count < MAX_VISITS):
                count += 1
                _write(out, count, (*block, work.m, work.n, work.k_begin, work.k_end))
                work = scheduler.next_work(work, block)
        _write(out, 0, (*grid, count))

    return cute.compile(visit_all, _pointer(0), *[Int32(0)] * 3)


def _write(out: cute.Tensor, row: Int32 | int, values: tuple[Any, ...]) -> None:
    for field, value in enumerate(values):
        out[field, row] = Int32(value)


def _pointer(address: int) -> cute.Pointer:
    return make_ptr(cutlass.Int32, address, cutlass.AddressSpace.generic, assumed_align=4)
