"""A Llama layer's parts as eager PyTorch runs them, and a bound on the time of each.

The parts are written operator for operator as `transformers` writes them. Run on meta tensors,
which have no memory, they show every kernel that both passes launch.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from cutecamp_tools.cards import CARDS

Shape = tuple[int, ...]
PROJECTIONS = "q, k, v, o and down"


@dataclass(frozen=True)
class Sizes:
    """Llama 3 8B's, unless you say otherwise."""

    batch: int = 2
    length: int = 4096
    hidden: int = 4096
    intermediate: int = 14336
    heads: int = 32
    key_heads: int = 8

    @property
    def tokens(self) -> int:
        return self.batch * self.length


class Kernel(NamedTuple):
    name: str
    flops: float
    """On the tensor cores."""
    bytes: float

    def seconds(self, card: str = "H100") -> float:
        """It can be no quicker than either, if its operands come from device memory."""
        limits = CARDS[card]
        return max(self.flops / limits["peak_flops"], self.bytes / limits["bandwidth"])


class Part(NamedTuple):
    function: Callable[..., Any]
    shapes: tuple[Shape, ...]
    times: int = 1
    """In one layer."""


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    wide = x.to(torch.float32)
    wide = wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-5)
    return weight * wide.to(x.dtype)


def swiglu(x: Tensor, gate: Tensor, up: Tensor) -> Tensor:
    return functional.silu(functional.linear(x, gate)) * functional.linear(x, up)


def rotary(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> list[Tensor]:
    half = q.shape[-1] // 2
    return [
        x * cos.detach() + torch.cat((-x[..., half:], x[..., :half]), -1) * sin.detach()
        for x in (q, k)
    ]


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)


def projections(
    x: Tensor,
    mixed: Tensor,
    hidden: Tensor,
    *weights: Tensor,
    linear: Callable[[Tensor, Tensor], Tensor] = functional.linear,
) -> list[Tensor]:
    return list(map(linear, (x, x, x, mixed, hidden), weights))


def _residual(x: Tensor, branch: Tensor) -> list[Tensor]:
    """x goes two ways, so its two gradients have to be added."""
    return [x + branch, x.view_as(x)]


def of_a_layer(sizes: Sizes) -> dict[str, Part]:
    hidden, wide, size = sizes.hidden, sizes.intermediate, sizes.hidden // sizes.heads
    x, square, narrow = (sizes.tokens, hidden), (hidden, hidden), (sizes.key_heads * size, hidden)
    q, k = ((sizes.batch, heads, sizes.length, size) for heads in (sizes.heads, sizes.key_heads))
    projected = (x, x, (sizes.tokens, wide), square, narrow, narrow, square, (hidden, wide))
    return {
        PROJECTIONS: Part(projections, projected),
        "SwiGLU": Part(swiglu, (x, (wide, hidden), (wide, hidden))),
        "attention": Part(attention, (q, k, k)),
        "RMSNorm": Part(rms_norm, (x, (hidden,)), times=2),
        "rotary": Part(rotary, (q, k, q[2:], q[2:])),
        "residual": Part(_residual, (x, x), times=2),
    }


class _Listener(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.heard: list[Kernel] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = func(*args, **(kwargs or {})), func.overloadpacket.__name__
        if not func.is_view and name != "_unsafe_view":
            tensors = {id(x): x for x in tree_leaves((args, result)) if isinstance(x, Tensor)}
            flops = 2 * args[0].shape[1] * result.numel() if name == "mm" else 0
            self.heard.append(Kernel(name, flops, sum(map(_stored_bytes, tensors.values()))))
        return result


def _stored_bytes(x: Tensor) -> int:
    return x.itemsize * math.prod(n for n, step in zip(x.shape, x.stride(), strict=True) if step)


def trace(function: Callable[..., Any], *shapes: Shape) -> tuple[list[Kernel], list[Kernel]]:
    """The kernels of the forward pass and of the backward pass, on FP16 inputs of these shapes."""
    leaves = [torch.empty(s, dtype=torch.float16, device="meta").requires_grad_() for s in shapes]
    with _Listener() as forward:
        outputs = tree_leaves(function(*leaves))
    pulls = [torch.empty_like(output) for output in outputs]
    with _Listener() as backward:
        torch.autograd.grad(outputs, leaves, pulls, allow_unused=True)
    return forward.heard, backward.heard


def eager(sizes: Sizes) -> dict[str, list[Kernel]]:
    """Each part's kernels in both passes. PyTorch's attention is fused already."""
    return {
        name: _flash(sizes) if name == "attention" else _both(part) * part.times
        for name, part in of_a_layer(sizes).items()
    }


def fused(sizes: Sizes) -> dict[str, list[Kernel]]:
    """The parts that day 8 replaces, with each kernel moving only its own operands and results."""
    x, wide = (2 * sizes.tokens * width for width in (sizes.hidden, sizes.intermediate))
    weight, flops = 2 * sizes.hidden * sizes.intermediate, wide * sizes.hidden
    return {
        "RMSNorm": [Kernel("rms_norm", 0, 2 * x), Kernel("rms_norm_backward", 0, 3 * x)] * 2,
        "SwiGLU": [
            Kernel("swiglu", 2 * flops, x + 2 * weight + 3 * wide),
            Kernel("swiglu_backward", 0, 5 * wide),
            *[Kernel("mm", flops, x + weight + wide)] * 4,
        ],
        "attention": _flash(sizes),
    }


def milliseconds(kernels: Iterable[Kernel], card: str = "H100") -> float:
    return 1e3 * sum(kernel.seconds(card) for kernel in kernels)


def bounds(sizes: Sizes, card: str = "H100") -> dict[str, dict[str, float]]:
    """Milliseconds by part, "before" and "after", as the study `layer-parts` measures them."""
    return {
        when: {name: milliseconds(kernels, card) for name, kernels in found.items()}
        for when, found in (("before", eager(sizes)), ("after", fused(sizes)))
    }


def _both(part: Part) -> list[Kernel]:
    forward, backward = trace(part.function, *part.shapes)
    return forward + backward


def _flash(sizes: Sizes) -> list[Kernel]:
    """Two products forward and five backward, each over the half that a causal mask leaves."""
    product = sizes.tokens * sizes.length * sizes.hidden
    operands = 4 * sizes.tokens * sizes.hidden * (1 + sizes.key_heads / sizes.heads)
    return [
        Kernel("attention", 2 * product, operands),
        Kernel("attention_backward", 5 * product, 2 * operands),
    ]
