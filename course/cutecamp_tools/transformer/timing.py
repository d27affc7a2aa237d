"""Timing a training step of one layer of Llama 3 8B, with random weights, on a GPU."""

import statistics
import time
from collections.abc import Callable, Mapping
from functools import partial
from random import Random
from typing import Any

import torch

from cutecamp_tools.transformer import training

LLAMA_3_8B = {
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "initializer_range": 0.02,
}
TOKENS = 2, 4096
TOLERANCE = 0.02
"""Of a result's norm. Rounding to 16 bits at other places stays below it."""
_STEPS = 4

Step = Callable[[], tuple[torch.Tensor, ...]]
Change = Callable[[Any], object]


def step(
    change: Change | None = None,
    compiled: bool = False,
    sizes: Mapping[str, Any] = LLAMA_3_8B,
    tokens: tuple[int, int] = TOKENS,
    backend: str | Callable[..., Any] = "inductor",
    dtype: torch.dtype = torch.float16,
) -> Step:
    """Both passes of the layer of a one-layer model, after `change(model)`.

    The step returns the layer's output, and the gradients of its input and its weights.
    """
    model = training.llama(0, None, **{**sizes, "num_hidden_layers": 1})
    model.model.layers.to(dtype)
    if change:
        change(model)
    layer, device = model.model.layers[0], model.device
    torch.manual_seed(1)
    x, dy = torch.randn(2, *tokens, sizes["hidden_size"], dtype=dtype, device=device)
    angles = model.model.rotary_emb(x, torch.arange(tokens[1], device=device)[None])
    leaves, dy = [x.detach().requires_grad_(), *layer.parameters()], dy / 16
    if compiled:
        from torch._inductor import config

        config.compile_threads = 1  # A pool of processes takes longer to start than it saves.
        layer = torch.compile(layer, backend=backend, dynamic=False)
    forward = partial(layer, leaves[0], position_embeddings=angles)

    def both_passes() -> tuple[torch.Tensor, ...]:
        # On this thread, since a worker can lend out the GPU only while its main thread compiles.
        with torch.autograd.set_multithreading_enabled(False):
            y = forward()
            return y.detach(), *torch.autograd.grad(y, leaves, dy)

    return both_passes


def require_agreement(steps: Mapping[str, Step]) -> None:
    """Runs each once, which compiles it. Raises `ValueError` unless all agree with the first."""
    (first, reference), *others = steps.items()
    wanted = reference()
    for name, other in others:
        for got, right in zip(other(), wanted, strict=True):
            error = float((got.float() - right).norm() / right.float().norm())
            if not error < TOLERANCE:
                raise ValueError(
                    f"A result of shape {tuple(got.shape)} from {name!r} differs from that of "
                    f"{first!r} by {error:.1%} of its norm, so its time would mean nothing."
                )


def race(steps: Mapping[str, Step], rounds: int = 8) -> dict[str, float]:
    """Milliseconds by the wall clock, for steps that agree. They take turns, as clocks drift.

    A GPU at its power limit runs faster for a moment after lighter work. So each turn begins with
    steps that are not timed, and each round has an order of its own, so that none keeps the same
    neighbours. Single turns still differ by several percent, so it takes many rounds to see a
    difference of one.
    """
    require_agreement(steps)
    samples: dict[str, list[float]] = {name: [] for name in steps}
    shuffler = Random(0)
    for _ in range(rounds):
        for name in shuffler.sample(list(steps), len(steps)):
            _milliseconds(steps[name])
            samples[name].append(_milliseconds(steps[name]))
    return {name: statistics.median(times) for name, times in samples.items()}


def _milliseconds(run: Step) -> float:
    torch.cuda.synchronize()
    began = time.perf_counter()
    for _ in range(_STEPS):
        run()
    torch.cuda.synchronize()
    return (time.perf_counter() - began) / _STEPS * 1e3
