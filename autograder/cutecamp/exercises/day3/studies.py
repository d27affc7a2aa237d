"""Day 3: what an epilogue costs, and what each rung wins back. Times are in microseconds."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import cutlass.cute as cute
import torch
from cuda.bindings.driver import CUstream
from cutlass import Float32, Int32
from cutlass.memory import SmemAllocator

from answers.day3 import epilogue_direct, epilogue_pipelined, epilogue_tma_store
from cutecamp.exercises.day3 import baselines
from cutecamp.worker.tasks.timer import Contenders, median_seconds
from cutecamp_kernels.hopper.config import GemmConfig
from cutecamp_kernels.hopper.mainloop import Mainloop
from cutecamp_kernels.hopper.plug_in import launch
from cutecamp_kernels.hopper.scheduler import Work
from cutecamp_kernels.launch import CompiledEntry, TensorType

SIDE, SHORT_K = 8192, 512
TYPES = (*[TensorType(torch.float16, 2, 1, 16)] * 4, float, float)


@dataclass(frozen=True)
class NoEpilogue:
    """Stores nothing. It could, if α were 0, so the compiler must keep the multiplication."""

    mD: cute.Tensor
    alpha: Float32

    def allocate(self, smem: SmemAllocator) -> None:
        pass

    @cute.jit
    def store(self, storage: None, acc: cute.Tensor, work: Work, consumer: Int32) -> None:
        if self.alpha == 0:
            total = Float32(acc.load().reduce(cute.ReductionOp.ADD, 0.0, 0))
            self.mD[0, 0] = total.to(self.mD.element_type)

    def store_tail(self) -> None:
        pass


@cute.jit
def mainloop_alone(
    mA: cute.Tensor, mB: cute.Tensor, mC: cute.Tensor, mD: cute.Tensor,
    alpha: Float32, beta: Float32, stream: CUstream,
) -> None:  # fmt: skip
    launch(Mainloop.create(GemmConfig(), mA, mB), NoEpilogue(mD, alpha), stream)


def share() -> list[dict[str, Any]]:
    """The kernel with no epilogue and with the direct one, as K grows."""
    field = {"mainloop alone": _compile(mainloop_alone), "direct": _compile(epilogue_direct.gemm)}
    return [{"k": k, **_time(field, k, 0.5)} for k in (256, 512, 1024, 2048, 4096)]


def rungs() -> dict[str, dict[str, float]]:
    """The third rung always reads C, so it runs only where β is not 0."""
    field = {
        "mainloop alone": _compile(mainloop_alone),
        "addmm_": baselines.in_place,
        "direct": _compile(epilogue_direct.gemm),
        "TMA store": _compile(epilogue_tma_store.gemm),
    }
    with_source = field | {"pipelined": _compile(epilogue_pipelined.gemm)}
    return {"β = 0": _time(field, SHORT_K, 0.0), "β ≠ 0": _time(with_source, SHORT_K, 0.5)}


def staging() -> list[dict[str, Any]]:
    """The second rung, with β = 0, by the width and the number of its buffers."""
    choices = ((4, 16, 1), (4, 16, 2), (4, 64, 1), (4, 32, 4), (4, 64, 2), (3, 64, 4))
    return _sweep(epilogue_tma_store, choices, 0.0)


def depth() -> list[dict[str, Any]]:
    """The third rung, by how shared memory is split between the mainloop and the epilogue."""
    choices = ((4, 32, 2), (4, 32, 4), (3, 32, 4), (3, 32, 8), (2, 32, 8))
    return _sweep(epilogue_pipelined, choices, 0.5)


def _sweep(answer: Any, choices: tuple[tuple[int, ...], ...], beta: float) -> list[dict[str, Any]]:
    rows = [dict(zip(("stages", "store_n", "store_stages"), c, strict=True)) for c in choices]
    field = {
        str(row): _compile(partial(answer.gemm, config=replace(answer.CONFIG, **row)))
        for row in rows
    }
    times = _time(field, SHORT_K, beta)
    return [row | {"microseconds": times[str(row)]} for row in rows]


def _compile(entry: Callable[..., None]) -> Callable[..., None]:
    return CompiledEntry(entry, TYPES)  # type: ignore[arg-type]


def _time(field: Contenders, k: int, beta: float) -> dict[str, float]:
    def make() -> list[Any]:
        matrices = (
            torch.randn(SIDE, n, dtype=torch.half, device="cuda") for n in (k, k, SIDE, SIDE)
        )
        return [*matrices, 0.75, beta]

    return {name: seconds * 1e6 for name, seconds in median_seconds(field, make).items()}
