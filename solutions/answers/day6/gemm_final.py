"""D[l] = relu(A[l]·B[l]ᵀ + bias[l]) for every l in one launch, from the Hopper GEMM's parts.

The scheduler sees one tall matrix: the batch's outputs, stacked in M. Only the mainloop and the
epilogue know of the batch, and each picks out one problem before it does what it always does.
"""

import operator
from dataclasses import dataclass, replace
from functools import cache

import cutlass.cute as cute
import torch
from cuda.bindings.driver import CUstream
from cutlass import Int32
from cutlass.memory import SmemAllocator

from cutecamp_kernels import evt
from cutecamp_kernels.evt.in_place import apply_tree
from cutecamp_kernels.hopper import stream_k
from cutecamp_kernels.hopper.batch_rules import can_implement
from cutecamp_kernels.hopper.config import WGMMA_M, GemmConfig
from cutecamp_kernels.hopper.epilogue import TmaStoreEpilogue
from cutecamp_kernels.hopper.mainloop import Mainloop, MainloopStorage
from cutecamp_kernels.hopper.scheduler import Work
from cutecamp_kernels.hopper.stream_k_scheduler import StreamKScheduler
from cutecamp_kernels.hopper.workspace import WORKSPACE_TYPES, Workspace, new_workspace
from cutecamp_kernels.launch import CompiledEntry, TensorType

CONFIG = GemmConfig()

# TREE = relu(acc + bias). About 2 lines.
### BEGIN SOLUTION
BIASED = evt.Tree(evt.Compute(operator.add), evt.AccFetch(), evt.RowBroadcast("bias"))
TREE = evt.Tree(evt.Compute(evt.relu), BIASED)
### END SOLUTION


@dataclass(frozen=True)
class BatchedMainloop:
    inner: Mainloop
    """Its tensors are (rows, K, L)."""
    tiles_m: Int32
    """Rows of tiles that each problem has in the stack."""

    @property
    def config(self) -> GemmConfig:
        return self.inner.config  # type: ignore[no-any-return]

    def allocate(self, smem: SmemAllocator) -> MainloopStorage:
        return self.inner.allocate(smem)  # type: ignore[no-any-return]

    def load(self, storage: MainloopStorage, work: Work, step: Int32) -> Int32:
        # `work.m` is a row of tiles of the whole stack. About 5 lines.
        ### BEGIN SOLUTION
        batch, tile = work.m // self.tiles_m, work._replace(m=work.m % self.tiles_m)
        a, b = (
            replace(x, tensor=x.tensor[None, None, batch]) for x in (self.inner.a, self.inner.b)
        )
        return replace(self.inner, a=a, b=b).load(storage, tile, step)
        ### END SOLUTION

    def load_tail(self, storage: MainloopStorage, step: Int32) -> None:
        self.inner.load_tail(storage, step)

    def mma(
        self, storage: MainloopStorage, work: Work, step: Int32, consumer: Int32
    ) -> tuple[cute.Tensor, Int32]:
        return self.inner.mma(storage, work, step, consumer)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class BatchedEpilogue:
    inner: TmaStoreEpilogue
    """Its `mD` is (M, N, L)."""
    tiles_m: Int32
    mBias: cute.Tensor  # (L, N)
    tiled_mma: cute.TiledMma

    def allocate(self, smem: SmemAllocator) -> cute.Tensor:
        return self.inner.allocate(smem)

    def store(self, sD: cute.Tensor, acc: cute.Tensor, work: Work, consumer: Int32) -> None:
        # About 6 lines.
        ### BEGIN SOLUTION
        batch, tile = work.m // self.tiles_m, work._replace(m=work.m % self.tiles_m)
        mD = self.inner.mD[None, None, batch]
        corner = tile.m * CONFIG.tile_m + consumer * WGMMA_M, tile.n * CONFIG.tile_n
        apply_tree(TREE, {"bias": self.mBias[batch, None]}, acc, self.tiled_mma, corner, mD.shape)
        replace(self.inner, mD=mD).store(sD, acc, tile, consumer)
        ### END SOLUTION

    def store_tail(self) -> None:
        self.inner.store_tail()


@cute.jit
def gemm(
    mA: cute.Tensor,  # (L, M, K)
    mB: cute.Tensor,  # (L, N, K)
    mBias: cute.Tensor,  # (L, N)
    mD: cute.Tensor,  # (L, M, N)
    mPartials: cute.Tensor,
    mCounters: cute.Tensor,
    stream: CUstream,
) -> None:
    # The host side, inside the compiled entry. About 12 lines.
    ### BEGIN SOLUTION
    (batches, m, n), k = mD.shape, mA.shape[2]
    # A cluster shares its tile of B, so it must not straddle two problems.
    tiles_m = Int32(cute.ceil_div(m, CONFIG.tile_m * CONFIG.cluster_m) * CONFIG.cluster_m)
    workspace = Workspace(CONFIG, mPartials, mCounters)
    stack = (batches * tiles_m * CONFIG.tile_m, n, k)
    scheduler = StreamKScheduler.create(CONFIG, stack, workspace.blocks())
    plain = Mainloop.create(CONFIG, batch_last(mA), batch_last(mB))
    staging = TmaStoreEpilogue.create(CONFIG, batch_last(mD), plain.tiled_mma)
    mainloop = BatchedMainloop(plain, tiles_m)
    epilogue = BatchedEpilogue(staging, tiles_m, mBias, plain.tiled_mma)
    stream_k.launch(mainloop, epilogue, workspace, stream, scheduler)
    ### END SOLUTION


def batch_last(mX: cute.Tensor) -> cute.Tensor:
    """The same memory as (rows, columns, L). The parts tile the first two modes."""
    return cute.make_tensor(mX.iterator, cute.select(mX.layout, mode=[1, 2, 0]))


def batched_gemm(a: torch.Tensor, b: torch.Tensor, bias: torch.Tensor, out: torch.Tensor) -> None:
    """out[l] = relu(a[l]·b[l]ᵀ + bias[l]), on PyTorch's current stream.

    Raises:
        ValueError: the tensors break a rule of `can_implement`.
    """
    # About 4 lines.
    ### BEGIN SOLUTION
    can_implement(a, b, bias, out)
    with torch.cuda.device(a.device):
        # A workspace for each call: calls on two streams may overlap, and PyTorch recycles it.
        compiled(a.device, a.dtype)(a, b, bias, out, *new_workspace(CONFIG))
    ### END SOLUTION


@cache
def compiled(device: torch.device, dtype: torch.dtype) -> CompiledEntry:
    """`gemm`, for all sizes. `device` is in the key because a kernel is loaded on one GPU."""
    # About 2 lines.
    ### BEGIN SOLUTION
    matrices, vectors = TensorType(dtype, 3, 2, 16), TensorType(dtype, 2, 1, 16)
    return CompiledEntry(gemm, [matrices, matrices, vectors, matrices, *WORKSPACE_TYPES])
    ### END SOLUTION
