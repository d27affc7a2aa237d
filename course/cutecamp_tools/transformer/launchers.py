"""The launchers that lab 8.4's model calls: a learner's own, or stand-ins written in PyTorch.

Either way each call is held to its lab's contract first. A Triton kernel can't do that itself:
given a tensor that is not contiguous, it reads the wrong memory in silence.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

_HALVES = (torch.float16, torch.bfloat16)
_TYPES = dict.fromkeys(("losses", "dlosses", "lse", "log_sums"), (torch.float32,))
_TYPES |= {"target": (torch.int64,)}


def _gradients(function: Callable[..., Tensor], dy: Tensor, *inputs: Tensor) -> tuple[Tensor, ...]:
    with torch.enable_grad():
        leaves = [x.detach().requires_grad_() for x in inputs]
        return torch.autograd.grad(function(*leaves), leaves, dy)


def _fill(rooms: tuple[Tensor, ...], results: tuple[Tensor, ...]) -> None:
    for room, result in zip(rooms, results, strict=True):
        room.copy_(result)


def _norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    return functional.rms_norm(x, list(weight.shape), weight, eps)


def _rms_norm(x: Tensor, weight: Tensor, y: Tensor, eps: float) -> None:
    y.copy_(_norm(x, weight, eps))


def _rms_norm_backward(
    dy: Tensor, x: Tensor, weight: Tensor, dx: Tensor, dweight: Tensor, eps: float
) -> None:
    _fill((dx, dweight), _gradients(partial(_norm, eps=eps), dy, x, weight))


def _swiglu(x: Tensor, gate: Tensor, up: Tensor, out: Tensor, gates: Tensor, ups: Tensor) -> None:
    torch.mm(x, gate.T, out=gates)
    torch.mm(x, up.T, out=ups)
    torch.mul(functional.silu(gates), ups, out=out)


def _cross_entropy(logits: Tensor, target: Tensor, losses: Tensor, lse: Tensor) -> None:
    each = functional.cross_entropy(logits.float(), target.clamp(min=0), reduction="none")
    _fill((losses, lse), (each * (target >= 0), logits.float().logsumexp(1)))


def _cross_entropy_backward(
    dlosses: Tensor, logits: Tensor, target: Tensor, lse: Tensor, dlogits: Tensor
) -> None:
    hit = functional.one_hot(target.clamp(min=0), logits.shape[1])
    dlogits.copy_(((logits - lse[:, None]).exp() - hit) * (dlosses * (target >= 0))[:, None])


def _attention(
    q: Tensor, k: Tensor, v: Tensor, out: Tensor, log_sums: Tensor, causal: bool
) -> None:
    """Only these inner operators of `scaled_dot_product_attention` return the log-sum-exp."""
    name = "_scaled_dot_product_flash_attention" + ("" if q.is_cuda else "_for_cpu")
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], dim=1) for x in (k, v))
    _fill((out, log_sums), getattr(torch.ops.aten, name)(q, k, v, is_causal=causal)[:2])


def _attention_backward(
    q: Tensor, k: Tensor, v: Tensor, out: Tensor, d_out: Tensor, log_sums: Tensor,
    dq: Tensor, dk: Tensor, dv: Tensor, causal: bool,
) -> None:  # fmt: skip
    attend = partial(functional.scaled_dot_product_attention, is_causal=causal, enable_gqa=True)
    _fill((dq, dk, dv), _gradients(attend, d_out, q, k, v))


class Launcher(NamedTuple):
    exercise: str | None
    """Whose answer defines it."""
    stand_in: Callable[..., None]
    arguments: str
    """Each one's name, and for a tensor a letter for each dimension."""


LAUNCHERS = {
    "rms_norm": Launcher("triton-rms-norm", _rms_norm, "x:MN weight:N y:MN eps"),
    "rms_norm_backward": Launcher(
        "triton-rms-norm-backward", _rms_norm_backward, "dy:MN x:MN weight:N dx:MN dweight:N eps"
    ),
    "swiglu": Launcher("triton-swiglu", _swiglu, "x:MK gate:NK up:NK out:MN gates:MN ups:MN"),
    "cross_entropy": Launcher(
        "triton-cross-entropy", _cross_entropy, "logits:MV target:M losses:M lse:M"
    ),
    "cross_entropy_backward": Launcher(
        "triton-cross-entropy",
        _cross_entropy_backward,
        "dlosses:M logits:MV target:M lse:M dlogits:MV",
    ),
    "attention": Launcher(None, _attention, "q:BHLD k:BGLD v:BGLD out:BHLD log_sums:BHL causal"),
    "attention_backward": Launcher(
        "triton-attention-backward",
        _attention_backward,
        "q:BHLD k:BGLD v:BGLD out:BHLD d_out:BHLD log_sums:BHL dq:BHLD dk:BGLD dv:BGLD causal",
    ),
}


class Kernels:
    """Has each of `LAUNCHERS` as a method. `answers` are modules, by their exercises' ids."""

    def __init__(self, answers: Mapping[str, Any] | None = None) -> None:
        answers = answers or {}
        self.calls: Counter[str] = Counter()
        self.own = [name for name, launcher in LAUNCHERS.items() if launcher.exercise in answers]
        for name, (exercise, stand_in, _) in LAUNCHERS.items():
            chosen = (
                getattr(answers[exercise], name) if exercise and exercise in answers else stand_in
            )
            setattr(self, name, partial(self._launch, name, chosen))

    def __str__(self) -> str:
        others = [name for name in LAUNCHERS if name not in self.own]
        return f"Yours: {', '.join(self.own) or 'none'}\nPyTorch's: {', '.join(others)}"

    def _launch(self, name: str, launcher: Callable[..., None], *arguments: Any) -> None:
        _require_contract(name, arguments)
        self.calls[name] += 1
        launcher(*(x.detach() if isinstance(x, Tensor) else x for x in arguments))


def _require_contract(launcher: str, arguments: tuple[Any, ...]) -> None:
    wanted = [word.partition(":")[::2] for word in LAUNCHERS[launcher].arguments.split()]
    call = f"`kernels.{launcher}({', '.join(name for name, _ in wanted)})`"
    if len(arguments) != len(wanted):
        raise ValueError(f"{call} takes {len(wanted)} arguments, not {len(arguments)}.")
    sizes: dict[str, int] = {}
    for (name, letters), value in zip(wanted, arguments, strict=True):
        if isinstance(value, Tensor) != bool(letters):
            raise ValueError(f"In {call}, `{name}` must {'' if letters else 'not '}be a tensor.")
        if not letters:
            continue
        fresh = dict(zip(letters, value.shape, strict=False)) if value.ndim == len(letters) else {}
        sizes = fresh | sizes
        shape, types = tuple(sizes.get(x, x) for x in letters), _TYPES.get(name, _HALVES)
        if value.shape != shape:
            rule = f"be ({', '.join(map(str, shape))}), and is {tuple(value.shape)}"
        elif value.dtype not in types:
            rule = f"be {' or '.join(map(str, types))}, and is {value.dtype}"
        elif not value.is_contiguous():
            rule = f"be contiguous, and has strides {value.stride()}"
        else:
            continue
        raise ValueError(f"In {call}, `{name}` must {rule}.")
