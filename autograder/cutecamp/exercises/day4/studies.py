"""Day 4: what fusing saves, and what a tree and its nodes cost. Times are in microseconds."""

import operator
from functools import partial
from typing import Any

import torch
from torch.nn import functional

from answers.day3 import epilogue_pipelined
from answers.day4 import bias_gelu_residual, fp8_amax, tree_gemm
from cutecamp.exercises.day3 import baselines
from cutecamp.exercises.day4 import baselines as fusion_baselines
from cutecamp.worker.tasks.timer import Contenders, median_seconds
from cutecamp_kernels import evt, linear
from cutecamp_kernels.launch import CompiledEntry, TensorType

SIDE, K = 8192, 1024
BIASED = evt.Tree(evt.Compute(operator.add), evt.AccFetch(), evt.RowBroadcast("bias"))


def steps() -> dict[str, dict[str, float]]:
    """A transformer block's epilogue, a step at a time: eager, and as a tree."""
    block = bias_gelu_residual.block_epilogue()

    def gelu(x: torch.Tensor) -> torch.Tensor:
        return functional.gelu(x, approximate="tanh")

    eager: Contenders = {
        "product": lambda a, b, bias, r, d: functional.linear(a, b),
        "+ bias": lambda a, b, bias, r, d: functional.linear(a, b, bias),
        "+ GELU": lambda a, b, bias, r, d: gelu(functional.linear(a, b, bias)),
        "+ residual": fusion_baselines.eager_block,
    }
    fused: Contenders = {
        "product": lambda a, b, bias, r, d: linear(a, b),
        "+ bias": lambda a, b, bias, r, d: linear(a, b, bias),
        "+ GELU": lambda a, b, bias, r, d: linear(a, b, bias, "gelu_tanh"),
        "+ residual": lambda a, b, bias, r, d: evt.gemm(block, a, b, d, bias=bias, residual=r),
    }
    ways = {"eager PyTorch": eager, "one kernel": fused}
    field = {f"{way}: {step}": f for way, group in ways.items() for step, f in group.items()}
    times = _time(field, (SIDE, K), (SIDE, K), (SIDE,), (SIDE, SIDE), (SIDE, SIDE))
    return {way: {step: times[f"{way}: {step}"] for step in eager} for way in ways}


def overhead() -> dict[str, dict[str, float]]:
    """α·A·Bᵀ + β·C, by K."""
    types: list[Any] = [*[TensorType(torch.float16, 2, 1, 16)] * 4, float, float]
    kernels: Contenders = {
        "addmm_": baselines.in_place,
        "lab 3.3's epilogue": CompiledEntry(epilogue_pipelined.gemm, types),
        "hand-written, same loads": fusion_baselines.hand_written,
        "tree": CompiledEntry(tree_gemm.gemm, types),
    }
    field = {name: partial(_with_scalars, kernel) for name, kernel in kernels.items()}
    return {
        f"K = {k}": _time(field, (SIDE, k), (SIDE, k), (SIDE, SIDE), (SIDE, SIDE))
        for k in (512, 1024)
    }


def side_outputs() -> dict[str, dict[str, float]]:
    """A·Bᵀ + bias, with one more result each."""
    sums, amax, scale = (torch.ones(size, device="cuda") for size in (SIDE, 1, 1))
    narrow = torch.empty(SIDE, SIDE, dtype=torch.float8_e4m3fn, device="cuda")
    training = fp8_amax.training_epilogue()

    def fused(node: evt.Node, x: Any, a: Any, b: Any, bias: Any, z: Any, d: Any) -> None:
        evt.gemm(evt.Tree(node, BIASED), a, b, d, bias=bias, x=z if x is None else x)

    def eager(then: Any, a: Any, b: Any, bias: Any, z: Any, d: Any) -> None:
        then(functional.linear(a, b, bias))

    def quantize(z: torch.Tensor) -> None:
        y = functional.gelu(z, approximate="tanh")
        torch.linalg.vector_norm(y, float("inf"))
        (y * 9).clamp_(-448, 448).to(torch.float8_e4m3fn)

    pairs: dict[str, tuple[Any, Any]] = {
        "nothing": (lambda z: z, lambda a, b, bias, z, d: linear(a, b, bias)),
        "a second matrix": (torch.neg, partial(fused, evt.AuxStore("x"), None)),
        "sum to a row": (lambda z: z.sum(0), partial(fused, evt.RowReduction("x"), sums)),
        "sum to a column": (lambda z: z.sum(1), partial(fused, evt.ColReduction("x"), sums)),
        "FP8 GELU and amax": (
            quantize,
            lambda a, b, bias, z, d: evt.gemm(
                training, a, b, narrow, bias=bias, scale=scale, z=z, amax=amax
            ),
        ),
    }
    field = {f"eager PyTorch: {name}": partial(eager, pair[0]) for name, pair in pairs.items()}
    field |= {f"one kernel: {name}": pair[1] for name, pair in pairs.items()}
    times = _time(field, (SIDE, K), (SIDE, K), (SIDE,), (SIDE, SIDE), (SIDE, SIDE))
    return {
        way: {name: times[f"{way}: {name}"] for name in pairs}
        for way in ("eager PyTorch", "one kernel")
    }


def _with_scalars(kernel: Any, *tensors: torch.Tensor) -> None:
    kernel(*tensors, 0.75, 0.5)


def _time(field: Contenders, *shapes: tuple[int, ...]) -> dict[str, float]:
    def make() -> list[torch.Tensor]:
        return [torch.randn(shape, dtype=torch.float16, device="cuda") for shape in shapes]

    return {name: 1e6 * seconds for name, seconds in median_seconds(field, make).items()}
