"""The library's operators in training: the kernels on rows, whole steps and their host time."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import add
from typing import Any

import torch
from torch.nn import functional

from cutecamp.errors import Failure
from cutecamp.worker.tasks.timer import median_seconds
from cutecamp_kernels import cross_entropy, evt, linear, rms_norm, swiglu

Make = Callable[[], Sequence[torch.Tensor]]

_EPS = 1e-6
_COPY = "a plain copy's bytes a second"


def races() -> Iterator[dict[str, Any]]:
    for shape in ((16384, 4096), (8192, 16384)):
        yield from _rms_norm(*shape)
    yield from _cross_entropy(8192, 128256)
    yield _swiglu(8192, 14336, 4096)
    yield from _packed_swiglu(8192, 14336, 4096)
    yield _step("SiLU training step, 8192×14336×4096", 8192, 14336, 4096, "silu")
    yield _step("training step, 8192×50257×768", 8192, 50257, 768, None)


def host_calls() -> dict[str, Callable[[], Any]]:
    x, weight, bias, out = random((256, 256), (256, 256), (256,), (256, 256))
    learning = weight.clone().requires_grad_()
    biased = evt.Tree(evt.Compute(add), evt.AccFetch(), evt.RowBroadcast("bias"))
    tree = evt.Tree(evt.Compute(evt.gelu_tanh), biased)
    return {
        "linear with a gradient": partial(linear, x, learning),
        "PyTorch's with a gradient": partial(functional.linear, x, learning),
        "evt.gemm, bias + GELU": partial(evt.gemm, tree, x, weight, out, bias=bias),
        "rms_norm": partial(rms_norm, x, bias, _EPS),
    }


def _rms_norm(m: int, n: int) -> Iterator[dict[str, Any]]:
    make = partial(random, (m, n), (n,), (m, n))
    x, weight, dy = make()
    exact = partial(functional.rms_norm, normalized_shape=(n,), eps=_EPS)
    _require_near(
        "rms_norm",
        results(partial(rms_norm, eps=_EPS), x, weight, dy),
        results(lambda x, w: exact(x, weight=w), x.float(), weight.float(), dy.float()),
    )
    passes = {
        "rms_norm": (2, lambda x, w, dy: rms_norm(x, w, _EPS)),
        "rms_norm backward": (
            3,
            lambda x, w, dy: torch.ops.cutecamp.rms_norm_backward(dy, x, w, _EPS),
        ),
    }
    return _beside_a_copy(passes, make, f"{m}×{n}")


def _cross_entropy(m: int, n: int) -> Iterator[dict[str, Any]]:
    make = partial(random, (m, n))
    (logits,), target = make(), torch.randint(n, (m,), device="cuda")
    some, one = logits[:256], torch.ones((), device="cuda")
    _require_near(
        "cross_entropy",
        results(partial(cross_entropy, target=target[:256]), some, one),
        results(partial(functional.cross_entropy, target=target[:256]), some.float(), one),
    )
    losses, statistics = torch.ops.cutecamp.cross_entropy(logits, target, -100)
    backward = torch.ops.cutecamp.cross_entropy_backward
    passes = {
        "cross_entropy": (1, lambda x: cross_entropy(x, target)),
        "cross_entropy backward": (2, lambda x: backward(losses, x, target, statistics, -100)),
    }
    return _beside_a_copy(passes, make, f"{m}×{n}")


def _beside_a_copy(
    passes: dict[str, tuple[int, Any]], make: Make, shape: str
) -> Iterator[dict[str, Any]]:
    """Each pass comes with the number of whole matrices that it must move. A copy moves two."""
    field = {name: function for name, (_, function) in passes.items()}
    seconds = median_seconds(field | {"copy": lambda x, *_: torch.mul(x, 1)}, make)
    for name, (matrices, _) in passes.items():
        ratio = matrices / 2 * seconds["copy"] / seconds[name]
        yield {"work": f"{name}, {shape}", "baseline": _COPY, "ratio": ratio}


def _swiglu(m: int, n: int, k: int) -> dict[str, Any]:
    def eager(x: torch.Tensor, gate: torch.Tensor, up: torch.Tensor) -> list[torch.Tensor]:
        return [functional.silu(functional.linear(x, gate)) * functional.linear(x, up)]

    make = partial(random, (m, k), (n, k), (n, k))
    return beside(f"swiglu, {m}×{n}×{k}", lambda *t: [swiglu(*t)], eager, make)


def _packed_swiglu(m: int, n: int, k: int) -> Iterator[dict[str, Any]]:
    """Some models keep gate and up in one weight, and cut the product in two."""

    def ours(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        return swiglu(x, *weight.chunk(2))

    def eager(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        gates, ups = functional.linear(x, weight).chunk(2, -1)
        return functional.silu(gates) * ups

    work, make = (
        f"swiglu of one packed weight, {m}×{2 * n}×{k}",
        partial(random, (m, k), (2 * n, k)),
    )
    operands = make()
    _require_near(work, [ours(*operands)], [eager(*operands)])
    baselines: dict[str, Any] = {"eager": eager, "cuBLAS's product alone": functional.linear}
    seconds = median_seconds({"ours": ours, **baselines}, make)
    for name in baselines:
        yield {"work": work, "baseline": name, "ratio": seconds[name] / seconds["ours"]}


def _step(work: str, m: int, n: int, k: int, activation: str | None) -> dict[str, Any]:
    def eager(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        z = functional.linear(x, weight)
        return functional.silu(z) if activation else z

    ours, theirs = (partial(results, f) for f in (partial(linear, activation=activation), eager))
    return beside(work, ours, theirs, partial(random, (m, k), (n, k), (m, n)))


def beside(
    work: str, ours: Any, theirs: Any, make: Make, baseline: str = "eager"
) -> dict[str, Any]:
    operands = make()
    _require_near(work, ours(*operands), theirs(*operands))
    seconds = median_seconds({"ours": ours, "theirs": theirs}, make)
    return {"work": work, "baseline": baseline, "ratio": seconds["theirs"] / seconds["ours"]}


def results(function: Any, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """The result and its inputs' gradients. The last tensor is the result's gradient."""
    leaves = [x.detach().requires_grad_() for x in tensors[:-1]]
    out = function(*leaves)
    return out.detach(), *torch.autograd.grad(out, leaves, tensors[-1])


def _require_near(work: str, got: Sequence[torch.Tensor], wanted: Sequence[torch.Tensor]) -> None:
    for ours, theirs in zip(got, wanted, strict=True):
        if not (error := (ours.float() - theirs).norm() / theirs.float().norm()) < 2**-7:
            raise Failure(f"{work}: a result differs from PyTorch's by {error:.1e} of its norm.")


def random(*shapes: tuple[int, ...]) -> list[torch.Tensor]:
    return [torch.randn(shape, dtype=torch.bfloat16, device="cuda") for shape in shapes]
