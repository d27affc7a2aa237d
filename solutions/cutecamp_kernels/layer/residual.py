"""The two ends of x + f(rms_norm(x)), with no pass over memory for either sum.

Forward, the sum is the epilogue of f's last product. Backward, x has two gradients, and the norm's
kernel adds them.
"""

from dataclasses import replace
from operator import add
from typing import Any

import cutlass.cute as cute
import torch
from cuda.bindings.driver import CUstream

from cutecamp_kernels import _compiling, _linear, _operands, _rms_norm, evt
from cutecamp_kernels._compiling import once
from cutecamp_kernels._dispatch import Operator
from cutecamp_kernels._quick import QuickEntry
from cutecamp_kernels._sum_of_products import sum_of_products
from cutecamp_kernels.evt import hopper
from cutecamp_kernels.evt.node import walk
from cutecamp_kernels.hopper import kernel
from cutecamp_kernels.hopper.epilogue import TmaStoreEpilogue
from cutecamp_kernels.hopper.mainloop import Mainloop
from cutecamp_kernels.launch import TensorType
from cutecamp_kernels.tuned import choice, squares
from cutecamp_kernels.tuned.menu import Kernel

_TREE = evt.Tree(evt.Compute(add), evt.AccFetch(), evt.AuxLoad("residual"))
_TREES_KERNEL = Kernel("cooperative", hopper.CONFIG)


@torch.compiler.allow_in_graph
def branch(x: torch.Tensor, weight: torch.Tensor, eps: float) -> Any:
    """`x, rms_norm(x, weight, eps)`, by its rules."""
    return _Branch.apply(x, weight, eps)


class _Branch(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, weight: torch.Tensor, eps: float) -> Any:
        ctx.save_for_backward(x, weight)
        ctx.eps = eps
        return x.view_as(x), _rms_norm.rms_norm(x, weight, eps)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        rows, bypass, dy = (t.flatten(0, -2) for t in (x, *gradients))
        dx, dweight = _rms_norm.backward_operator(dy, rows, weight, ctx.eps, bypass)
        return dx.view(x.shape), dweight, None


def join(x: torch.Tensor, weight: torch.Tensor, residual: torch.Tensor) -> torch.Tensor:
    """`linear(x, weight) + residual`, all of one type. Nothing is broadcast."""
    operands = x.flatten(0, -2), weight, residual.flatten(0, -2)
    _check(*operands)
    out: torch.Tensor = operator(*operands)
    return out.view(residual.shape)


def _multiply(x: torch.Tensor, weight: torch.Tensor, residual: torch.Tensor) -> torch.Tensor:
    device = _operands.require_gpu("linear", x, hopper=True)
    (m, k), n = x.shape, weight.shape[0]
    _operands.require_extents(m, n, k)
    readable = n % 8 == 0 and all(map(_linear.is_row_major, (x, weight, residual)))
    if not (readable and _fusing_pays(m, n, k, _compiling.multiprocessors(device))):
        return _linear.multiply(x, weight, None, None).add_(residual)
    _compiled(device, x.dtype)(x, weight, residual, out := x.new_empty(m, n))
    return out


def _fusing_pays(m: int, n: int, k: int, sms: int) -> bool:
    """A tree runs on one kernel, which may lose more to `linear`'s choice than the sum costs."""
    best, fused = (
        choice.cycles(candidate, m, n, k, sms)
        for candidate in (choice.choose(m, n, k, sms)[0], _TREES_KERNEL)
    )
    return fused < best + 3 * m * n * 2 / choice.STREAMED


def launch(
    mX: cute.Tensor, mW: cute.Tensor, mResidual: cute.Tensor, mD: cute.Tensor, stream: CUstream
) -> None:
    """The parts of `hopper.launch`, in square waves."""
    config, arguments = hopper.CONFIG, {"residual": mResidual}
    mainloop = Mainloop.create(config, mX, mW)
    scheduler, loads = squares.ordered(mainloop, (*mD.shape, mX.shape[1]))
    narrower = replace(config, tile_n=config.store_n * config.store_stages)
    staging = TmaStoreEpilogue.create(narrower, mD, mainloop.tiled_mma)
    epilogue = hopper.TreeEpilogue(
        _TREE, walk, hopper.SUBTILES, arguments, mD.shape, mD, staging, mainloop.tiled_mma
    )
    prefetching = hopper.Prefetching(loads, (hopper.TilePrefetch.create(mResidual),))
    kernel.launch(scheduler, prefetching, epilogue, stream, early=True)


@once
def _compiled(device: int, dtype: torch.dtype) -> QuickEntry:
    types = [TensorType(dtype, 2, 1, _operands.TMA_ALIGNMENT)] * 4
    return QuickEntry(launch, types, device, key=("join",))


class _Recorded(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, weight: torch.Tensor, residual: torch.Tensor) -> Any:
        _linear.save_inputs(ctx, x, weight)
        return operator(x, weight, residual)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        (x, weight), dy = ctx.saved_tensors, gradients[0].contiguous()
        return (
            None if weight is None else sum_of_products((dy, weight.T)),
            None if x is None else sum_of_products((dy.T, x.T)),
            dy,
        )


def _check(x: torch.Tensor, weight: torch.Tensor, residual: torch.Tensor) -> None:
    _linear.check_matrices(x, weight, None, None)
    require_residual(x, weight, residual)


def require_residual(x: torch.Tensor, weight: torch.Tensor, residual: torch.Tensor) -> None:
    _operands.require_types("x and residual", x, residual)
    _operands.require_one_device(x=x, residual=residual)
    if residual.shape != (x.shape[0], weight.shape[0]):
        raise ValueError(f"residual must have the result's shape, not {tuple(residual.shape)}")


operator = Operator(
    "join(Tensor x, Tensor weight, Tensor residual) -> Tensor",
    check=_check,
    launch=_multiply,
    shapes=lambda x, weight, _: x.new_empty(x.shape[0], weight.shape[0]),
    record=_Recorded.apply,
    flops=_linear.flops,
)
