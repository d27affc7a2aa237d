"""Lesson 8.4: a training step of one layer of Llama 3 8B, at 2 × 4,096 tokens."""

from functools import partial

import torch

from answers.day8 import (
    train_llama,
    triton_attention_backward,
    triton_rms_norm,
    triton_rms_norm_backward,
    triton_swiglu,
)
from cutecamp.errors import Failure, NotMeasured
from cutecamp.exercises.day8.whole_model.compiling import inductor
from cutecamp_tools.transformer import timing, training
from cutecamp_tools.transformer.launchers import Kernels

REFERENCES = {
    "triton-rms-norm": triton_rms_norm,
    "triton-rms-norm-backward": triton_rms_norm_backward,
    "triton-swiglu": triton_swiglu,
    "triton-attention-backward": triton_attention_backward,
}


def layer_step() -> dict[str, float]:
    """In FP16, which is all that the labs' attention takes."""
    labs = partial(train_llama.use_kernels, kernels=Kernels(REFERENCES))
    return _race(torch.float16, {"the labs' Triton kernels": labs}, rounds=8)


def library_step() -> dict[str, float]:
    return _race(torch.bfloat16, {}, rounds=96)


def _race(dtype: torch.dtype, others: dict[str, timing.Change], rounds: int) -> dict[str, float]:
    """Milliseconds for both passes, launched from Python."""
    if not training.installed():
        raise NotMeasured(training.REMEDY)
    from cutecamp_kernels.llama import use_kernels

    step = partial(timing.step, backend=inductor, dtype=dtype)
    steps = {
        "eager PyTorch": step(),
        "torch.compile": step(compiled=True),
        **{name: step(change) for name, change in others.items()},
        "the library": step(use_kernels),
        "the library, compiled": step(use_kernels, compiled=True),
    }
    try:
        return timing.race(steps, rounds)
    except ValueError as error:
        raise Failure(str(error)) from None
