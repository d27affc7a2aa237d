"""D = A·Bᵀ as a program for the tile template."""

import cutlass.cute as cute
from cutlass import Int32

from cutecamp_kernels.tiles.ops import Place, load_async, mma_ABt, mma_wait, store_async, store_wait
from cutecamp_kernels.tiles.registers import RegisterTile
from cutecamp_kernels.tiles.shared import SharedTile
from cutecamp_kernels.tiles.template import Program, Stage


class Gemm(Program):
    """The inputs are A, in tiles of 128 rows, and B. A task is one tile of D."""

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
