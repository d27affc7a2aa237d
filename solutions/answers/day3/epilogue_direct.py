"""The first epilogue: each thread reads its own elements of C, and writes its own of D."""

from dataclasses import dataclass

import cutlass
import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Constexpr, Float32, Int32
from cutlass.memory import SmemAllocator

from cutecamp_kernels.hopper.config import GemmConfig
from cutecamp_kernels.hopper.mainloop import Mainloop
from cutecamp_kernels.hopper.plug_in import launch
from cutecamp_kernels.hopper.scheduler import Work
from cutecamp_kernels.hopper.slabs import slab, thread_in_consumer

CONFIG = GemmConfig()


@dataclass(frozen=True)
class DirectEpilogue:
    config: Constexpr[GemmConfig]
    mC: cute.Tensor  # (M, N)
    mD: cute.Tensor  # (M, N)
    alpha: Float32
    beta: Float32
    tiled_mma: cute.TiledMma

    def allocate(self, smem: SmemAllocator) -> None:
        """This epilogue needs no shared memory."""

    @cute.jit
    def store(self, storage: None, acc: cute.Tensor, work: Work, consumer: Int32) -> None:
        mine = self.tiled_mma.get_slice(thread_in_consumer())
        tCrC = cute.make_rmem_tensor(acc.shape, self.mC.element_type)
        tCrD = cute.make_rmem_tensor(acc.shape, self.mD.element_type)

        # Set tCgC, tCgD and tCcD: this thread's elements of C and of D, and their coordinates,
        # all in the order of `acc`. About 4 lines.
        ### BEGIN SOLUTION
        coordinates = cute.make_identity_tensor(self.mD.shape)
        tCgC = mine.partition_C(slab(self.mC, self.config, work, consumer))
        tCgD = mine.partition_C(slab(self.mD, self.config, work, consumer))
        tCcD = mine.partition_C(slab(coordinates, self.config, work, consumer))
        ### END SOLUTION

        # Fill tCrC: from C where that is in bounds and β is not 0, else with 0. About 5 lines.
        ### BEGIN SOLUTION
        tCrC.fill(0)
        if self.beta != 0:
            for i in cutlass.range_constexpr(cute.size(acc) // 2):
                if cute.elem_less(tCcD[2 * i], self.mD.shape):
                    cute.autovec_copy(pair(tCgC, i), pair(tCrC, i))
        ### END SOLUTION

        # Compute tCrD in FP32, and write what is in bounds to D. About 5 lines.
        ### BEGIN SOLUTION
        result = self.alpha * acc.load() + self.beta * tCrC.load().to(Float32)
        tCrD.store(result.to(tCrD.element_type))
        for i in cutlass.range_constexpr(cute.size(acc) // 2):
            if cute.elem_less(tCcD[2 * i], self.mD.shape):
                cute.autovec_copy(pair(tCrD, i), pair(tCgD, i))
        ### END SOLUTION

    def store_tail(self) -> None:
        """Nothing is left in flight that the block must wait for."""


def pair(tensor: cute.Tensor, i: int) -> cute.Tensor:
    """Values 2i and 2i + 1 of a thread's partition. They lie side by side in a row."""
    return cute.logical_divide(tensor, cute.make_layout(2))[None, i]


@cute.jit
def gemm(
    mA: cute.Tensor, mB: cute.Tensor, mC: cute.Tensor, mD: cute.Tensor,
    alpha: Float32, beta: Float32, stream: CUstream, config: Constexpr[GemmConfig] = CONFIG,
) -> None:  # fmt: skip
    mainloop = Mainloop.create(config, mA, mB)
    launch(mainloop, DirectEpilogue(config, mC, mD, alpha, beta, mainloop.tiled_mma), stream)
