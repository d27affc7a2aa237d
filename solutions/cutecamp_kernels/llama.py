"""The library's kernels in a Llama or Qwen2 model from `transformers`, an optional extra."""

from functools import partial
from typing import Any

import torch
from torch import nn
from transformers import AttentionInterface, AttentionMaskInterface, Cache
from transformers.masking_utils import sdpa_mask

from cutecamp_kernels import attention, cross_entropy, linear, rms_norm, swiglu
from cutecamp_kernels.layer.feed_forward import feed_forward
from cutecamp_kernels.layer.projections import projections
from cutecamp_kernels.layer.residual import branch, join
from cutecamp_kernels.layer.rotary import rotary

_NAME = "cutecamp"
_MODELS = ("llama", "qwen2")
_HOOKS_ON_EVERY_MODULE = (
    nn.modules.module._global_forward_hooks,
    nn.modules.module._global_forward_pre_hooks,
    nn.modules.module._global_backward_hooks,
    nn.modules.module._global_backward_pre_hooks,
)


def use_kernels(model: Any) -> Any:
    """From now on the model's products, norms, attention and loss are this library's.

    It is changed in place, and returned. Its parameters, and so its checkpoints, stay as they are.
    Rotary embeddings are the library's too, except in a call with a cache, so train with
    `use_cache=False`. Look-ups stay PyTorch's.

    Raises:
        ValueError: it is another kind of model. A later call raises it for attention dropout, or
            for a mask that is more than causal order and padding at one end, such as a sliding
            window or packed sequences.
    """
    kind = getattr(getattr(model, "config", None), "model_type", type(model).__name__)
    if kind not in _MODELS:
        raise ValueError(f"use_kernels takes a Llama or Qwen2 model from transformers, not {kind}")
    AttentionInterface.register(_NAME, _attend)
    AttentionMaskInterface.register(_NAME, _describe_mask)
    model.set_attn_implementation(_NAME)
    for module in model.modules():
        if "forward" in vars(module):
            continue  # Ours already, or another library's, such as one that moves weights about.
        if type(module) is nn.Linear:
            module.forward = partial(_project, module)  # type: ignore[method-assign]
        elif type(module).__name__ in ("LlamaRMSNorm", "Qwen2RMSNorm"):
            module.forward = partial(_normalize, module)
        elif type(module).__name__ in ("LlamaDecoderLayer", "Qwen2DecoderLayer"):
            module.forward = partial(_decode, module)
        elif type(module).__name__ in ("LlamaAttention", "Qwen2Attention"):
            module.forward = partial(_self_attend, module)
        elif (
            type(module).__name__ in ("LlamaMLP", "Qwen2MLP") and model.config.hidden_act == "silu"
        ):
            module.forward = partial(_feed_forward, module)
    if type(model).__name__.endswith("ForCausalLM"):
        model.loss_function = _next_token_loss
    return model


def _project(module: nn.Linear, x: torch.Tensor) -> torch.Tensor:
    return linear(x, module.weight, module.bias)


def _normalize(module: Any, x: torch.Tensor) -> torch.Tensor:
    return rms_norm(x, module.weight, module.variance_epsilon)


def _decode(module: Any, hidden_states: torch.Tensor, *arguments: Any, **options: Any) -> Any:
    """The stock layer, with each residual sum inside a kernel, if nothing is watching its parts."""
    attend, mlp, plain = module.self_attn, module.mlp, {"attention_mask": None, **options}
    first, second = module.input_layernorm, module.post_attention_layernorm
    parts = (first, _normalize), (attend, _self_attend), (second, _normalize), (mlp, _feed_forward)
    if (
        arguments
        or torch.is_autocast_enabled("cuda")  # The residuals may then have another type.
        or not all(_only_runs(*part) for part in parts)
        or not all(map(_is_only_a_weight, weights := _weights(module)))
        or not _is_plain_call(attend, hidden_states=hidden_states, **plain)
    ):
        return type(module).forward(module, hidden_states, *arguments, **options)
    out, gate, up, down = (projection.weight for projection in weights)
    x, normalized = branch(hidden_states, first.weight, first.variance_epsilon)
    x = join(_heads(attend, normalized, **plain), out, x)
    x, normalized = branch(x, second.weight, second.variance_epsilon)
    return feed_forward(normalized, gate, up, down, x)


def _weights(layer: Any) -> tuple[Any, ...]:
    return layer.self_attn.o_proj, layer.mlp.gate_proj, layer.mlp.up_proj, layer.mlp.down_proj


def _self_attend(module: Any, *arguments: Any, **options: Any) -> Any:
    """The stock method with `rotary` in it, for the call that a layer makes in training."""
    if arguments or not _is_plain_call(module, **options):
        return type(module).forward(module, *arguments, **options)
    return module.o_proj(_heads(module, **options)), None


def _heads(
    module: Any, hidden_states: torch.Tensor, position_embeddings: Any, **options: Any
) -> torch.Tensor:
    """Attention's results, side by side, before their projection."""
    layers, (cos, sin) = (module.q_proj, module.k_proj, module.v_proj), position_embeddings
    if all(_only_runs(layer, _project) for layer in layers):
        projected = projections(hidden_states, *((layer.weight, layer.bias) for layer in layers))
    else:
        projected = tuple(layer(hidden_states) for layer in layers)
    q, k, v = (t.unflatten(-1, (-1, module.head_dim)) for t in projected)
    q, k, v = (t.transpose(1, 2) for t in (rotary(q, cos, sin), rotary(k, cos, sin), v))
    dropout = module.attention_dropout if module.training else 0.0
    out, _ = _attend(module, q, k, v, dropout=dropout, scaling=module.scaling, **options)
    return out.flatten(2)


def _is_plain_call(module: Any, **options: Any) -> bool:
    """How a cache is passed and updated differs between versions, so that is left to the model."""
    return (
        module.config._attn_implementation == _NAME
        and all(x in options for x in ("hidden_states", "position_embeddings", "attention_mask"))
        and not any(isinstance(value, Cache) for value in options.values())
        and not any(table.requires_grad for table in options["position_embeddings"])
    )


def _feed_forward(module: Any, x: torch.Tensor) -> Any:
    gate, up, down = module.gate_proj, module.up_proj, module.down_proj
    if not (_is_only_a_weight(gate) and _is_only_a_weight(up)):
        return type(module).forward(module, x)
    if _is_only_a_weight(down):
        return feed_forward(x, gate.weight, up.weight, down.weight)
    return down(swiglu(x, gate.weight, up.weight))


def _is_only_a_weight(module: Any) -> bool:
    return _only_runs(module, _project) and module.bias is None


def _only_runs(module: Any, ours: Any) -> bool:
    """An adapter or a hook would be left out, if its parameters were used in its place."""
    return getattr(module.forward, "func", None) is ours and not (
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or any(_HOOKS_ON_EVERY_MODULE)
    )


def _next_token_loss(
    logits: torch.Tensor,
    labels: torch.Tensor,
    vocab_size: int,
    num_items_in_batch: torch.Tensor | int | None = None,
    ignore_index: int = -100,
    shift_labels: torch.Tensor | None = None,
    **_: Any,
) -> torch.Tensor:
    """With `num_items_in_batch`, as `Trainer` gives when it accumulates, the sum over that many."""
    if shift_labels is None:
        shift_labels = nn.functional.pad(labels, (0, 1), value=ignore_index)[..., 1:]
    target = shift_labels.reshape(-1).to(logits.device)
    mean = cross_entropy(logits.reshape(-1, vocab_size), target, ignore_index).float()
    if num_items_in_batch is None:
        return mean
    counted = (target != ignore_index).sum()
    return torch.where(counted > 0, mean, 0.0) * counted / num_items_in_batch


@torch.compiler.disable
def _describe_mask(**arguments: Any) -> torch.Tensor | None:
    """The stock mask in the terms that `_attend` takes. It runs once for all layers.

    None is plain causal order. One length for each batch entry is padding on the right. A row of
    flags for each marks the real keys, with the new tokens the last of them.
    """
    if (stock := sdpa_mask(**arguments)) is None:
        return None
    seen: torch.Tensor = stock[:, 0]  # (batch, queries, keys)
    _, queries, keys = seen.shape
    real, query = seen[:, -1:], torch.arange(queries, device=seen.device)[:, None]
    lengths, rank = real.sum(-1, keepdim=True), real.cumsum(-1) - 1
    if torch.equal(seen, real & (rank <= query + lengths - queries)):
        return None if queries in (1, keys) and real.all() else real[:, 0]
    key = torch.arange(keys, device=seen.device)
    if queries == keys and torch.equal(seen, (key < lengths) & (key <= query)):
        return lengths[:, 0, 0]
    raise ValueError(
        "cutecamp's attention takes causal order with padding on the left, or on the right if "
        "there is no cache. This mask hides more, as a sliding window or packed sequences do"
    )


def _attend(
    module: nn.Module,
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    attention_mask: torch.Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    if dropout:
        raise ValueError("cutecamp's attention has no dropout: set attention_dropout to 0")
    if options.get("is_causal") is False:
        raise ValueError("cutecamp's attention is causal in a model: leave is_causal on")
    if attention_mask is None or attention_mask.ndim == 1:
        out = attention(q, k, v, q.shape[2] > 1, scale=scaling, key_lengths=attention_mask)
    elif attention_mask.ndim == 2:
        real_first = attention_mask.argsort(dim=1, descending=True, stable=True)
        k, v = (x.take_along_dim(real_first[:, None, :, None], dim=2) for x in (k, v))
        out = attention(q, k, v, "lower_right", scale=scaling, key_lengths=attention_mask.sum(1))
    else:
        raise ValueError("cutecamp's attention takes a mask of (batch, keys), not one of your own")
    return out.transpose(1, 2), None
