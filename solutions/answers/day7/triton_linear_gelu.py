"""gelu(x·weightᵀ + bias) in Triton, as a PyTorch operator with a backward pass."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from cutecamp_kernels.triton_strided import check_operands, grid, product, product_tile

BLOCK = 1024


@triton.jit
def gate(z: tl.tensor) -> tl.tensor:
    """gelu(z) is z · gate(z). `z` must be FP32."""
    return tl.sigmoid(1.5957691216 * (z + 0.044715 * z * z * z))


@triton.jit
def forward_kernel(
    x_ptr: tl.tensor, w_ptr: tl.tensor, bias_ptr: tl.tensor, y_ptr: tl.tensor, z_ptr: tl.tensor,
    M: tl.tensor, N: tl.tensor, K: tl.tensor,
    stride_xm: tl.tensor, stride_xk: tl.tensor, stride_wn: tl.tensor, stride_wk: tl.tensor,
) -> None:  # fmt: skip
    """Writes z = x·weightᵀ + bias and y = gelu(z). `bias`, `y` and `z` are contiguous."""
    acc, rows, cols = product_tile(
        x_ptr, w_ptr, M, N, K, stride_xm, stride_xk, stride_wn, stride_wk
    )
    # `rows` is (BLOCK_M, 1) and `cols` is (1, BLOCK_N). About 4 lines.
    ### BEGIN SOLUTION
    z = acc + tl.load(bias_ptr + cols, mask=cols < N, other=0.0).to(tl.float32)
    offsets, inside = rows * N + cols, (rows < M) & (cols < N)
    tl.store(z_ptr + offsets, z.to(tl.float16), mask=inside)
    tl.store(y_ptr + offsets, (z * gate(z)).to(tl.float16), mask=inside)
    ### END SOLUTION


@triton.jit
def dz_kernel(
    dy_ptr: tl.tensor, z_ptr: tl.tensor, dz_ptr: tl.tensor, count: tl.tensor, BLOCK: tl.constexpr
) -> None:
    """Writes dz = dy · gelu′(z). All three are contiguous, with `count` elements."""
    # About 6 lines.
    ### BEGIN SOLUTION
    offsets = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    dy = tl.load(dy_ptr + offsets, mask=offsets < count, other=0.0).to(tl.float32)
    z = tl.load(z_ptr + offsets, mask=offsets < count, other=0.0).to(tl.float32)
    s = gate(z)
    slope = s + z * s * (1 - s) * 1.5957691216 * (1 + 3 * 0.044715 * z * z)
    tl.store(dz_ptr + offsets, (dy * slope).to(tl.float16), mask=offsets < count)
    ### END SOLUTION


# Define `lab::linear_gelu` and the operators that its backward pass calls. About 40 lines.
### BEGIN SOLUTION
@torch.library.custom_op("lab::linear_gelu", mutates_args=())
def forward(x: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    y, z = outputs(x, weight, bias)
    (m, k), n = x.shape, weight.shape[0]
    strides = (*x.stride(), *weight.stride())
    forward_kernel[grid(m, n)](x, weight, bias.contiguous(), y, z, m, n, k, *strides)
    return y, z


def outputs(x: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    check_operands(x, weight, bias)
    shape = x.shape[0], weight.shape[0]
    return x.new_empty(shape), x.new_empty(shape)


@torch.library.custom_op("lab::gelu_backward", mutates_args=())
def gelu_backward(dy: Tensor, z: Tensor) -> Tensor:
    dz, programs = z.new_empty(z.shape), triton.cdiv(z.numel(), BLOCK)
    dz_kernel[(programs,)](dy.contiguous(), z.contiguous(), dz, z.numel(), BLOCK)
    return dz


multiply = torch.library.custom_op("lab::product", product, mutates_args=())

forward.register_fake(outputs)
gelu_backward.register_fake(lambda dy, z: z.new_empty(z.shape))
multiply.register_fake(lambda a, b: a.new_empty(a.shape[0], b.shape[0]))


def keep(ctx: Any, inputs: tuple[Tensor, ...], output: tuple[Tensor, Tensor]) -> None:
    (x, weight, _), (_, z) = inputs, output
    ctx.save_for_backward(x, weight, z)
    ctx.mark_non_differentiable(z)
    ctx.set_materialize_grads(False)


def backward(ctx: Any, dy: Tensor, _: None) -> tuple[Tensor | None, ...]:
    x, weight, z = ctx.saved_tensors
    dz = gelu_backward(dy, z)
    dx = multiply(dz, weight.T) if ctx.needs_input_grad[0] else None
    dweight = multiply(dz.T, x.T) if ctx.needs_input_grad[1] else None
    return dx, dweight, dz.sum(0)


forward.register_autograd(backward, setup_context=keep)
### END SOLUTION


def linear_gelu(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    y: Tensor = torch.ops.lab.linear_gelu(x, weight, bias)[0]
    return y
