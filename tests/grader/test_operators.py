"""Lab 7.3's references agree with PyTorch itself."""

from contextlib import ExitStack

import numpy as np
import pytest
import torch
from torch._C import DispatchKey, DispatchKeySet
from torch.nn import functional

from cutecamp.exercises.day7.into_pytorch import checks, examples, linear_gelu
from cutecamp_tools.compilers import dispatcher

pytestmark = pytest.mark.slow

EXCLUDABLE = {
    "Autocast": DispatchKey.AutocastCPU,
    "Autograd": DispatchKey.AutogradFunctionality,
    "ADInplaceOrView": DispatchKey.ADInplaceOrView,
}


def layer(x, weight, bias):
    return functional.gelu(functional.linear(x, weight, bias), approximate="tanh")


def test_the_model_routes_as_the_real_dispatcher_does():
    rng, seen = np.random.default_rng(0), set()
    for _ in range(400):
        kernels, drawn, included, excluded = examples.random_call(rng, ("CPU", "Meta"))
        tensors = [torch.ones(1, device="cpu" if "CPU" in keys else "meta") for keys in drawn]
        model = examples.route(kernels, list(map(dispatcher.keys, tensors)), included, excluded)
        with ExitStack() as stack:
            stack.enter_context(torch.autocast("cpu"))
            for name in excluded:
                keys = DispatchKeySet(EXCLUDABLE[name])
                stack.enter_context(torch._C._ExcludeDispatchKeyGuard(keys))
            real = dispatcher.observe(kernels, *tensors, mode=bool(included))
        assert model == real, (kernels, drawn, included, excluded)
        seen.update(real)
    assert len(seen) == 9  # Every layer, both backends, both composites and the error.


def test_an_unknown_kernel_or_operator_is_named():
    with pytest.raises(ValueError, match="`GPU` is none of"):
        dispatcher.observe({"GPU"}, torch.ones(1))
    with pytest.raises(LookupError, match="no entry that begins `- func: gelo"):
        dispatcher.declaration("gelo")


@pytest.mark.parametrize("kept", [None, 4])
def test_the_reference_gradients_are_autograds(kept):
    shapes = (8, 5), (12, 5), (12,), (8, 12)
    *leaves, dy = (torch.randn(s, dtype=torch.float64, requires_grad=True) for s in shapes)
    expected = linear_gelu.reference(*(t.detach().numpy() for t in (*leaves, dy)), kept=kept)
    y = layer(*leaves)
    results = (y.detach(), *torch.autograd.grad(y, leaves, dy))
    for name, result in zip(("y", "dx", "dweight", "dbias"), results, strict=True):
        rows = result[:: len(result) // kept] if kept else result
        np.testing.assert_allclose(expected[name].values, rows, atol=1e-12)


def test_rounding_to_fp16_uses_little_of_the_training_tolerance():
    for seed in range(20):
        arrays = linear_gelu.small_mlp(np.random.default_rng(seed))
        right = linear_gelu.descend(arrays, checks.STEPS, checks.RATE)
        x, target, *parameters = map(torch.tensor, arrays)
        *hidden, head = (parameter.requires_grad_() for parameter in parameters)
        optimizer, losses = torch.optim.SGD(parameters, checks.RATE), []
        for _ in range(checks.STEPS):
            y = x.half()
            for weight, bias in zip(hidden[::2], hidden[1::2], strict=True):
                y = layer(y, weight.half(), bias.half())
            optimizer.zero_grad()
            (loss := functional.mse_loss(y.float() @ head, target)).backward()
            optimizer.step()
            losses.append(loss.item())
        np.testing.assert_allclose(losses, right, rtol=checks.LOSS_TOLERANCE / 3)
        assert right[-1] < 0.7 * right[0]
