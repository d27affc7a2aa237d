"""The steps from a plain fused attention kernel to the lab's, beside PyTorch's back ends."""

from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from cutecamp.worker import job
from cutecamp.worker.tasks.timer import median_seconds
from cutecamp_kernels.fused_attention import kernel
from cutecamp_kernels.fused_attention.config import AttentionConfig
from cutecamp_kernels.launch import CompiledEntry, TensorType

SHAPE = (2, 16, 8192, 128)
TENSORS = [TensorType(torch.float16, 4, 3, 16)] * 4
_UNTUNED = {"lazy_rescale": False, "q_in_registers": False}
STEPS: dict[str, dict[str, Any]] = {
    "fused": {**_UNTUNED, "ping_pong": False, "overlap": False, "tile_m": 64},
    "two consumers": {**_UNTUNED, "ping_pong": False, "overlap": False},
    "ping-pong": {**_UNTUNED, "overlap": False},
    "overlap": _UNTUNED,
    "tuned": {},
}
"""How each step differs from the default configuration."""
BACK_ENDS = {"PyTorch flash": SDPBackend.FLASH_ATTENTION, "cuDNN": SDPBackend.CUDNN_ATTENTION}


def steps() -> dict[str, dict[str, float]]:
    """TFLOP/s in FP16 at `SHAPE`, as `{"plain": rates, "causal": rates}`.

    Each `rates` maps the names in `STEPS`, in order, and then those in `BACK_ENDS` to a float.
    A causal pass counts as half of a plain one's 4·batch·heads·length²·head size operations.
    """
    with job.compiling(), job.off_gpu():
        fields = {"plain": _compile(kernel.PLAIN), "causal": _compile(kernel.CAUSAL)}
    return {name: _rates(field, name == "causal") for name, field in fields.items()}


def _compile(config: AttentionConfig) -> dict[str, CompiledEntry]:
    return {
        name: CompiledEntry(partial(kernel.attention, config=replace(config, **changes)), TENSORS)
        for name, changes in STEPS.items()
    }


def _rates(field: dict[str, CompiledEntry], causal: bool) -> dict[str, float]:
    libraries = {name: partial(_pytorch, back_end, causal) for name, back_end in BACK_ENDS.items()}
    *inputs, out = _operands()
    expected = libraries["PyTorch flash"](*inputs, out)
    for name, entry in field.items():
        entry(*inputs, out.fill_(torch.nan))
        if not torch.allclose(out, expected, rtol=2**-9, atol=2**-9):
            raise RuntimeError(f"The step {name!r} disagrees with PyTorch.")
    batch, heads, length, size = SHAPE
    flops = (2 if causal else 4) * batch * heads * length**2 * size
    times = median_seconds({**field, **libraries}, _operands)
    return {name: flops / seconds / 1e12 for name, seconds in times.items()}


def _pytorch(back_end: SDPBackend, causal: bool, *operands: torch.Tensor) -> torch.Tensor:
    q, k, v, _ = operands
    with sdpa_kernel(back_end):
        return scaled_dot_product_attention(q, k, v, is_causal=causal)


def _operands() -> list[torch.Tensor]:
    return [torch.randn(SHAPE, dtype=torch.half, device="cuda") for _ in range(4)]
