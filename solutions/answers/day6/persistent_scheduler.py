"""A persistent scheduler with a raster order, and the `cp.async` GEMM running on it."""

from dataclasses import dataclass

import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Boolean, Constexpr, Int32

from cutecamp_kernels.ampere import persistent
from cutecamp_kernels.hopper.config import GemmConfig
from cutecamp_kernels.hopper.scheduler import Work

Block = tuple[Int32, Int32, Int32]


@dataclass(frozen=True)
class Scheduler:
    config: Constexpr[GemmConfig]
    clusters_m: Int32
    clusters_n: Int32
    k_blocks: Int32
    workers: Int32

    @classmethod
    def create(
        cls, config: GemmConfig, problem: tuple[Int32, Int32, Int32], sm_count: Int32 | int
    ) -> "Scheduler":
        """Runs on the host, once for each launch."""
        m, n, k = problem
        # Work out the four numbers, and return a scheduler. About 5 lines.
        ### BEGIN SOLUTION
        clusters_m = Int32(cute.ceil_div(m, config.tile_m * config.cluster_m))
        clusters_n = Int32(cute.ceil_div(n, config.tile_n * config.cluster_n))
        k_blocks = Int32(cute.ceil_div(k, config.tile_k))
        workers = cute.math.min(clusters_m * clusters_n, Int32(sm_count // config.cluster_size))
        return cls(config, clusters_m, clusters_n, k_blocks, workers)
        ### END SOLUTION

    def grid(self) -> tuple[int, int, Int32]:
        """x and y span one cluster, and z counts the workers."""
        return self.config.cluster_m, self.config.cluster_n, self.workers

    def first_work(self, block: Block) -> Work:
        # One line.
        ### BEGIN SOLUTION
        return self.work_at(block[2], block)  # type: ignore[no-any-return]
        ### END SOLUTION

    def next_work(self, work: Work, block: Block) -> Work:
        # One line.
        ### BEGIN SOLUTION
        return self.work_at(work.position + self.workers, block)  # type: ignore[no-any-return]
        ### END SOLUTION

    @cute.jit
    def work_at(self, position: Int32, block: Block) -> Work:
        """This block's tile of the cluster at `position` in the raster order."""
        # Run along the side with fewer clusters, and along M in a tie. About 7 lines.
        ### BEGIN SOLUTION
        row, column = position % self.clusters_m, position // self.clusters_m
        if self.clusters_n < self.clusters_m:
            row, column = position // self.clusters_n, position % self.clusters_n
        m = row * self.config.cluster_m + block[0]
        n = column * self.config.cluster_n + block[1]
        valid = Boolean(position < self.clusters_m * self.clusters_n)
        return Work(valid, m, n, Int32(0), self.k_blocks, position)
        ### END SOLUTION


@cute.jit
def gemm(mA: cute.Tensor, mB: cute.Tensor, mD: cute.Tensor, stream: CUstream) -> None:
    persistent.launch(Scheduler, mA, mB, mD, stream)
