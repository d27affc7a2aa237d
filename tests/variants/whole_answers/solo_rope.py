import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Float16, Float32
from cutlass.cute.runtime import make_fake_stream, make_fake_tensor

THREADS = 256
HEADS_PER_BLOCK = THREADS // 8


@cute.kernel
def rope_kernel(mX: cute.Tensor, mCos: cute.Tensor, mSin: cute.Tensor, mOut: cute.Tensor):
    thread, _, _ = cute.arch.thread_idx()
    block, _, _ = cute.arch.block_idx()
    tokens, heads, _ = mX.shape
    row = block * HEADS_PER_BLOCK + thread // 8
    piece = thread % 8
    t, h = row // heads, row % heads
    if t < tokens:
        gX = cute.zipped_divide(mX[t, h, None], (8,))  # (8, 16)
        gOut = cute.zipped_divide(mOut[t, h, None], (8,))
        gCos = cute.zipped_divide(mCos[t, None], (8,))
        gSin = cute.zipped_divide(mSin[t, None], (8,))
        a = gX[None, piece].load().to(Float32)
        b = gX[None, piece + 8].load().to(Float32)
        cos = gCos[None, piece].load().to(Float32)
        sin = gSin[None, piece].load().to(Float32)
        gOut[None, piece] = (a * cos - b * sin).to(Float16)
        gOut[None, piece + 8] = (b * cos + a * sin).to(Float16)


@cute.jit
def rope(
    mX: cute.Tensor, mCos: cute.Tensor, mSin: cute.Tensor, mOut: cute.Tensor, stream: CUstream
):
    tokens, heads, _ = mX.shape
    blocks = cute.ceil_div(tokens * heads, HEADS_PER_BLOCK)
    rope_kernel(mX, mCos, mSin, mOut).launch(
        grid=(blocks, 1, 1), block=(THREADS, 1, 1), stream=stream
    )


def build(options):
    tokens, heads = cute.sym_int(), cute.sym_int()

    def heads_tensor():
        strides = (cute.sym_int64(divisibility=8), 128, 1)
        return make_fake_tensor(Float16, (tokens, heads, 128), strides, assumed_align=16)

    def table():
        return make_fake_tensor(Float16, (tokens, 64), (64, 1), assumed_align=16)

    stream = make_fake_stream(use_tvm_ffi_env_stream=True)
    return cute.compile(
        rope,
        heads_tensor(),
        table(),
        table(),
        heads_tensor(),
        stream,
        options=f"--enable-tvm-ffi {options}",
    )
