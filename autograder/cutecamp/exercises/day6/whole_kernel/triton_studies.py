"""`linear` beside the course's Triton matmuls, on shapes that tiles divide badly."""

from collections.abc import Callable
from functools import partial

import torch

from answers.day0 import triton_matmul_tuned
from answers.day6 import triton_persistent, triton_stream_k
from cutecamp.errors import Failure
from cutecamp.worker.tasks.timer import median_seconds
from cutecamp_kernels import linear
from cutecamp_kernels.launch import sm_count

SHAPES = {"Few tiles": (256, 1024, 32768), "Ragged sizes": (3000, 5000, 2056)}


def awkward_shapes() -> dict[str, dict[str, float]]:
    """Microseconds for each contender, by kind of shape."""
    partials = torch.empty(2 * sm_count() * triton_stream_k.TILE.value**2, device="cuda")
    counters = torch.zeros(sm_count(), dtype=torch.int32, device="cuda")
    field: dict[str, Callable[..., torch.Tensor | None]] = {
        "cuBLAS": lambda a, b, d: torch.mm(a, b.T, out=d),
        "linear": lambda a, b, d: linear(a, b),
        "Triton, lab 0.3": lambda a, b, d: triton_matmul_tuned.matmul(a, b.T, d),
        "Triton, lab 6.1": triton_persistent.gemm,
        "Triton, lab 6.2": partial(triton_stream_k.gemm, partials=partials, counters=counters),
    }
    found = {}
    for kind, shape in SHAPES.items():
        a, b, d = _operands(*shape)
        exact = a.float() @ b.float().T
        for name, function in field.items():
            result = function(a, b, d.fill_(torch.nan))
            if not ((d if result is None else result) - exact).norm() < exact.norm() * 2**-10:
                raise Failure(f"{name} is wrong at {shape}.")
        seconds = median_seconds(field, partial(_operands, *shape))
        found[f"{kind}, {'×'.join(map(str, shape))}"] = {n: 1e6 * t for n, t in seconds.items()}
    return found


def _operands(m: int, n: int, k: int) -> list[torch.Tensor]:
    return [torch.randn(s, dtype=torch.float16, device="cuda") for s in ((m, k), (n, k), (m, n))]
