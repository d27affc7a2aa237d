"""Launching a Stream-K answer with its workers in several orders, and what it races against.

Left alone, a GPU brings a tile's peers in much the same order on every launch.
"""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import cache
from typing import Any
from unittest import mock

import cutlass.cute as cute
import numpy as np
import torch

from cutecamp.worker import job
from cutecamp.worker.tasks.tensors import Arguments
from cutecamp_kernels.hopper.gemm import gemm
from cutecamp_kernels.hopper.stream_k_scheduler import StreamKScheduler
from cutecamp_kernels.hopper.workspace import WORKSPACE_TYPES
from cutecamp_kernels.launch import CompiledEntry, TensorType

_MATRICES = [TensorType(torch.float16, 2, 1, 16)] * 3


def repeat_triton(entry: str, sent: list[Any], times: int) -> list[Any]:
    """The bits of D after each launch in the interpreter, which shuffles the programs."""
    from cutecamp.worker.tasks import triton_entry  # A CuTe worker does without Triton.
    from cutecamp_tools.compilers.triton_programs import in_order

    arguments = Arguments.receive(sent, "cpu")
    function = triton_entry.bind(entry, arguments, tune=False)

    def shuffled(seed: int) -> Callable[..., None]:
        order = in_order(lambda count: np.random.default_rng(seed).permutation(count).tolist())
        return order(function)

    with triton_entry.inspected(arguments):
        return _outputs(map(shuffled, range(times)), arguments)


def repeat_cute(entry: str, sent: list[Any], times: int) -> list[Any]:
    """The bits of D after each launch. Every other one numbers its workers backwards.

    With more workers than the GPU holds, another then arrives last.
    """
    with job.compiling():
        arguments = Arguments.receive(sent, "cuda")
        kernels = [compile_entry(getattr(job.answer, entry), flip) for flip in (False, True)]
    return _outputs((kernels[launch % 2] for launch in range(times)), arguments)


def compile_entry(entry: Any, backwards: bool, options: str = "") -> CompiledEntry:
    with ExitStack() as patches:
        for name in ("first_work", "next_work", "peers") if backwards else ():
            method = _mirrored(getattr(StreamKScheduler, name))
            patches.enter_context(mock.patch.object(StreamKScheduler, name, method))
        return CompiledEntry(entry, [*_MATRICES, *WORKSPACE_TYPES], options)


def _mirrored(method: Callable[..., Any]) -> Callable[..., Any]:
    """A scheduler's method, whose last argument is the block, with the workers in reverse."""

    def call(*arguments: Any, **named: Any) -> Any:
        *rest, (x, y, z) = (*arguments, named.pop("block")) if "block" in named else arguments
        return method(*rest, **named, block=(x, y, cute.arch.grid_dim()[2] - 1 - z))

    return call


def whole_tiles(a: torch.Tensor, b: torch.Tensor, d: torch.Tensor, *_: torch.Tensor) -> None:
    """Lab 6.1's kernel, as the library has it."""
    _persistent()(a, b, d)


@cache
def _persistent() -> CompiledEntry:
    return CompiledEntry(gemm, _MATRICES)


def _outputs(launches: Iterable[Callable[..., None]], arguments: Arguments) -> list[Any]:
    d, outputs = arguments.values[2], []
    for launch in launches:
        d.fill_(torch.nan)
        launch(*arguments.values)
        outputs.append(d.contiguous().view(torch.int16).cpu().numpy().copy())
    return outputs
