"""Lesson 8.4: a training step of one layer of Llama 3 8B, at 2 × 4,096 tokens."""

from functools import partial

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
    """Milliseconds for both passes, launched from Python."""
    if not training.installed():
        raise NotMeasured(training.REMEDY)
    from cutecamp_kernels.llama import use_kernels

    steps = {
        "eager PyTorch": timing.step(),
        "torch.compile": timing.step(compiled=True, backend=inductor),
        "the labs' Triton kernels": timing.step(
            partial(train_llama.use_kernels, kernels=Kernels(REFERENCES))
        ),
        "the library": timing.step(use_kernels),
        "the library, compiled": timing.step(use_kernels, compiled=True, backend=inductor),
    }
    try:
        return timing.race(steps)
    except ValueError as error:
        raise Failure(str(error)) from None
