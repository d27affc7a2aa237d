"""One warp runs one instruction, and reports what each lane got. Row t of a tensor is lane t's."""

import cutlass.cute as cute
from cutlass import Constexpr, Float16, Float32
from cutlass.cute.nvgpu import warp
from cutlass.memory import SmemAllocator


@cute.kernel
def mma_kernel(mA: cute.Tensor, mB: cute.Tensor, mD: cute.Tensor) -> None:
    lane, _, _ = cute.arch.thread_idx()
    atom = cute.make_mma_atom(warp.MmaF16BF16Op(Float16, Float32, (16, 8, 8)))
    rA = cute.make_rmem_tensor(4, Float16)
    rB = cute.make_rmem_tensor(2, Float16)
    rC = cute.make_rmem_tensor(4, Float32)
    cute.basic_copy(mA[lane, None], rA)
    cute.basic_copy(mB[lane, None], rB)
    rC.fill(0.0)
    cute.mma_atom_call(atom, rC, rA, rB, rC)  # D, A, B, C: all 32 lanes, together.
    cute.basic_copy(rC, mD[lane, None])


@cute.jit
def one_mma(mA: cute.Tensor, mB: cute.Tensor, mD: cute.Tensor) -> None:
    """`mA` (32, 4) and `mB` (32, 2) are FP16, and `mD` (32, 4) is FP32."""
    mma_kernel(mA, mB, mD).launch(grid=(1, 1, 1), block=(32, 1, 1))


@cute.kernel
def ldmatrix_kernel(mRows: cute.Tensor, mD: cute.Tensor, transpose: Constexpr[bool]) -> None:
    lane, _, _ = cute.arch.thread_idx()
    rows = cute.make_layout((32, 8), stride=(8, 1))
    sRows = SmemAllocator().allocate_tensor(Float16, rows, byte_alignment=16)
    cute.basic_copy(mRows[lane, None], sRows[lane, None])
    cute.arch.sync_threads()

    atom = cute.make_copy_atom(warp.LdMatrix8x8x16bOp(transpose, num_matrices=4), Float16)
    rD = cute.make_rmem_tensor(8, Float16)
    cute.copy(atom, sRows[lane, None], rD)  # Lane t points at row t.
    cute.basic_copy(rD, mD[lane, None])


@cute.jit
def one_ldmatrix(mRows: cute.Tensor, mD: cute.Tensor, transpose: Constexpr[bool]) -> None:
    """Both are (32, 8) and FP16."""
    ldmatrix_kernel(mRows, mD, transpose).launch(grid=(1, 1, 1), block=(32, 1, 1))
