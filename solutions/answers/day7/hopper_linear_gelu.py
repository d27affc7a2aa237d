"""gelu(x·weightᵀ + bias) on the Hopper GEMM, as an operator that keeps nothing but its inputs."""

import math
import operator
from typing import Any

import cutlass.cute as cute
import torch
from cutlass.cute import TensorSSA
from torch import Tensor

from cutecamp_kernels import evt

Z = evt.Tree(evt.Compute(operator.add), evt.AccFetch(), evt.RowBroadcast("bias"))
Y = evt.Tree(evt.Compute(evt.gelu_tanh), Z)


def dz_tree() -> evt.Node:
    """dz = dy · gelu′(z), whose sum over the rows it also adds to `dbias`."""
    # The arguments are "bias", "dy" and "dbias". About 8 lines.
    ### BEGIN SOLUTION

    def through_gelu(z: TensorSSA, dy: TensorSSA) -> TensorSSA:
        c, square = math.sqrt(2 / math.pi), z * z
        t = cute.math.tanh(z * (c + c * 0.044715 * square), fastmath=True)
        return dy * 0.5 * (1.0 + t + z * (1.0 - t * t) * (c + 3 * c * 0.044715 * square))

    dz = evt.Tree(evt.Compute(through_gelu), Z, evt.AuxLoad("dy"))
    return evt.Tree(evt.RowReduction("dbias"), dz)
    ### END SOLUTION


DZ = dz_tree()


# Define `lab_hopper::linear_gelu` and the operators that its backward pass calls. About 35 lines.
### BEGIN SOLUTION
def result(a: Tensor, b: Tensor, *_: Tensor) -> Tensor:
    return a.new_empty(a.shape[0], b.shape[0])


@torch.library.custom_op("lab_hopper::linear_gelu", mutates_args=())
def forward(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    if x.shape[0] % 8:
        raise ValueError(f"M must be a multiple of 8, not {x.shape[0]}")
    y = result(x, weight)
    evt.gemm(Y, x, weight, y, bias=bias.contiguous())
    return y


@torch.library.custom_op("lab_hopper::recompute", mutates_args=())
def recompute(x: Tensor, weight: Tensor, bias: Tensor, dy: Tensor) -> tuple[Tensor, Tensor]:
    dz, dbias = result(x, weight), bias.new_zeros(bias.shape, dtype=torch.float32)
    dy = dy.clone() if dy.data_ptr() % 16 else dy
    evt.gemm(DZ, x, weight, dz, bias=bias.contiguous(), dy=dy.contiguous(), dbias=dbias)
    return dz, dbias.to(bias.dtype)


@torch.library.custom_op("lab_hopper::product", mutates_args=())
def multiply(a: Tensor, b: Tensor) -> Tensor:
    out = result(a, b)
    evt.gemm(evt.AccFetch(), a, b, out)
    return out


forward.register_fake(result)
recompute.register_fake(lambda x, w, bias, dy: (result(x, w), bias.new_empty(bias.shape)))
multiply.register_fake(result)


def keep(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    x, weight, bias = ctx.saved_tensors
    dz, dbias = recompute(x, weight, bias, dy)
    dx = multiply(dz, weight.T) if ctx.needs_input_grad[0] else None
    dweight = multiply(dz.T, x.T) if ctx.needs_input_grad[1] else None
    return dx, dweight, dbias


forward.register_autograd(backward, setup_context=keep)
### END SOLUTION


def linear_gelu(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    y: Tensor = torch.ops.lab_hopper.linear_gelu(x, weight, bias)
    return y
