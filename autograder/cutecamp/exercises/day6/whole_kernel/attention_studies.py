"""`attention` beside cuDNN, in BF16: over a range of lengths, in training and in decoding."""

import statistics
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from cutecamp.exercises.day6.whole_kernel.operator_studies import beside, random, results
from cutecamp_kernels import attention

_TOKENS, _WIDTH = 16384, 2048
"""Of every problem in the range of lengths: batch × length, and heads × head size."""


def compare() -> list[dict[str, Any]]:
    return list(_races())


def _races() -> Iterator[dict[str, Any]]:
    forward = [
        _race(_shape(shape, causal), causal, [shape] * 3)
        for length in (512, 2048, 16384)
        for size in (64, 128)
        for shape in [(_TOKENS // length, _WIDTH // size, length, size)]
        for causal in (False, True)
    ]
    worst = min(forward, key=lambda race: race["ratio"])
    mean = statistics.geometric_mean(race["ratio"] for race in forward)
    yield {**worst, "work": "attention, lengths 512 to 16,384, geometric mean", "ratio": mean}
    yield {**worst, "work": f"the worst of them, {worst['work']}"}
    for causal in (False, True):
        shape = 2, 16, 8192, 128
        yield _race(f"attention forward + backward, {_shape(shape, causal)}", causal, [shape] * 4)
    for batch, keys in ((16, 8192), (1, 32768)):
        shapes = [(batch, 32, 1, 128), *[(batch, 8, keys, 128)] * 2]
        yield _race(f"decoding, 32 heads on 8, {batch} × {keys:,} keys", False, shapes)


def cudnn(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, causal: bool) -> torch.Tensor:
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        return torch.nn.functional.scaled_dot_product_attention(
            q, k, v, is_causal=causal, enable_gqa=q.shape[1] != k.shape[1]
        )


def _race(work: str, causal: bool, shapes: list[Any]) -> dict[str, Any]:
    """A fourth shape is the gradient of the output."""

    def run(function: Any, *tensors: torch.Tensor) -> Any:
        masked = partial(function, causal=causal)
        return results(masked, *tensors) if len(tensors) == 4 else [masked(*tensors)]

    return beside(
        work, partial(run, attention), partial(run, cudnn), partial(random, *shapes), "cuDNN"
    )


def _shape(shape: tuple[int, ...], causal: bool) -> str:
    return "×".join(map(str, shape)) + ", causal" * causal
