"""The rotary position embedding, from PyTorch tensors to a launch, with NVIDIA's DSL alone."""

# Define `rope` and `build`. About 50 lines, with the imports.
### BEGIN SOLUTION
from typing import Any

import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Float16, Float32, Int32
from cutlass.cute.runtime import make_fake_stream, make_fake_tensor

HEAD = 128
VECTOR = 8
PER_HALF = HEAD // 2 // VECTOR
THREADS = 256


def vector(row: cute.Tensor, which: Int32) -> cute.Tensor:
    return cute.local_tile(row, (VECTOR,), (which,))


@cute.kernel
def rope_kernel(mX: cute.Tensor, mCos: cute.Tensor, mSin: cute.Tensor, mOut: cute.Tensor) -> None:
    thread, _, _ = cute.arch.thread_idx()
    block, _, _ = cute.arch.block_idx()
    tokens, heads, _ = mX.shape
    # A thread takes a vector from the first half of a head, and its partner from the second.
    i = block * THREADS + thread
    v, head, token = i % PER_HALF, i // PER_HALF % heads, i // PER_HALF // heads
    if token < tokens:
        x, out = mX[token, head, None], mOut[token, head, None]
        first = vector(x, v).load().to(Float32)
        second = vector(x, v + PER_HALF).load().to(Float32)
        cos = vector(mCos[token, None], v).load().to(Float32)
        sin = vector(mSin[token, None], v).load().to(Float32)
        vector(out, v).store((first * cos - second * sin).to(Float16))
        vector(out, v + PER_HALF).store((second * cos + first * sin).to(Float16))


@cute.jit
def rope(
    mX: cute.Tensor, mCos: cute.Tensor, mSin: cute.Tensor, mOut: cute.Tensor, stream: CUstream
) -> None:
    tokens, heads, _ = mX.shape
    blocks = cute.ceil_div(tokens * heads * PER_HALF, THREADS)
    rope_kernel(mX, mCos, mSin, mOut).launch(
        grid=(blocks, 1, 1), block=(THREADS, 1, 1), stream=stream
    )


def build(options: str = "") -> Any:
    # A symbol that is used twice stands for one number, and every call checks that.
    tokens, heads = cute.sym_int(), cute.sym_int()

    def with_heads() -> Any:
        strides = (cute.sym_int64(divisibility=VECTOR), HEAD, 1)
        return make_fake_tensor(Float16, (tokens, heads, HEAD), strides, assumed_align=16)

    table = make_fake_tensor(Float16, (tokens, HEAD // 2), (HEAD // 2, 1), assumed_align=16)
    stream = make_fake_stream(use_tvm_ffi_env_stream=True)
    return cute.compile(
        rope,
        with_heads(),
        table,
        table,
        with_heads(),
        stream,
        options=f"--enable-tvm-ffi {options}",
    )


### END SOLUTION
