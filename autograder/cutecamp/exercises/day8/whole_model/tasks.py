"""Running a Llama on the answer's `use_kernels`, and PyTorch's own beside it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from cutecamp.errors import Failure, NotMeasured
from cutecamp.worker import job
from cutecamp_tools.compilers import triton_internals
from cutecamp_tools.transformer import training
from cutecamp_tools.transformer.launchers import Kernels

EPS = 0.01
"""Large enough to matter, so that the model's own must be used."""


def start() -> None:
    if not training.installed():
        raise NotMeasured(training.REMEDY)
    # Only the main thread can give up its turn on the GPU while it compiles.
    torch.autograd.set_multithreading_enabled(False)
    with job.compiling(), job.off_gpu():  # Importing takes seconds, and is not the answer's time.
        training.train(training.llama(), 1)


def one_step(seed: int, with_kernels: bool) -> dict[str, Any]:
    model, kernels, tokens = _model(seed), Kernels(), training.batch(seed)
    labels = tokens.clone()
    labels[0, :40] = -100  # As for a prompt that is not to be learned.
    launches: list[None] = []

    @contextmanager
    def counting(*_: Any) -> Iterator[None]:
        launches.append(None)
        yield

    if with_kernels:
        _install(model, kernels)
    with triton_internals.around_launches(counting), _compiling_apart():
        loss, gradients = training.gradients(model, tokens, labels)
    return {
        "loss": loss,
        "gradients": {k: None if x is None else x.cpu().numpy() for k, x in gradients.items()},
        "calls": {**kernels.calls, "swiglu_backward": len(launches)},
    }


def train(seed: int, steps: int, with_kernels: bool) -> list[float]:
    model = _model(seed)
    if with_kernels:
        _install(model, Kernels())
    model.load_state_dict(_model(seed + 1).state_dict())  # Whatever has kept a copy is now wrong.
    with _compiling_apart():
        return training.train(model, steps)


def _compiling_apart() -> Any:
    return triton_internals.around_compiling(job.compiling)


def _model(seed: int) -> Any:
    """A norm's weights start at 1, which would hide their being left out."""
    model = training.llama(seed, rms_norm_eps=EPS)
    for weight in model.parameters():
        if weight.ndim == 1:
            weight.detach().uniform_(0.5, 1.5)
    return model


def _install(model: Any, kernels: Kernels) -> None:
    def state() -> tuple[dict[str, int], dict[Any, Any]]:
        weights = {name: id(weight) for name, weight in model.named_parameters()}
        return weights, {kind: kind.forward for kind in classes}

    classes = {type(module) for module in model.modules()}
    weights, methods = state()
    job.answer.use_kernels(model, kernels)
    if state()[0] != weights:
        raise Failure(
            "`use_kernels` replaced or renamed a parameter, so an optimizer or a checkpoint made "
            "earlier would no longer fit. Change only what the modules do with them."
        )
    if changed := [kind.__name__ for kind, old in methods.items() if kind.forward is not old]:
        raise Failure(
            f"`use_kernels` changed the class `{changed[0]}`, and so every model in the process. "
            "Set `forward` on each of this model's modules instead."
        )
