"""D = A·Bᵀ as a program for the tile template."""

import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Int32

from cutecamp_kernels.tiles.matrices import TiledMatrix
from cutecamp_kernels.tiles.ops import Place, load_async, mma_ABt, mma_wait, store_async, store_wait
from cutecamp_kernels.tiles.registers import RegisterTile
from cutecamp_kernels.tiles.shared import SharedTile
from cutecamp_kernels.tiles.template import Program, Stage


class Gemm(Program):
    # Write `load`, `setup`, `compute` and `finish`. About 20 lines.
    ### BEGIN SOLUTION
    def load(self, stage: Stage, task: Place, step: Int32, arrived: cute.Pointer) -> None:
        (m, n), (a, b) = task, self.inputs
        load_async(stage[0], a, (m, step), arrived)
        load_async(stage[1], b, (n, step), arrived)

    def setup(self, thread: Int32) -> RegisterTile:
        return RegisterTile.zeros(self.inputs[1].tile[0], thread)

    def compute(self, acc: RegisterTile, stage: Stage, consumer: Int32) -> None:
        sA, sB = stage
        mma_ABt(acc, sA.rows(64, consumer), sB)
        mma_wait()

    def finish(self, acc: RegisterTile, scratch: SharedTile, task: Place, consumer: Int32) -> None:
        width = scratch.shape[1]
        strips = acc.shape[1] // width
        for strip in range(strips):
            store_wait()
            acc.columns(width, strip).store(scratch.tensor)
            store_async(self.output, (2 * task[0] + consumer, strips * task[1] + strip), scratch)

    ### END SOLUTION


@cute.jit
def gemm(mA: cute.Tensor, mB: cute.Tensor, mD: cute.Tensor, stream: CUstream) -> None:
    # Choose the tiles and the stages, and launch. About 4 lines.
    ### BEGIN SOLUTION
    a, b = TiledMatrix.source(mA, (128, 64)), TiledMatrix.source(mB, (256, 64))
    program = Gemm((a, b), TiledMatrix.target(mD, (64, 128)))
    program.launch((a.count(0), b.count(0)), steps=a.count(1), stages=4, stream=stream)
    ### END SOLUTION
