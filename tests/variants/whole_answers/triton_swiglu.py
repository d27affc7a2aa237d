import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from cutecamp_kernels.triton_mainloop import tile_corner, tiling


@triton.jit
def swiglu_kernel(
    x_desc: tl.tensor_descriptor, gate_desc: tl.tensor_descriptor, up_desc: tl.tensor_descriptor,
    out_ptr: tl.tensor, gates_ptr: tl.tensor, ups_ptr: tl.tensor,
    M: tl.tensor, N: tl.tensor, K: tl.tensor,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
) -> None:  # fmt: skip
    top, left = tile_corner(tl.program_id(0), M, N, BLOCK_M, BLOCK_N)
    # One K loop with two accumulators, and three stores. About 12 lines.
    gates, ups = tl.zeros((BLOCK_M, BLOCK_N), tl.float32), tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for k in range(0, K, BLOCK_K):
        x = x_desc.load([top, k])
        gates = tl.dot(x, tl.trans(gate_desc.load([left, k])), gates)
        ups = tl.dot(x, tl.trans(up_desc.load([left, k])), ups)
    rows = (top + tl.arange(0, BLOCK_M)).to(tl.int64)[:, None]
    cols = (left + tl.arange(0, BLOCK_N))[None, :]
    at, inside = rows * N + cols, (rows < M) & (cols < N)
    tl.store(gates_ptr + at, gates, mask=inside)
    tl.store(ups_ptr + at, ups, mask=inside)
    tl.store(out_ptr + at, gates * tl.sigmoid(gates) * ups, mask=inside)


def swiglu(
    x: torch.Tensor, gate: torch.Tensor, up: torch.Tensor,
    out: torch.Tensor, gates: torch.Tensor, ups: torch.Tensor,
) -> None:  # fmt: skip
    (m, k), n, chosen = x.shape, gate.shape[0], tiling(x)
    block_m, block_n, block_k = chosen.block_m, chosen.block_n // 2, chosen.block_k
    x_desc = TensorDescriptor.from_tensor(x, [block_m, block_k])
    gate_desc, up_desc = (TensorDescriptor.from_tensor(w, [block_n, block_k]) for w in (gate, up))
    swiglu_kernel[(triton.cdiv(m, block_m) * triton.cdiv(n, block_n),)](
        x_desc, gate_desc, up_desc, out, gates, ups, m, n, k, block_m, block_n, block_k,
        num_warps=chosen.warps, num_stages=chosen.stages,
    )  # fmt: skip
