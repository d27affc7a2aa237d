"""Lab 7.4: a projection whose heads are normalized before they leave the registers."""

import operator

import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Int32

from cutecamp_kernels.tiles.gemm import Gemm
from cutecamp_kernels.tiles.matrices import TiledMatrix
from cutecamp_kernels.tiles.ops import Place
from cutecamp_kernels.tiles.registers import RegisterTile
from cutecamp_kernels.tiles.shared import SharedTile

HEAD = 128
EPSILON = 1e-6


class HeadNorm(Gemm):
    def finish(self, acc: RegisterTile, scratch: SharedTile, task: Place, consumer: Int32) -> None:
        # Normalize each head of `acc` in place. About 5 lines.
        ### BEGIN SOLUTION
        for index in range(acc.shape[1] // HEAD):
            head = acc.columns(HEAD, index)
            sums = head.map(lambda y: y * y).row_reduce(operator.add)
            scaled = head.map(lambda y, s: y * cute.math.rsqrt(s / HEAD + EPSILON), sums)
            head.values.store(scaled.values.load())
        ### END SOLUTION
        super().finish(acc, scratch, task, consumer)


@cute.jit
def head_norm(mA: cute.Tensor, mB: cute.Tensor, mD: cute.Tensor, stream: CUstream) -> None:
    a, b = TiledMatrix.source(mA, (128, 64)), TiledMatrix.source(mB, (2 * HEAD, 64))
    program = HeadNorm((a, b), TiledMatrix.target(mD, (64, HEAD)))
    program.launch((a.count(0), b.count(0)), steps=a.count(1), stages=4, stream=stream)
