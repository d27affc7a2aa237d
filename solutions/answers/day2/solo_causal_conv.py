"""A causal convolution. A TMA box holds a tile and the rows before it, and TMA does the padding."""

# Define `causal_conv`. About 65 lines, with the imports.
### BEGIN SOLUTION
import cutlass
import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Float16, Float32, Int32, Int64
from cutlass.cute.nvgpu import cpasync
from cutlass.memory import SmemAllocator

TAPS = 4
ROWS, COLUMNS = 64, 128
BOX = (ROWS + TAPS - 1, COLUMNS)
VECTOR = 8
ACROSS = COLUMNS // VECTOR
THREADS = 128
RUN = ROWS * ACROSS // THREADS  # Consecutive rows for one thread.


def vector(matrix: cute.Tensor, row: Int32, which: Int32) -> cute.Tensor:
    return cute.local_tile(matrix[row, None], (VECTOR,), (which,))


@cute.kernel
def conv_kernel(
    load: cute.CopyAtom,
    mX: cute.Tensor,  # (T, C) of TMA coordinates
    mW: cute.Tensor,
    mOut: cute.Tensor,
    smem_layout: cute.Layout,
) -> None:
    thread, _, _ = cute.arch.thread_idx()
    across, down, _ = cute.arch.block_idx()
    warp = cute.arch.make_warp_uniform(cute.arch.warp_idx())
    smem = SmemAllocator()
    sX = smem.allocate_tensor(Float16, smem_layout, byte_alignment=128)
    barrier = smem.allocate_array(Int64, 1)
    if thread == 0:
        cute.arch.mbarrier_init(barrier, 1)
    cute.arch.mbarrier_init_fence()
    cute.arch.sync_threads()

    # The box begins TAPS - 1 rows above the tile. For the first tiles that is above the matrix.
    corner = (down * ROWS - (TAPS - 1), across * COLUMNS)
    gX = cute.local_tile(cute.domain_offset(corner, mX), BOX, (0, 0))
    tXsX, tXgX = cpasync.tma_partition(
        load, 0, cute.make_layout(1), cute.group_modes(sX, 0, 2), cute.group_modes(gX, 0, 2)
    )
    if warp == 0:
        with cute.arch.elect_one():
            cute.arch.mbarrier_arrive_and_expect_tx(
                barrier, cute.size_in_bytes(Float16, smem_layout)
            )
        cute.copy(load, tXgX, tXsX, tma_bar_ptr=barrier)
    cute.arch.mbarrier_wait(barrier, 0)

    v, top = thread % ACROSS, thread // ACROSS * RUN
    column = across * ACROSS + v  # In vectors.
    if column * VECTOR < mOut.shape[1]:
        weights = [vector(mW, j, column).load().to(Float32) for j in range(TAPS)]
        window = [vector(sX, top + r, v).load().to(Float32) for r in range(RUN + TAPS - 1)]
        for r in cutlass.range_constexpr(RUN):
            total = weights[0] * window[r]
            for j in cutlass.range_constexpr(1, TAPS):
                total += weights[j] * window[r + j]
            row = down * ROWS + top + r
            if row < mOut.shape[0]:
                vector(mOut, row, column).store(total.to(Float16))


@cute.jit
def causal_conv(mX: cute.Tensor, mW: cute.Tensor, mOut: cute.Tensor, stream: CUstream) -> None:
    smem_layout = cute.make_ordered_layout(BOX, order=(1, 0))
    op = cpasync.CopyBulkTensorTileG2SOp()
    load, coordinates = cpasync.make_tiled_tma_atom(op, mX, smem_layout, BOX)
    down, across = cute.ceil_div(mOut.shape, (ROWS, COLUMNS))
    conv_kernel(load, coordinates, mW, mOut, smem_layout).launch(
        grid=(across, down, 1), block=(THREADS, 1, 1), stream=stream
    )


### END SOLUTION
