"""A model from `transformers` gives the same results on the library's kernels as on its own.

Without a GPU each kernel is replaced by its formula, which tests everything that lies between.
"""

import copy
from unittest.mock import Mock

import pytest
import torch
from attention_formula import exact
from torch.nn import functional

pytestmark = pytest.mark.slow
pytest.importorskip("transformers")
VOCABULARY, LENGTH = 1001, 150


@pytest.fixture(params=["formulas", pytest.param("kernels", marks=pytest.mark.gpu)])
def where(request, monkeypatch):
    from cutecamp_kernels import llama

    if request.param == "kernels":
        return {"device": "cuda", "dtype": torch.bfloat16}

    def attention(q, k, v, causal, scale, key_lengths):
        lengths = torch.full((len(q),), k.shape[2]) if key_lengths is None else key_lengths
        return exact(q.double(), k.double(), v.double(), causal, scale, lengths).float()

    def rotary(x, cos, sin):
        first, second = x.chunk(2, -1)
        return x * cos[:, :, None] + torch.cat((-second, first), -1) * sin[:, :, None]

    def swiglu(x, gate, up):
        return functional.silu(x @ gate.T) * (x @ up.T)

    formulas = {
        "attention": attention,
        "linear": functional.linear,
        "rotary": rotary,
        "rms_norm": lambda x, weight, eps: functional.rms_norm(x, weight.shape, weight, eps),
        "swiglu": swiglu,
        "feed_forward": lambda x, gate, up, down, add=0: swiglu(x, gate, up) @ down.T + add,
        "branch": lambda x, weight, eps: (x, functional.rms_norm(x, weight.shape, weight, eps)),
        "join": lambda x, weight, residual: x @ weight.T + residual,
        "projections": lambda x, *layers: [functional.linear(x, *layer) for layer in layers],
        "cross_entropy": lambda x, y, ignore: functional.cross_entropy(x, y, ignore_index=ignore),
    }
    for name, formula in formulas.items():
        monkeypatch.setattr(llama, name, formula)
    return {"device": "cpu", "dtype": torch.float32}


def models(kind, where, **changes):
    """Ours, the stock model in the same type, and the stock model in FP32 on the same weights."""
    from transformers import AutoConfig, AutoModelForCausalLM

    from cutecamp_kernels.llama import use_kernels

    torch.manual_seed(0)
    sizes = {"hidden_size": 256, "intermediate_size": 704, "num_hidden_layers": 2}
    sizes |= {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.06}
    config = AutoConfig.for_model(kind, vocab_size=VOCABULARY, **sizes, **changes)
    stock = AutoModelForCausalLM.from_config(config, dtype=torch.float32).to(**where)
    return use_kernels(copy.deepcopy(stock)), stock, copy.deepcopy(stock).float()


def batch(padding, device):
    tokens = torch.randint(3, VOCABULARY, (3, LENGTH), device=device)
    lengths = torch.tensor([LENGTH, 131, 7] if padding else [LENGTH] * 3, device=device)
    mask = torch.arange(LENGTH, device=device) < lengths[:, None]
    return {
        "input_ids": tokens,
        "attention_mask": (mask.flip(1) if padding == "left" else mask).long(),
    }


def assert_as_close(ours, stock, right, what):
    """No further from FP32 than the stock model is in the same type, within half as much again."""
    error, allowed = ((x.float() - right).norm() / right.norm() for x in (ours, stock))
    assert error <= 1.5 * allowed + 1e-4, what


@pytest.mark.parametrize(
    ("kind", "padding", "cache"),
    [
        ("llama", None, False),
        ("llama", None, True),
        ("llama", "left", False),
        ("qwen2", "right", False),
    ],
)
def test_logits_and_gradients_agree(where, kind, padding, cache):
    three, inputs = models(kind, where, use_cache=cache), batch(padding, where["device"])
    real = inputs["attention_mask"].bool()
    labels = inputs["input_ids"].masked_fill(~(real & real.roll(1, 1)), -100)
    outputs = [model(**inputs, labels=labels, num_items_in_batch=500) for model in three]
    assert_as_close(*(output.logits[real] for output in outputs), "logits")
    torch.testing.assert_close(outputs[0].loss, outputs[2].loss, rtol=2e-3, atol=0)
    for output in outputs:
        output.loss.backward()
    for name, _ in three[0].named_parameters():
        assert_as_close(*(model.get_parameter(name).grad for model in three), name)


@pytest.mark.parametrize(("padding", "cache"), [(None, None), ("left", None), ("left", "static")])
def test_generating_on_a_cache_agrees(where, padding, cache):
    (ours, *others), inputs = models("llama", where), batch(padding, where["device"])
    options = {"do_sample": False, "output_logits": True, "return_dict_in_generate": True}
    options |= {"cache_implementation": cache, "disable_compile": True, "pad_token_id": 0}
    made = ours.generate(**inputs, **options, min_new_tokens=6, max_new_tokens=6)
    mask = functional.pad(inputs["attention_mask"], (0, 5), value=1)
    positions = (mask.cumsum(1) - 1).clamp(min=0)
    whole = (m(made.sequences[:, :-1], mask, positions).logits[:, -6:] for m in others)
    assert_as_close(torch.stack(made.logits, 1), *whole, "logits")


def test_the_rotary_kernel_is_used_unless_there_is_a_cache_or_another_attention(where, monkeypatch):
    from cutecamp_kernels import llama

    monkeypatch.setattr(llama, "rotary", rotary := Mock(wraps=llama.rotary))
    model, inputs = models("llama", where)[0], batch(None, where["device"])
    model(**inputs, use_cache=False)
    assert rotary.call_count == 4  # For q and k, in two layers.
    model(**inputs, use_cache=True)
    model.set_attn_implementation("sdpa")
    model(**inputs, use_cache=False)
    assert rotary.call_count == 4


@pytest.mark.parametrize(
    "name",
    [
        "mlp",
        "mlp.up_proj",
        "mlp.down_proj",
        "self_attn.v_proj",
        "self_attn.o_proj",
        "input_layernorm",
    ],
)
@pytest.mark.parametrize(
    "hook",
    [
        lambda module: module.register_forward_hook(lambda _, __, out: -out),
        lambda module: module.register_full_backward_pre_hook(lambda _, dy: (-dy[0],)),
    ],
    ids=["forward", "backward"],
)
def test_a_hook_on_a_fused_part_is_not_skipped(where, name, hook):
    three, inputs = models("llama", where, use_cache=False), batch(None, where["device"])
    for model in three:
        hook(model.model.layers[0].get_submodule(name))
        model(**inputs, labels=inputs["input_ids"]).loss.backward()
    assert_as_close(*(model.model.embed_tokens.weight.grad for model in three), "gradient")


def test_a_hook_on_every_module_is_not_skipped(where):
    three, inputs = models("llama", where, use_cache=False), batch(None, where["device"])

    def halve(module, _, out):
        return out / 2 if isinstance(module, torch.nn.Linear) else None

    with torch.nn.modules.module.register_module_forward_hook(halve):
        assert_as_close(*(model(**inputs).logits for model in three), "logits")


@pytest.mark.parametrize("kind", ["llama", "qwen2"])
def test_a_layer_fuses_its_residuals_and_still_reports_its_states(where, kind, monkeypatch):
    from cutecamp_kernels import llama

    monkeypatch.setattr(llama, "branch", branch := Mock(wraps=llama.branch))
    three, inputs = models(kind, where, use_cache=False), batch(None, where["device"])
    three[0](**inputs)
    assert branch.call_count == 4
    states = (torch.stack(m(**inputs, output_hidden_states=True).hidden_states) for m in three)
    assert_as_close(*states, "hidden states")


def test_checkpointing_leaves_the_gradients_as_they_are(where):
    three, inputs = models("llama", where, use_cache=False), batch(None, where["device"])
    three[0].gradient_checkpointing_enable()
    for model in three:
        model.train()(**inputs, labels=inputs["input_ids"]).loss.backward()
    assert_as_close(*(model.model.embed_tokens.weight.grad for model in three), "gradient")


def test_a_layer_compiles_as_one_graph():
    layer = models("qwen2", {"device": "meta", "dtype": torch.bfloat16})[0].model.layers[0]
    x, angles = (torch.empty(2, 9, n, dtype=torch.bfloat16, device="meta") for n in (256, 64))
    compiled = torch.compile(layer, fullgraph=True, dynamic=True, backend="aot_eager")
    compiled(x.requires_grad_(), position_embeddings=(angles, angles)).sum().backward()
    assert all(leaf.grad.shape == leaf.shape for leaf in (x, *layer.parameters()))


def test_what_the_kernels_cannot_do_is_refused(where):
    from cutecamp_kernels.llama import use_kernels

    with pytest.raises(ValueError, match="Llama or Qwen2 model from transformers, not Linear"):
        use_kernels(torch.nn.Linear(2, 2))
    tokens = batch(None, where["device"])["input_ids"]
    window = {"use_sliding_window": True, "sliding_window": 16, "max_window_layers": 0}
    with pytest.raises(ValueError, match="sliding window"):
        models("qwen2", where, **window)[0](tokens)
    model = models("llama", where, attention_dropout=0.1)[0]
    with pytest.raises(ValueError, match="no dropout"):
        model.train()(tokens)
    packed = torch.arange(LENGTH, device=tokens.device)[None] % 50
    with pytest.raises(ValueError, match="packed sequences"):
        model.eval()(tokens, position_ids=packed, use_cache=False)
