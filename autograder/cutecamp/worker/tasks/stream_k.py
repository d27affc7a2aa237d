"""Launching a Stream-K answer again and again on one workspace, and what it races against."""

import importlib
from contextlib import nullcontext
from functools import cache
from typing import Any

import numpy as np
import torch

from cutecamp.worker.tasks.tensors import Arguments
from cutecamp_kernels.hopper.gemm import gemm
from cutecamp_kernels.launch import CompiledEntry, TensorType


def repeat(language: str, entry: str, sent: list[Any], device: str, times: int) -> list[Any]:
    """The bits of D after each launch. The interpreter runs the programs in a new order in each."""
    arguments = Arguments.receive(sent, device)
    tasks = importlib.import_module(f"cutecamp.worker.tasks.{language}_entry")
    function, d = tasks.bind(entry, arguments, tune=False), arguments.values[2]
    outputs = []
    for seed in range(times):
        d.fill_(torch.nan)
        with _in_another_order(seed) if device == "cpu" else nullcontext():
            function(*arguments.values)
        outputs.append(d.contiguous().view(torch.int16).cpu().numpy().copy())
    return outputs


def whole_tiles(a: torch.Tensor, b: torch.Tensor, d: torch.Tensor, *_: torch.Tensor) -> None:
    """Lab 6.1's kernel, as the library has it."""
    _persistent()(a, b, d)


@cache
def _persistent() -> CompiledEntry:
    return CompiledEntry(gemm, [TensorType(torch.float16, 2, 1, 16)] * 3)


def _in_another_order(seed: int) -> Any:
    from cutecamp_tools.triton_programs import in_order  # A CuTe worker does without Triton.

    return in_order(lambda count: np.random.default_rng(seed).permutation(count).tolist())
