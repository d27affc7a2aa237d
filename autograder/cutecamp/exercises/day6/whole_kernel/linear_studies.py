"""`cutecamp_kernels.linear` beside cuBLAS: on nine chosen shapes, a model's, and random ones."""

import math
from functools import partial
from random import Random
from typing import Any

import torch

from cutecamp.errors import Failure
from cutecamp.worker.tasks.timer import median_seconds
from cutecamp_kernels import linear
from cutecamp_kernels.hopper.gemm import gemm
from cutecamp_kernels.launch import CompiledEntry, TensorType, sm_count
from cutecamp_kernels.tuned.choice import choose

Shape = tuple[int, int, int]
Order = tuple[bool, bool]
"""Whether x, and the weight, is a transposed view."""
_AS_STORED = False, False

SHAPES = (
    (2048, 2048, 2048),
    (4096, 4096, 4096),
    (8192, 8192, 8192),
    (4096, 14336, 4096),
    (8192, 8192, 512),
    (3000, 5000, 2056),
    (1536, 3072, 16384),
    (128, 8192, 8192),
    (256, 1024, 32768),
)
PROJECTIONS = ((6144, 4096), (4096, 4096), (28672, 4096), (4096, 14336))
"""N and K of Llama-3-8B's products."""
TOKENS = (1, 16, 64, 80, 128, 320, 512, 2048, 8192)


def suite() -> list[dict[str, Any]]:
    return [_row(shape, dtype) for dtype in ("float16", "bfloat16") for shape in SHAPES]


def models() -> list[dict[str, Any]]:
    return [_row((m, n, k), "bfloat16") for n, k in PROJECTIONS for m in TOKENS]


def gradients() -> list[dict[str, Any]]:
    """Of x, which reads the weight transposed, and of the weight, which reads both operands so."""
    m = max(TOKENS)
    return [
        _row(shape, "bfloat16", transposed)
        for n, k in PROJECTIONS
        for shape, transposed in (((m, k, n), (False, True)), ((n, k, m), (True, True)))
    ]


def one_kernel() -> list[dict[str, Any]]:
    """The suite on the cooperative 128×256 kernel alone."""
    kernel = CompiledEntry(gemm, [TensorType(torch.float16, 2, 1, 16)] * 3)

    def cooperative(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        kernel(x, weight, out := x.new_empty(len(x), len(weight)))
        return out

    return [_race(cooperative, shape, "float16") for shape in SHAPES]


def unseen() -> list[dict[str, Any]]:
    """Twenty shapes that the rule was not fitted to. Each size's logarithm is uniform."""
    rng = Random(2)

    def size(low: int, high: int, multiple: int) -> int:
        return multiple * round(low * math.pow(high / low, rng.random()) / multiple)

    shapes = [(size(16, 16384, 1), size(512, 16384, 64), size(512, 16384, 64)) for _ in range(20)]
    return [_row(shape, "bfloat16") for shape in sorted(shapes)]


def _row(shape: Shape, dtype: str, transposed: Order = _AS_STORED) -> dict[str, Any]:
    x_mode, weight_mode = (int(not flag) for flag in transposed)
    kernel, _ = choose(*shape, sm_count(), modes=(x_mode, weight_mode))
    return _race(linear, shape, dtype, transposed) | {"kernel": str(kernel)}


def _race(ours: Any, shape: Shape, dtype: str, transposed: Order = _AS_STORED) -> dict[str, Any]:
    make = partial(_operands, *shape, getattr(torch, dtype), transposed)
    x, weight = make()
    exact = x.float() @ weight.float().T
    error = ((ours(x, weight) - exact).norm() / exact.norm()).item()
    if not error < torch.finfo(x.dtype).eps / 2:
        raise Failure(f"The product is wrong at {shape} in {dtype}, by {error:.1e} of its norm.")
    seconds = median_seconds({"tflops": ours, "cublas_tflops": torch.nn.functional.linear}, make)
    rates = {name: 2 * math.prod(shape) / time / 1e12 for name, time in seconds.items()}
    return {"shape": shape, "dtype": dtype, **rates}


def _operands(m: int, n: int, k: int, dtype: torch.dtype, transposed: Order) -> list[torch.Tensor]:
    random = partial(torch.randn, dtype=dtype, device="cuda")
    return [
        random(k, rows).T if is_transposed else random(rows, k)
        for rows, is_transposed in zip((m, n), transposed, strict=True)
    ]
