"""D = A·Bᵀ with one warp for each 16 × 8 tile of D, fed straight from global memory."""

import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Float32, Int32
from cutlass.cute.nvgpu import warp


def lane_values(tile: cute.Tensor, tv_layout: cute.Layout, lane: Int32) -> cute.Tensor:
    """The elements of `tile` that `tv_layout` gives to `lane`, in the order of their values."""
    # Index the tile by (thread, value), and fix the thread. About 2 lines.
    ### BEGIN SOLUTION
    by_thread = cute.composition(tile, tv_layout)  # (thread, value)
    return by_thread[lane, None]
    ### END SOLUTION


@cute.kernel
def warp_matmul_kernel(mA: cute.Tensor, mB: cute.Tensor, mD: cute.Tensor) -> None:
    lane, _, _ = cute.arch.thread_idx()
    m, n, _ = cute.arch.block_idx()
    atom = cute.make_mma_atom(warp.MmaF16BF16Op(mA.element_type, Float32, (16, 8, 16)))
    gA = cute.local_tile(mA, (16, 16), (m, None))  # (16, 16, k)
    gB = cute.local_tile(mB, (8, 16), (n, None))  # (8, 16, k)
    gD = cute.local_tile(mD, (16, 8), (m, n))  # (16, 8)

    # Compute gD from gA and gB. About 12 lines.
    ### BEGIN SOLUTION
    rA = cute.make_rmem_tensor(8, mA.element_type)
    rB = cute.make_rmem_tensor(4, mB.element_type)
    acc = cute.make_rmem_tensor(4, Float32)
    acc.fill(0.0)
    for k in range(cute.size(gA, mode=[2])):
        cute.basic_copy(lane_values(gA[None, None, k], atom.tv_layout_A, lane), rA)
        cute.basic_copy(lane_values(gB[None, None, k], atom.tv_layout_B, lane), rB)
        cute.mma_atom_call(atom, acc, rA, rB, acc)
    rD = cute.make_rmem_tensor(4, mD.element_type)
    rD.store(acc.load().to(mD.element_type))
    cute.basic_copy(rD, lane_values(gD, atom.tv_layout_C, lane))
    ### END SOLUTION


@cute.jit
def warp_matmul(
    mA: cute.Tensor,  # (M, K)
    mB: cute.Tensor,  # (N, K)
    mD: cute.Tensor,  # (M, N)
    stream: CUstream,
) -> None:
    grid = (mD.shape[0] // 16, mD.shape[1] // 8, 1)
    warp_matmul_kernel(mA, mB, mD).launch(grid=grid, block=(32, 1, 1), stream=stream)
