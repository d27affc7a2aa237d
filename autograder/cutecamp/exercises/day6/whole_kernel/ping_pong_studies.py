"""Cooperative against ping-pong: their speed as K grows, and a clock inside each kernel."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import cutlass.cute as cute
import torch
from cuda.bindings.driver import CUstream
from cutlass import Constexpr, Int32

from cutecamp.worker import job
from cutecamp.worker.tasks import baselines
from cutecamp.worker.tasks.timer import median_seconds
from cutecamp_kernels.hopper import gemm as cooperative
from cutecamp_kernels.hopper import ping_pong
from cutecamp_kernels.hopper.config import GemmConfig
from cutecamp_kernels.hopper.epilogue import TmaStoreEpilogue
from cutecamp_kernels.hopper.kernel import Consumers, Cooperative, launch
from cutecamp_kernels.hopper.mainloop import MainloopStorage
from cutecamp_kernels.hopper.protocols import EpilogueWrapper, MainloopWrapper
from cutecamp_kernels.hopper.scheduler import PersistentScheduler, Work
from cutecamp_kernels.hopper.whole_tile import WholeTileEpilogue, WholeTileMainloop
from cutecamp_kernels.launch import CompiledEntry, TensorType
from cutecamp_kernels.occupancy import resident_blocks

SIDE = 8192
DEPTHS = (256, 512, 1024, 4096)
TRACED_K = 512
TRACED_TILES = 12
EVENTS = ("mainloop begins", "mainloop ends", "epilogue begins", "epilogue ends")
MATRICES = [TensorType(torch.float16, 2, 1, 16)] * 3
CLOCKS = TensorType(torch.int32, 3, 2, 4)


@cute.jit
def stamp(clocks: cute.Tensor, event: Constexpr[int], tile: Int32) -> None:
    """The first thread of each of block 0's consumers writes down its SM's clock."""
    now = cute.arch.clock()
    x, _, cluster = cute.arch.block_idx()
    thread = cute.arch.thread_idx()[0]
    if (x + cluster + thread % 128 == 0) & (tile < TRACED_TILES):
        clocks[thread // 128 - 1, tile, event] = now


def _tile(work: Work) -> Int32:
    return work.position // cute.arch.grid_dim()[2]


@dataclass(frozen=True)
class StampedMainloop(MainloopWrapper):
    clocks: cute.Tensor

    def mma(
        self, storage: MainloopStorage, work: Work, step: Int32, consumer: Int32
    ) -> tuple[cute.Tensor, Int32]:
        stamp(self.clocks, 0, _tile(work))
        result = super().mma(storage, work, step, consumer)
        stamp(self.clocks, 1, _tile(work))
        return result

    def issue(self, storage: MainloopStorage, work: Work, step: Int32) -> tuple[cute.Tensor, Int32]:
        stamp(self.clocks, 0, _tile(work))
        return super().issue(storage, work, step)

    def finish(self, storage: MainloopStorage, step: Int32) -> None:
        super().finish(storage, step)
        stamp(self.clocks, 1, step // (TRACED_K // self.config.tile_k) - 1)


@dataclass(frozen=True)
class StampedEpilogue(EpilogueWrapper[cute.Tensor]):
    clocks: cute.Tensor

    def store(self, sD: cute.Tensor, acc: cute.Tensor, work: Work, consumer: Int32) -> None:
        stamp(self.clocks, 2, _tile(work))
        self.inner.store(sD, acc, work, consumer)
        stamp(self.clocks, 3, _tile(work))


def _stamped(
    name: str,
    mA: cute.Tensor,
    mB: cute.Tensor,
    mD: cute.Tensor,
    clocks: cute.Tensor,
    stream: CUstream,
) -> None:
    """The library's own kernel, given parts that read the clock."""
    consumers, config, epilogue_class = _DESIGNS[name]
    scheduler = PersistentScheduler.create(
        config, (*mD.shape, mA.shape[1]), resident_blocks(config.cluster_size)
    )
    mainloop = WholeTileMainloop.create(config, mA, mB)
    epilogue = StampedEpilogue(epilogue_class.create(config, mD, mainloop.tiled_mma), clocks)
    launch(scheduler, StampedMainloop(mainloop, clocks), epilogue, stream, consumers)


_DESIGNS: dict[str, tuple[Consumers, GemmConfig, type[TmaStoreEpilogue | WholeTileEpilogue]]] = {
    "cooperative": (Cooperative(), cooperative.CONFIG, TmaStoreEpilogue),
    "ping-pong": (ping_pong.PingPong(), ping_pong.CONFIG, WholeTileEpilogue),
}


def compare() -> dict[str, Any]:
    """TFLOP/s at 8192 × 8192 × K, and each kernel's clock stamps at K = 512."""
    with job.compiling():
        field = {
            "cooperative": CompiledEntry(cooperative.gemm, MATRICES),
            "ping-pong": CompiledEntry(ping_pong.gemm, MATRICES),
        }
        stamped = {n: CompiledEntry(partial(_stamped, n), [*MATRICES, CLOCKS]) for n in _DESIGNS}
    rates = {}
    for k in DEPTHS:
        times = median_seconds({**field, "cuBLAS": baselines.gemm}, partial(_operands, k))
        rates[str(k)] = {name: 2 * SIDE**2 * k / t / 1e12 for name, t in times.items()}
    return {"rates": rates, "clocks": {name: _clocks(kernel) for name, kernel in stamped.items()}}


def _clocks(kernel: CompiledEntry) -> list[str]:
    """For each tile that a consumer took: the consumer, the tile, and `EVENTS` in cycles."""
    clocks = torch.zeros(2, TRACED_TILES, len(EVENTS), dtype=torch.int32, device="cuda")
    operands = _operands(TRACED_K)
    for _ in range(3):
        kernel(*operands, clocks)
    since = (clocks - clocks[0, 0, 0]).tolist()  # Wraps round as the 32-bit clock does.
    taken = clocks.any(dim=2).nonzero().tolist()
    return [" ".join(map(str, (who, tile, *since[who][tile]))) for who, tile in taken]


def _operands(k: int) -> list[torch.Tensor]:
    return [torch.randn(SIDE, n, dtype=torch.half, device="cuda") for n in (k, k, SIDE)]
