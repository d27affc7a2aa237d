"""The library's GEMM on another scheduler, which in the starter hands out tiles outside D."""

from dataclasses import dataclass

import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Boolean, Constexpr, Int32

from cutecamp_kernels.hopper import kernel
from cutecamp_kernels.hopper.config import GemmConfig
from cutecamp_kernels.hopper.epilogue import TmaStoreEpilogue
from cutecamp_kernels.hopper.mainloop import Mainloop
from cutecamp_kernels.hopper.scheduler import Block, Work
from cutecamp_kernels.launch import sm_count

CONFIG = GemmConfig()
SIDE = 8
"""Cluster tiles along one side of a square. A square's 64 are about one wave of an H100."""


@dataclass(frozen=True)
class Scheduler:
    """Takes D a square at a time, so that a wave shares its rows of A and B through L2."""

    config: Constexpr[GemmConfig]
    rows: Int32  # Of cluster tiles.
    columns: Int32
    k_blocks: Int32
    workers: Constexpr[int]

    @classmethod
    def create(
        cls, config: GemmConfig, problem: tuple[Int32, Int32, Int32], sm_count: int
    ) -> "Scheduler":
        at_once = config.tile_m * config.cluster_m, config.tile_n * config.cluster_n, config.tile_k
        rows, columns, k_blocks = map(Int32, cute.ceil_div(problem, at_once))
        return cls(config, rows, columns, k_blocks, sm_count // config.cluster_size)

    def grid(self) -> tuple[int, int, int]:
        return self.config.cluster_m, self.config.cluster_n, self.workers

    def first_work(self, block: Block) -> Work:
        return self.work_at(Int32(block[2]), block)

    def next_work(self, work: Work, block: Block) -> Work:
        return self.work_at(work.position + self.workers, block)

    def work_at(self, position: Int32, block: Block) -> Work:
        ### BEGIN SOLUTION
        valid = position < self.rows * self.columns
        # Past the end, locate the last cluster tile instead, so that no band has a height of 0.
        index = cute.math.min(position, self.rows * self.columns - 1)
        top = index // (SIDE * self.columns) * SIDE
        height = cute.math.min(self.rows - top, Int32(SIDE))
        within = index - top * self.columns
        row, column = top + within % height, within // height
        ### IN THE STARTER
        # down, across = cute.ceil_div((self.rows, self.columns), (SIDE, SIDE))
        # square, within = position // SIDE**2, position % SIDE**2
        # valid = square < down * across
        # row = square // across * SIDE + within % SIDE
        # column = square % across * SIDE + within // SIDE
        ### END SOLUTION
        m = row * self.config.cluster_m + block[0]
        n = column * self.config.cluster_n + block[1]
        return Work(Boolean(valid), m, n, Int32(0), self.k_blocks, position)


@cute.jit
def gemm(mA: cute.Tensor, mB: cute.Tensor, mD: cute.Tensor, stream: CUstream) -> None:
    mainloop = Mainloop.create(CONFIG, mA, mB)
    epilogue = TmaStoreEpilogue.create(CONFIG, mD, mainloop.tiled_mma)
    scheduler = Scheduler.create(CONFIG, (*mD.shape, mA.shape[1]), sm_count())
    kernel.launch(scheduler, mainloop, epilogue, stream)
