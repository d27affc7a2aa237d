"""Registers have no addresses: every index into the accumulator must be known when compiling."""

from dataclasses import dataclass

import cutlass
import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Int32
from cutlass.memory import SmemAllocator

from cutecamp_kernels.hopper.config import GemmConfig
from cutecamp_kernels.hopper.mainloop import Mainloop
from cutecamp_kernels.hopper.plug_in import launch
from cutecamp_kernels.hopper.scheduler import Work
from cutecamp_kernels.hopper.slabs import thread_in_consumer

CONFIG = GemmConfig()


@dataclass(frozen=True)
class ScaleRows:
    mScale: cute.Tensor  # (M)
    mD: cute.Tensor  # (M, N)
    tiled_mma: cute.TiledMma

    def allocate(self, smem: SmemAllocator) -> None:
        """This epilogue needs no shared memory."""

    @cute.jit
    def store(self, storage: None, acc: cute.Tensor, work: Work, consumer: Int32) -> None:
        mine = self.tiled_mma.get_slice(thread_in_consumer())
        where = (work.m * CONFIG.consumers + consumer, work.n)
        pair, shape = cute.make_layout(2), self.mD.shape
        gD = cute.local_tile(self.mD, (64, CONFIG.tile_n), where)
        cD = cute.local_tile(cute.make_identity_tensor(shape), (64, CONFIG.tile_n), where)
        gPairs = cute.logical_divide(mine.partition_C(gD), pair)  # (2, pairs)
        places = mine.partition_C(cD)
        rPair = cute.make_rmem_tensor(pair, self.mD.element_type)

        # A thread's pairs lie in two rows: the even ones in the upper, the odd ones in the lower.
        for lower in cutlass.range_constexpr(2):
            row, _ = places[2 * lower]
            if row < shape[0]:
                scale = self.mScale[row]
                ### BEGIN SOLUTION
                for i in cutlass.range_constexpr(lower, cute.size(acc) // 2, 2):
                    ### IN THE STARTER
                    # for i in cutlass.range(lower, cute.size(acc) // 2, 2, unroll=4):
                    ### END SOLUTION
                    rPair[0] = (scale * acc[2 * i]).to(rPair.element_type)
                    rPair[1] = (scale * acc[2 * i + 1]).to(rPair.element_type)
                    if cute.elem_less(places[2 * i], shape):
                        cute.autovec_copy(rPair, gPairs[None, i])

    def store_tail(self) -> None:
        """Nothing is left in flight."""


@cute.jit
def gemm(
    mA: cute.Tensor, mB: cute.Tensor, mScale: cute.Tensor, mD: cute.Tensor, stream: CUstream
) -> None:
    mainloop = Mainloop.create(CONFIG, mA, mB)
    launch(mainloop, ScaleRows(mScale, mD, mainloop.tiled_mma), stream)
