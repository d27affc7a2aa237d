"""What day 4's kernels race against. Each takes the same arguments as the answer's entry."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from cutlass import Float32
from torch.nn import functional

from cutecamp_kernels import evt
from cutecamp_kernels.evt.hopper import launch
from cutecamp_kernels.launch import CompiledEntry, TensorType


def eager_block(
    a: torch.Tensor, b: torch.Tensor, bias: torch.Tensor, residual: torch.Tensor, d: torch.Tensor
) -> None:
    """Three kernels: cuBLAS adds the bias itself."""
    torch.add(functional.gelu(functional.linear(a, b, bias), approximate="tanh"), residual, out=d)


def eager_gate(a: torch.Tensor, b: torch.Tensor, up: torch.Tensor, d: torch.Tensor) -> None:
    torch.mul(functional.silu(functional.linear(a, b)), up, out=d)


def hand_written(*arguments: Any) -> None:
    """α·A·Bᵀ + β·C in the trees' kernel, with straight-line code where a tree would be."""
    _hand_written()(*arguments)


@cache
def _hand_written() -> CompiledEntry:
    def entry(mA: Any, mB: Any, mC: Any, mD: Any, alpha: Any, beta: Any, stream: Any) -> None:
        # This node is never called. It only declares the arguments, so that C is prefetched.
        leaves = evt.SrcFetch(), evt.ScalarBroadcast("alpha"), evt.ScalarBroadcast("beta")
        declaration = evt.Tree(evt.Compute(lambda *inputs: inputs[0]), *leaves)
        arguments = {"C": mC, "alpha": alpha, "beta": beta}
        launch(declaration, mA, mB, mD, arguments, stream, walk=_straight_line)

    return CompiledEntry(entry, [*[TensorType(torch.float16, 2, 1, 16)] * 4, float, float])


def _straight_line(
    _: evt.Node, subtiles: Sequence[evt.Context], __: int, multiply: Callable[[], None], store: Any
) -> None:
    mC, alpha, beta = (subtiles[0].arguments[name] for name in ("C", "alpha", "beta"))
    pending = [ctx.fetch(mC) for ctx in subtiles]
    multiply()
    for ctx, c in zip(subtiles, pending, strict=True):
        store(ctx, beta * c.load().to(Float32) + alpha * ctx.acc())
