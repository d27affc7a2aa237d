from functools import partial
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor


@triton.jit
def swiglu_backward_kernel(
    dout_ptr: tl.tensor, gates_ptr: tl.tensor, ups_ptr: tl.tensor,
    dgates_ptr: tl.tensor, dups_ptr: tl.tensor, count: tl.tensor, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """The gradients of out = silu(gates) × ups. All five are contiguous."""
    # About 8 lines.
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = at < count
    dout = tl.load(dout_ptr + at, mask=inside, other=0.0).to(tl.float32)
    gates = tl.load(gates_ptr + at, mask=inside, other=0.0).to(tl.float32)
    ups = tl.load(ups_ptr + at, mask=inside, other=0.0).to(tl.float32)
    s = tl.sigmoid(gates)
    silu = gates * s
    tl.store(dgates_ptr + at, dout * ups * (s + silu * (1 - s)), mask=inside)
    tl.store(dups_ptr + at, dout * silu, mask=inside)


def swiglu_backward(dout: Tensor, gates: Tensor, ups: Tensor, dgates: Tensor, dups: Tensor) -> None:
    grid = (triton.cdiv(dout.numel(), 4096),)
    swiglu_backward_kernel[grid](dout, gates, ups, dgates, dups, dout.numel(), 4096, num_warps=8)


class Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kernels: Any, *qkv: Tensor) -> Tensor:
        q, k, v = (tensor.contiguous() for tensor in qkv)
        out, log_sums = torch.empty_like(q), q.new_empty(q.shape[:3], dtype=torch.float32)
        kernels.attention(q, k, v, out, log_sums, True)
        ctx.kernels = kernels
        ctx.save_for_backward(q, k, v, out, log_sums)
        return out

    @staticmethod
    def backward(ctx: Any, dout: Tensor) -> Any:
        q, k, v, out, log_sums = ctx.saved_tensors
        dq, dk, dv = map(torch.empty_like, (q, k, v))
        ctx.kernels.attention_backward(q, k, v, out, dout.contiguous(), log_sums, dq, dk, dv, True)
        return None, dq, dk, dv


def attend(module: Any, q: Tensor, k: Tensor, v: Tensor, mask: Any, **options: Any) -> Any:
    if mask is not None or options.get("dropout") or q.shape[2] != k.shape[2]:
        raise ValueError("this attention is for training, with no padding, dropout or cache")
    return Attention.apply(module.kernels, q, k, v).transpose(1, 2), None


def use_attention(model: Any, kernels: Any) -> None:
    from transformers import AttentionInterface, AttentionMaskInterface
    from transformers.masking_utils import sdpa_mask

    AttentionInterface.register("lab", attend)
    AttentionMaskInterface.register("lab", sdpa_mask)  # Or padding would be dropped in silence.
    model.set_attn_implementation("lab")
    for layer in model.model.layers:
        layer.self_attn.kernels = kernels


# Three more functions for autograd, and `use_kernels(model, kernels)`. About 65 lines.
def as_rows(x: Tensor) -> Tensor:
    return x.reshape(-1, x.shape[-1]).contiguous()


class RmsNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kernels: Any, x: Tensor, weight: Tensor, eps: float) -> Tensor:
        y = torch.empty_like(x)
        kernels.rms_norm(x, weight, y, eps)
        ctx.kernels, ctx.eps = kernels, eps
        ctx.save_for_backward(x, weight)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        x, weight = ctx.saved_tensors
        dx, dweight = torch.empty_like(x), torch.empty_like(weight)
        ctx.kernels.rms_norm_backward(dy.contiguous(), x, weight, dx, dweight, ctx.eps)
        return None, dx, dweight, None


class Swiglu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kernels: Any, x: Tensor, gate: Tensor, up: Tensor) -> Tensor:
        out, gates, ups = (x.new_empty(len(x), len(gate)) for _ in range(3))
        kernels.swiglu(x, gate, up, out, gates, ups)
        ctx.save_for_backward(x, gate, up, gates, ups)
        return out

    @staticmethod
    def backward(ctx: Any, dout: Tensor) -> Any:
        x, gate, up, gates, ups = ctx.saved_tensors
        dgates, dups = torch.empty_like(gates), torch.empty_like(ups)
        swiglu_backward(dout.contiguous(), gates, ups, dgates, dups)
        return None, (dgates @ gate).addmm_(dups, up), dgates.T @ x, dups.T @ x


class CrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kernels: Any, logits: Tensor, target: Tensor) -> Tensor:
        losses, lse = (logits.new_empty(len(logits), dtype=torch.float32) for _ in range(2))
        kernels.cross_entropy(logits, target, losses, lse)
        ctx.kernels = kernels
        ctx.save_for_backward(logits, target, lse)
        return losses

    @staticmethod
    def backward(ctx: Any, dlosses: Tensor) -> Any:
        logits, target, lse = ctx.saved_tensors
        dlogits = torch.empty_like(logits)
        ctx.kernels.cross_entropy_backward(dlosses.contiguous(), logits, target, lse, dlogits)
        return None, dlogits, None


def norm(kernels: Any, module: Any, x: Tensor) -> Tensor:
    return RmsNorm.apply(kernels, as_rows(x), module.weight, module.variance_epsilon).view(x.shape)


def feed_forward(kernels: Any, module: Any, x: Tensor) -> Any:
    out = Swiglu.apply(kernels, as_rows(x), module.gate_proj.weight, module.up_proj.weight)
    return module.down_proj(out.view(*x.shape[:-1], -1))


def loss(kernels: Any, logits: Tensor, labels: Tensor, **others: Any) -> Tensor:
    target = torch.nn.functional.pad(labels[:, 1:], (0, 1), value=-100).reshape(-1)
    return CrossEntropy.apply(kernels, as_rows(logits), target).sum() / (target >= 0).sum()


def use_kernels(model: Any, kernels: Any) -> None:
    from transformers.models.llama.modeling_llama import LlamaMLP, LlamaRMSNorm

    for module in model.modules():
        if isinstance(module, LlamaRMSNorm):
            module.forward = partial(norm, kernels, module)
        elif isinstance(module, LlamaMLP):
            module.forward = partial(feed_forward, kernels, module)
    model.loss_function = partial(loss, kernels)
    use_attention(model, kernels)
