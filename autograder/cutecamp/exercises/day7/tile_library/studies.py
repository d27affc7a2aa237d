"""The tile library's kernels beside the week's, and a fusion that needs whole rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from answers.day6 import triton_persistent
from answers.day7 import tile_gemm, tile_head_norm
from cutecamp.worker import job
from cutecamp.worker.tasks import baselines
from cutecamp.worker.tasks.timer import median_seconds
from cutecamp_kernels.hopper import gemm as by_hand
from cutecamp_kernels.launch import CompiledEntry, TensorType
from cutecamp_kernels.tiles import one_buffer, ops

SHAPES = ((4096, 4096, 4096), (8192, 8192, 512))
PROJECTION = (8192, 4096, 4096)
MATRICES = [TensorType(torch.float16, 2, 1, 16)] * 3
Field = dict[str, Callable[..., Any]]


def compare() -> dict[str, Any]:
    """Microseconds by shape: the bare product under `gemm`, with normalized heads under `norm`."""
    with job.compiling():
        simple, template, day_6, fused = (
            CompiledEntry(entry, MATRICES)
            for entry in (
                partial(one_buffer.gemm, ops),
                tile_gemm.gemm,
                by_hand.gemm,
                tile_head_norm.head_norm,
            )
        )
    products: Field = {
        "tiles, one buffer": simple,
        "tiles, template": template,
        "CuTe, lab 6.3": day_6,
        "Triton, lab 6.1": triton_persistent.gemm,
        "cuBLAS": baselines.gemm,
    }
    norms: Field = {
        "tiles, no norm": template,
        "tiles, fused": fused,
        "cuBLAS, then rms_norm": _unfused,
    }
    return {"gemm": _times(products, *SHAPES), "norm": _times(norms, PROJECTION)}


def _unfused(a: torch.Tensor, b: torch.Tensor, d: torch.Tensor) -> torch.Tensor:
    heads = torch.mm(a, b.T, out=d).view(-1, tile_head_norm.HEAD)
    return torch.nn.functional.rms_norm(heads, heads.shape[1:], eps=tile_head_norm.EPSILON)


def _times(field: Field, *shapes: tuple[int, int, int]) -> dict[str, Any]:
    found = {}
    for shape in shapes:
        seconds = median_seconds(field, partial(_operands, *shape))
        found[" × ".join(map(str, shape))] = {name: 1e6 * t for name, t in seconds.items()}
    return found


def _operands(m: int, n: int, k: int) -> list[torch.Tensor]:
    return [torch.randn(size, dtype=torch.half, device="cuda") for size in ((m, k), (n, k), (m, n))]
