"""Lesson 8.4: SwiGLU from four launches to one, and each part of a layer on its own."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from answers.day4 import gate_node
from cutecamp.exercises.day8.racing import agreed_seconds, both_passes, random
from cutecamp.exercises.day8.whole_model.compiling import inductor
from cutecamp.worker import job
from cutecamp_kernels import attention, linear, rms_norm, swiglu
from cutecamp_kernels.launch import CompiledEntry, TensorType
from cutecamp_tools.transformer import parts

SIZES = parts.Sizes()
OURS: dict[str, Callable[..., Any]] = {
    "RMSNorm": partial(rms_norm, eps=1e-5),
    "SwiGLU": swiglu,
    "attention": partial(attention, causal=True),
    parts.PROJECTIONS: partial(parts.projections, linear=linear),
}
_WEIGHTS = {parts.PROJECTIONS: 5, "SwiGLU": 2}


def swiglu_steps() -> dict[str, float]:
    """Milliseconds for the forward pass."""
    make = partial(random, *parts.of_a_layer(SIZES)["SwiGLU"].shapes, weights=2)
    compiled = torch.compile(parts.swiglu, backend=inductor, fullgraph=True, dynamic=False)
    with job.off_gpu():
        gated = CompiledEntry(gate_node.gemm, [TensorType(torch.float16, 2, 1, 16)] * 4)

    def two_launches(x: Tensor, gate: Tensor, up: Tensor) -> Tensor:
        ups = linear(x, up)
        gated(x, gate, ups, out := torch.empty_like(ups))
        return out

    steps = {
        "eager PyTorch": parts.swiglu,
        "torch.compile": compiled,
        "two launches, with lab 4.3's gate": two_launches,
        "one launch": swiglu,
    }
    field = {name: partial(_listed, function) for name, function in steps.items()}
    bare = {"cuBLAS's two products alone": lambda x, gate, up: (x @ gate.T, x @ up.T)}
    return {name: seconds * 1e3 for name, seconds in agreed_seconds(field, make, bare).items()}


def layer_parts() -> dict[str, dict[str, float]]:
    """Milliseconds for both passes of each part: eager PyTorch's, and the library's."""
    torch.autograd.set_multithreading_enabled(False)
    found: dict[str, dict[str, float]] = {"before": {}, "after": dict.fromkeys(OURS, 0.0)}
    for name, part in parts.of_a_layer(SIZES).items():
        inputs = partial(random, *part.shapes, weights=_WEIGHTS.get(name, 0))
        shapes = [tuple(result.shape) for result in tree_leaves(part.function(*inputs()))]
        functions = {"before": part.function} | ({"after": OURS[name]} if name in OURS else {})
        field = {
            when: partial(both_passes, function, outputs=len(shapes))
            for when, function in functions.items()
        }
        for when, seconds in agreed_seconds(field, partial(_operands, inputs, shapes)).items():
            found[when][name] = part.times * seconds * 1e3
    return found


def _operands(inputs: Callable[[], list[Tensor]], results: list[tuple[int, ...]]) -> list[Tensor]:
    return [*inputs(), *random(*results)]


def _listed(function: Callable[..., Any], *arguments: Tensor) -> list[Tensor]:
    return [function(*arguments)]
