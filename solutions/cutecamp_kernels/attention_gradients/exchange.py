"""How the two consumers hand each other dSᵀ without meeting.

dQ sums over the keys of both. If each waited for the other's dSᵀ of this step, they would take
their exponentials at the same time, and leave the tensor cores idle. So dQ is one step late.
"""

from dataclasses import dataclass

import cutlass
import cutlass.cute as cute
import cutlass.utils.hopper_helpers as sm90
from cutlass import Int32, Int64
from cutlass.memory import SmemAllocator
from cutlass.tensor_utils import LayoutEnum

from cutecamp_kernels.attention_gradients.schedule import KEYS, BackwardConfig
from cutecamp_kernels.hopper.config import SWIZZLE_ALIGNMENT, WARPGROUP

_THREADS = 2 * WARPGROUP


@dataclass(frozen=True)
class Exchange:
    """Two buffers take turns, and one barrier guards both."""

    sdS: cute.Tensor  # (keys, queries, buffer)
    barrier: cute.Pointer

    @staticmethod
    @cute.jit
    def allocate(
        config: cutlass.Constexpr[BackwardConfig],
        dtype: cutlass.Constexpr[type[cutlass.Numeric]],
        smem: SmemAllocator,
    ) -> "Exchange":
        """Every thread must call this, before a block-wide barrier."""
        barrier, tile = smem.allocate_array(Int64, 1), (KEYS, KEYS, config.queries)
        if cute.arch.thread_idx()[0] == 0:
            cute.arch.mbarrier_init(barrier, _THREADS)
        layout = sm90.make_smem_layout_a(LayoutEnum.ROW_MAJOR, tile, dtype, 2)
        sdS = smem.allocate_tensor(dtype, layout.outer, SWIZZLE_ALIGNMENT, swizzle=layout.inner)
        return Exchange(sdS, barrier)

    def buffer(self, step: Int32) -> cute.Tensor:
        return self.sdS[None, None, step & 1]

    def arrive(self) -> None:
        """This thread has written its part of this step's buffer, and read the other one."""
        cute.arch.mbarrier_arrive(self.barrier)

    def wait(self, step: Int32) -> cute.Tensor:
        """That step's dSᵀ. The other buffer is then free. Step −1 gives rubbish, at once."""
        cute.arch.mbarrier_wait(self.barrier, step & 1)
        return self.buffer(step)


@cute.jit
def hold_back(consumer: Int32, step: Int32) -> None:
    """Consumer 1 starts half a step late. It stays so, since the two share the tensor cores."""
    if (step == 0) & (consumer == 1):
        cute.arch.barrier(barrier_id=1, number_of_threads=_THREADS)


@cute.jit
def let_go(consumer: Int32, step: Int32) -> None:
    if (step == 0) & (consumer == 0):
        cute.arch.barrier_arrive(barrier_id=1, number_of_threads=_THREADS)
