"""Running a scheduler, or a part of one, on the CPU through the real compiler."""

from functools import cache
from typing import Any

import cutlass
import cutlass.cute as cute
import numpy as np
import torch
from cutlass import Int32
from cutlass.cute.runtime import make_ptr

from cutecamp.worker import job
from cutecamp_kernels.hopper.config import GemmConfig
from cutecamp_kernels.hopper.reordered import reordered
from cutecamp_kernels.hopper.scheduler import PersistentScheduler
from cutecamp_kernels.launch import CompiledEntry, TensorType
from cutecamp_tools.compilers import walks

_PATCHES = GemmConfig(cluster_m=1, cluster_n=1)


def walk(config: dict[str, Any], problem: tuple[int, int, int], sms: int) -> Any:
    """The answer's `Scheduler`."""
    arguments = job.answer.Scheduler, GemmConfig(**config)
    with job.compiling():
        walks.compile_walk(*arguments, sms)
    return walks.walk(*arguments, problem, sms)


def order(rows: int, columns: int) -> list[tuple[int, int]]:
    """The answer's `tile_at`, plugged into a scheduler that has one worker."""
    problem = (rows * _PATCHES.tile_m, columns * _PATCHES.tile_n, 1)
    return [(v.m, v.n) for v in walks.walk(_reordered(), _PATCHES, problem, 1).visits]


def partition(method: str, sizes: tuple[int, ...], calls: list[tuple[int, ...]]) -> list[Any]:
    """What a method of the answer's `Partition(*sizes)` returns for each call's arguments."""
    table = np.zeros((len(calls), 4), np.int32)
    table[:, : len(calls[0])] = calls
    _partition(method, len(calls[0]))(_pointer(table), *map(Int32, (len(calls), *sizes)))
    return table.tolist()


def scheduler_calls() -> dict[str, int]:
    """How often tracing the answer's `gemm` calls each method of the scheduler that it is given."""
    calls = dict.fromkeys(("grid", "first_work", "next_work"), 0)

    def counted(name: str) -> Any:
        def method(self: Any, *arguments: Any) -> Any:
            calls[name] += 1
            return getattr(PersistentScheduler, name)(self, *arguments)

        return method

    watched = type("Watched", (PersistentScheduler,), {name: counted(name) for name in calls})
    with job.compiling():
        CompiledEntry(
            lambda *arguments: job.answer.gemm(*arguments, watched),
            [TensorType(torch.float16, 2, 1, 16)] * 3,
            "--gpu-arch sm_90a",
        )
    return calls


@cache
def _reordered() -> Any:
    scheduler_class: Any = reordered(job.answer.tile_at)
    with job.compiling():
        walks.compile_walk(scheduler_class, _PATCHES, 1)
    return scheduler_class


@cache
def _partition(method: str, arity: int) -> Any:
    def answer_row(made: Any, table: cute.Tensor, row: Int32) -> None:
        result = getattr(made, method)(*(table[i, row] for i in range(arity)))
        for i, value in enumerate(result if isinstance(result, tuple) else (result,)):
            table[i, row] = Int32(value)

    @cute.jit
    def answer_all(
        pointer: cute.Pointer,
        rows: Int32,
        tiles: Int32,
        k_blocks: Int32,
        workers: Int32,
        streamed: Int32,
    ) -> None:
        made = job.answer.Partition(tiles, k_blocks, workers, streamed)
        table = cute.make_tensor(pointer, cute.make_layout((4, rows)))
        for row in range(rows):
            answer_row(made, table, row)

    with job.compiling():
        return cute.compile(answer_all, _pointer(np.zeros(1, np.int32)), *[Int32(0)] * 5)


def _pointer(array: np.ndarray) -> cute.Pointer:
    return make_ptr(cutlass.Int32, array.ctypes.data, cutlass.AddressSpace.generic, assumed_align=4)
