"""Day 6: what persistence, tile order and Stream-K are worth. Times are in microseconds."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import cutlass.cute as cute
import torch
from cuda.bindings.driver import CUstream
from cutlass import Boolean, Int32

from answers.day6 import gemm_persistent
from cutecamp.worker.tasks import baselines, ncu
from cutecamp.worker.tasks.timer import Contenders, median_seconds
from cutecamp_kernels.hopper import stream_k
from cutecamp_kernels.hopper.epilogue import TmaStoreEpilogue
from cutecamp_kernels.hopper.mainloop import Mainloop
from cutecamp_kernels.hopper.scheduler import Block, Work
from cutecamp_kernels.hopper.stream_k_scheduler import StreamKScheduler
from cutecamp_kernels.hopper.workspace import WORKSPACE_TYPES, Workspace, new_workspace
from cutecamp_kernels.launch import CompiledEntry, TensorType, sm_count
from cutecamp_tools.models import tile_orders

Shape = tuple[int, int, int]

CONFIG = stream_k.CONFIG
PATCH = 256
"""Rows and columns of D that one cluster computes at a time."""
TYPES = [TensorType(torch.float16, 2, 1, 16)] * 3
ORDER_SHAPES = ((8192, 8192, 4096), (4096, 16384, 2048), (16384, 2048, 2048))
METRICS = {"dram_bytes": "dram__bytes_read.sum", "nanoseconds": "gpu__time_duration.sum"}


@dataclass(frozen=True)
class TableScheduler:
    """Reads each patch's row and column from a table, so one kernel serves for every order."""

    table: cute.Tensor  # (position, 2)
    k_blocks: Int32
    workers: Int32

    def grid(self) -> tuple[int, int, Int32]:
        return CONFIG.cluster_m, CONFIG.cluster_n, self.workers

    def first_work(self, block: Block) -> Work:
        return self._work_at(block[2], block)

    def next_work(self, work: Work, block: Block) -> Work:
        return self._work_at(work.position + self.workers, block)

    def _work_at(self, position: Int32, block: Block) -> Work:
        count = Int32(self.table.shape[0])
        inside = cute.math.min(position, count - 1)
        m, n = self.table[inside, 0] * CONFIG.cluster_m + block[0], self.table[inside, 1]
        return Work(Boolean(position < count), m, n, Int32(0), self.k_blocks, position)


def persistence() -> dict[str, Any]:
    """The same kernel with a cluster for each patch and with one for each pair of SMs."""
    side, resident = 8192 // PATCH, sm_count() // CONFIG.cluster_size
    order = tile_orders.bands(side, side, CONFIG.group_m)
    field = {
        "one block a tile": _in_order(order, len(order)),
        "persistent": _in_order(order, resident),
        "cuBLAS": baselines.gemm,
    }
    depths = {str(k): _times(field, (8192, 8192, k)) for k in (256, 1024, 4096)}
    orders = {name: _in_order(o, resident) for name, o in tile_orders.named(side, side).items()}
    return {"by_k": depths, "by_order": _times(orders, ORDER_SHAPES[0])}


def orders() -> list[dict[str, Any]]:
    """Nsight Compute empties the L2 before each launch."""
    reports = ncu.profile(launches, list(METRICS.values()))
    return [
        {"shape": shape, "workers": sm_count() // CONFIG.cluster_size}
        | {
            key: {
                name: reports[f"{shape} {name}"]["metrics"][metric]
                for name in tile_orders.named(1, 1)
            }
            for key, metric in METRICS.items()
        }
        for shape in ORDER_SHAPES
    ]


def launches() -> dict[str, Callable[[], Any]]:
    found = {}
    for shape in ORDER_SHAPES:
        operands = _operands(shape)
        for name, order in tile_orders.named(shape[0] // PATCH, shape[1] // PATCH).items():
            kernel = _in_order(order, sm_count() // CONFIG.cluster_size)
            found[f"{shape} {name}"] = partial(kernel, *operands)
    return found  # type: ignore[return-value]


def partitions() -> dict[str, Any]:
    """One Stream-K kernel under each partition, and then under its own plan as N grows."""
    resident = sm_count() // CONFIG.cluster_size
    shape = (1536, 3072, 16384)
    tiles = shape[0] // PATCH * (shape[1] // PATCH)
    workspace = new_workspace(CONFIG, 2 * tiles * CONFIG.cluster_size)
    kernel = CompiledEntry(_partitioned, [*TYPES, *WORKSPACE_TYPES, int, int])

    def under(workers: int, streamed: int) -> Callable[..., None]:
        return lambda *operands: kernel(*operands, *workspace, workers, streamed)

    field = {"whole tiles": under(resident, 0), "cuBLAS": baselines.gemm}
    others = {
        "split-K in 2": under(2 * tiles, tiles),
        "last wave streamed": under(resident, tiles % resident),
        "two waves streamed": under(resident, min(tiles % resident + resident, tiles)),
    }
    planned = field | {"Stream-K": under(-1, -1)}
    return {
        "workers": resident,
        "by_partition": _times(field | others, shape),
        "by_n": {
            str(n): _times(planned, (1536, n, 8192)) for n in (2048, 2816, 3072, 4352, 5632, 5888)
        },
        "few_tiles": _times(planned, (256, 1024, 32768)),
    }


@cute.jit
def _partitioned(
    mA: cute.Tensor,
    mB: cute.Tensor,
    mD: cute.Tensor,
    mPartials: cute.Tensor,
    mCounters: cute.Tensor,
    workers: Int32,
    streamed: Int32,
    stream: CUstream,
) -> None:
    """With `workers` negative, the scheduler's own plan stands."""
    planned = StreamKScheduler.create(CONFIG, (*mD.shape, mA.shape[1]), sm_count())
    if workers < 0:
        workers, streamed = planned.partition.workers, planned.partition.streamed
    partition = replace(planned.partition, workers=workers, streamed=streamed)
    mainloop = Mainloop.create(CONFIG, mA, mB)
    epilogue = TmaStoreEpilogue.create(CONFIG, mD, mainloop.tiled_mma)
    workspace = Workspace(CONFIG, mPartials, mCounters)
    stream_k.launch(mainloop, epilogue, workspace, stream, replace(planned, partition=partition))


@cache
def _table_kernel() -> CompiledEntry:
    def entry(
        mA: cute.Tensor,
        mB: cute.Tensor,
        mD: cute.Tensor,
        table: cute.Tensor,
        workers: Int32,
        stream: CUstream,
    ) -> None:
        scheduler = TableScheduler(table, Int32(cute.ceil_div(mA.shape[1], CONFIG.tile_k)), workers)
        gemm_persistent.launch(scheduler, mA, mB, mD, stream)

    return CompiledEntry(entry, [*TYPES, TensorType(torch.int32, 2, 1, 4), int])


def _in_order(order: tile_orders.Order, workers: int) -> Callable[..., None]:
    table = torch.tensor(order, dtype=torch.int32, device="cuda")
    return lambda *operands: _table_kernel()(*operands, table, workers)


def _operands(shape: Shape) -> list[torch.Tensor]:
    m, n, k = shape
    return [torch.randn(size, dtype=torch.half, device="cuda") for size in ((m, k), (n, k), (m, n))]


def _times(field: Contenders, shape: Shape) -> dict[str, float]:
    seconds = median_seconds(field, partial(_operands, shape))
    return {name: time * 1e6 for name, time in seconds.items()}
