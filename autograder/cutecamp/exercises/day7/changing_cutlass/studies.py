"""Lesson 7.5's C++ kernels: checked against PyTorch, then timed."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import torch

from cutecamp.errors import Failure
from cutecamp.worker import job
from cutecamp.worker.tasks.timer import median_seconds
from cutecamp_kernels.cpp import compiling
from cutecamp_kernels.cpp.calling import CppGemm

CAP = 30.0
CAPS = {"plain": False, "capped": True, "snaking": False, "classic": True}
"""Each source, and whether it adds the bias and caps."""
CHECKED = ((1, 8, 8), (333, 648, 264), (3001, 5000, 520), (7001, 2056, 72))
TOLERANCE = 2**-9
"""Of the largest element: 2⁻¹¹ for FP16, as much for the GPU's tanh, and as much again in all."""
SQUARE, SHORT_K, LARGE = (4096, 4096, 4096), (8192, 8192, 1024), (16384, 16384, 4096)
Field = dict[str, Callable[..., None]]


def compare() -> dict[str, Any]:
    """Each kernel's `facts` and largest `error`, and three races in microseconds."""
    if why := compiling.missing():
        raise Failure(why)
    with job.compiling(), job.off_gpu(), ThreadPoolExecutor() as threads:
        libraries = list(
            threads.map(compiling.build, (compiling.SOURCES / f"{n}.cu" for n in CAPS))
        )
    kernels = dict(zip(CAPS, map(CppGemm, libraries), strict=True))
    errors = {name: _error(name, kernel) for name, kernel in kernels.items()}
    plain, capped, snaking, classic = kernels.values()
    fusions: Field = {
        "plain.cu": plain,
        "capped.cu": capped,
        "classic.cu": classic,
        "PyTorch": _eager,
    }
    orders = {
        **{f"stock, bands of {band}": partial(plain, band=band) for band in (1, 8)},
        "snake, bands of 8": partial(snaking, band=8),
    }
    return {
        "facts": {name: kernel.describe() for name, kernel in kernels.items()},
        "error": errors,
        "builder": _times({"plain.cu": plain, "cuBLAS": _cublas}, SQUARE),
        "fusion": _times(fusions, SHORT_K),
        "order": _times({**orders, "cuBLAS": _cublas}, LARGE),
    }


def _error(name: str, kernel: CppGemm) -> float:
    worst = 0.0
    for shape in CHECKED:
        a, b, d, bias = _operands(*shape)
        expected = a.double() @ b.double().T
        if CAPS[name]:
            expected = CAP * torch.tanh((expected + bias) / CAP)
        for band in (1, 2, 8):
            kernel(a, b, d.fill_(torch.nan), bias, CAP, band)
            error = float((d - expected).abs().max() / expected.abs().max())
            if not error <= TOLERANCE:
                raise Failure(f"{name}.cu is off by {error:.2g} at {shape}, in bands of {band}.")
            worst = max(worst, error)
    return worst


def _cublas(a: torch.Tensor, b: torch.Tensor, d: torch.Tensor, bias: torch.Tensor) -> None:
    torch.mm(a, b.T, out=d)


def _eager(a: torch.Tensor, b: torch.Tensor, d: torch.Tensor, bias: torch.Tensor) -> None:
    torch.addmm(bias, a, b.T, out=d).div_(CAP).tanh_().mul_(CAP)


def _times(field: Field, shape: tuple[int, int, int]) -> dict[str, float]:
    return {name: 1e6 * t for name, t in median_seconds(field, partial(_operands, *shape)).items()}


def _operands(m: int, n: int, k: int) -> list[torch.Tensor]:
    sizes = ((m, k), (n, k), (m, n), (n,))
    return [torch.randn(size, dtype=torch.half, device="cuda") for size in sizes]
