import cutlass
import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Float16, Float32, Int64
from cutlass.cute.nvgpu import cpasync
from cutlass.memory import SmemAllocator

ROWS, COLUMNS = 64, 128
BOX = (ROWS + 3, COLUMNS)
THREADS = 128
RUN = 8  # Rows for each thread.


def eight(tensor, row, piece):
    return cute.local_tile(tensor, (1, 8), (row, piece))


@cute.kernel
def conv_kernel(
    atom: cute.CopyAtom, mX: cute.Tensor, mW: cute.Tensor, mOut: cute.Tensor, layout: cute.Layout
):
    thread, _, _ = cute.arch.thread_idx()
    block, _, _ = cute.arch.block_idx()
    warp = cute.arch.make_warp_uniform(cute.arch.warp_idx())
    tiles_across = cute.ceil_div(mOut.shape[1], COLUMNS)
    down, across = block // tiles_across, block % tiles_across

    smem = SmemAllocator()
    sX = smem.allocate_tensor(Float16, layout, byte_alignment=128)
    landed = smem.allocate_array(Int64, 1)
    if thread == 0:
        cute.arch.mbarrier_init(landed, 1)
    cute.arch.mbarrier_init_fence()
    cute.arch.sync_threads()

    gX = cute.local_tile(cute.domain_offset((down * ROWS - 3, 0), mX), BOX, (0, across))
    tXsX, tXgX = cpasync.tma_partition(
        atom, 0, cute.make_layout(1), cute.group_modes(sX, 0, 2), cute.group_modes(gX, 0, 2)
    )
    if warp == 0:
        with cute.arch.elect_one():
            cute.arch.mbarrier_arrive_and_expect_tx(landed, cute.size_in_bytes(Float16, layout))
        cute.copy(atom, tXgX, tXsX, tma_bar_ptr=landed)

    piece, first = thread % 16, thread // 16 * RUN
    column = across * 16 + piece
    if 8 * column < mOut.shape[1]:
        w = [eight(mW, i, column).load().to(Float32) for i in range(4)]
        cute.arch.mbarrier_wait(landed, 0)
        x = [eight(sX, first + i, piece).load().to(Float32) for i in range(RUN + 3)]
        for i in cutlass.range_constexpr(RUN):
            total = w[0] * x[i] + w[1] * x[i + 1] + w[2] * x[i + 2] + w[3] * x[i + 3]
            t = down * ROWS + first + i
            if t < mOut.shape[0]:
                eight(mOut, t, column).store(total.to(Float16))


@cute.jit
def causal_conv(mX: cute.Tensor, mW: cute.Tensor, mOut: cute.Tensor, stream: CUstream):
    layout = cute.make_ordered_layout(BOX, order=(1, 0))
    atom, coordinates = cpasync.make_tiled_tma_atom(
        cpasync.CopyBulkTensorTileG2SOp(), mX, layout, BOX
    )
    down, across = cute.ceil_div(mOut.shape, (ROWS, COLUMNS))
    conv_kernel(atom, coordinates, mW, mOut, layout).launch(
        grid=(down * across, 1, 1), block=(THREADS, 1, 1), stream=stream
    )
