"""An answer's own `gemm` in host mode: its tree, on a product that a plain loop works out."""

from collections.abc import Mapping
from contextlib import ExitStack
from functools import cache
from typing import Any
from unittest import mock

import cutlass.cute as cute
import torch
from cutlass import Float32

from cutecamp.errors import Failure
from cutecamp.worker import job
from cutecamp.worker.tasks.tensors import Arguments, Storages
from cutecamp_kernels.evt import hopper, host
from cutecamp_kernels.evt.node import Node
from cutecamp_kernels.launch import CompiledEntry, TensorType


def run(entry: str, sent: list[Any]) -> Storages:
    arguments = Arguments.receive(sent, "cpu")
    *others, d = (buffer.view for buffer in arguments.buffers)
    # Host mode cannot convert to FP8, so PyTorch rounds D, and saturates as the kernel does.
    wide = torch.full(d.shape, torch.nan) if d.itemsize == 1 else d
    tensors = [torch.empty(d.shape), *others, wide]
    types = tuple(TensorType(x.dtype, x.ndim, x.ndim - 1, x.itemsize) for x in tensors)
    _compiled(entry, types)(*tensors)
    if wide is not d:
        limit = torch.finfo(d.dtype).max
        d.copy_(wide.clamp(-limit, limit))
    return arguments.changed()


@cache
def _compiled(entry: str, types: tuple[TensorType, ...]) -> CompiledEntry:
    def on_host(mAcc: cute.Tensor, *arguments: Any) -> None:
        def launch(
            tree: Node, mA: Any, mB: Any, mD: Any, arguments: Mapping[str, Any], stream: Any
        ) -> None:
            _multiply(mA, mB, mAcc)
            host.run(tree, mAcc, mD, arguments)

        names = [name for name, value in vars(job.answer).items() if value is hopper.launch]
        with ExitStack() as stack:
            for owner, name in (*((job.answer, name) for name in names), (hopper, "launch")):
                stack.enter_context(mock.patch.object(owner, name, launch))
            getattr(job.answer, entry)(*arguments)

    with job.compiling():
        compiled = CompiledEntry(on_host, types)
    if compiled.compiled.kernel_info:
        raise Failure(f"`{entry}` launches a kernel of its own.")
    return compiled


@cute.jit
def _multiply(mA: cute.Tensor, mB: cute.Tensor, mAcc: cute.Tensor) -> None:
    for i in range(mAcc.shape[0]):
        for j in range(mAcc.shape[1]):
            total = Float32(0)
            for k in range(mA.shape[1]):
                total += mA[i, k].to(Float32) * mB[j, k].to(Float32)
            mAcc[i, j] = total
