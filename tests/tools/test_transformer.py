"""The models, stand-ins, studies and pictures of lessons 8.1 and 8.4."""

from collections import Counter
from functools import partial
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from cutecamp.core import catalog
from cutecamp.errors import NotMeasured
from cutecamp.exercises.day8.whole_model import tasks
from cutecamp.gpu import measuring
from cutecamp.gpu.machine import this_machine
from cutecamp_tools.figures.day8 import model_figures, reduction_figures
from cutecamp_tools.figures.style import png
from cutecamp_tools.models import reductions
from cutecamp_tools.transformer import parts, timing, training
from cutecamp_tools.transformer.launchers import Kernels

pytestmark = pytest.mark.slow
STUDIES = ("norm-steps", "norm-lengths", "row-passes", "swiglu-steps")
STUDIES += ("layer-parts", "layer-step", "layer-bfloat16")


@pytest.mark.parametrize(
    ("lanes", "warps", "blocks"), [(4, 1, 1), (4, 2, 2), (32, 4, 1), (2, 1, 4)]
)
def test_the_tree_leaves_the_total_in_every_thread(lanes, warps, blocks):
    held = np.random.default_rng(0).integers(100, size=(lanes * warps * blocks, 3))
    levels = reductions.tree(held, lanes, warps)
    assert (levels[-1].values == held.sum()).all()
    assert not (levels[-2].values == held.sum()).any()


def test_the_parts_launch_what_a_layer_of_transformers_does():
    """But for attention, which meta tensors take apart, and the sums where q, k and v part."""
    from transformers.models.llama import modeling_llama as llama

    def launched(function, *shapes):
        return Counter(kernel for some in parts.trace(function, *shapes) for kernel in some)

    def stock(module, *names):
        return lambda x, *weights: torch.func.functional_call(
            module, dict(zip(names, weights, strict=True)), x
        )

    def rotary(q, k, cos, sin):
        return llama.apply_rotary_pos_emb(q, k, cos.detach()[None], sin.detach()[None])

    layer = training.llama(device="meta").model.layers[0]
    layer.mlp.down_proj = torch.nn.Identity()
    theirs = {
        "RMSNorm": stock(layer.input_layernorm, "weight"),
        "SwiGLU": stock(layer.mlp, "gate_proj.weight", "up_proj.weight"),
        "rotary": rotary,
    }
    ours = parts.of_a_layer(parts.Sizes(2, 64, 128, 320, 2, 1))
    for name, function in theirs.items():
        part = ours[name]
        assert launched(function, *part.shapes) == launched(part.function, *part.shapes), name


def test_the_bounds_are_as_the_lessons_say():
    sizes = parts.Sizes()
    weights = sizes.hidden * (3 * sizes.intermediate + 2.5 * sizes.hidden)
    products = [k for some in parts.eager(sizes).values() for k in some if k.name == "mm"]
    assert sum(kernel.flops for kernel in products) == 6 * sizes.tokens * weights
    passes = parts.trace(parts.rms_norm, (16384, 4096), (4096,))
    assert [round(sum(k.bytes for k in some) / 2**27) for some in passes] == [18, 46]
    before, after = parts.bounds(sizes).values()
    assert before["RMSNorm"] > 2 * before["attention"] == 2 * after["attention"]
    assert max(after, key=lambda name: before[name] - after[name]) == "RMSNorm"
    assert 0.78 < sum((before | after).values()) / sum(before.values()) < 0.83


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({0: torch.ones(1, 4, 8).half()}, r"`x` must be \(M, N\), and is \(1, 4, 8\)"),
        ({0: torch.ones(8, 4).half().T}, "`x` must be contiguous"),
        ({1: torch.ones(4).half()}, r"`weight` must be \(8\), and is \(4,\)"),
        ({2: torch.ones(4, 8)}, "`y` must be torch.float16 or torch.bfloat16"),
        ({3: torch.ones(())}, "`eps` must not be a tensor"),
        ({4: 0}, "takes 4 arguments, not 5"),
    ],
)
def test_a_call_that_breaks_a_contract_is_refused(change, complaint):
    x = torch.ones(4, 8).half()
    arguments = dict(enumerate([x, x[0], x.clone(), 1e-5]))
    Kernels().rms_norm(*arguments.values())
    with pytest.raises(ValueError, match=complaint):
        Kernels().rms_norm(*(arguments | change).values())


def test_the_stand_in_for_attention_gives_the_log_sum_exp_that_lab_8_3_takes():
    device = "cuda" if torch.cuda.is_available() else "cpu"
    q, k = (torch.randn(2, heads, 48, 64, device=device).half() for heads in (4, 2))
    log_sums = torch.empty(2, 4, 48, device=device)
    Kernels().attention(q, k, k, torch.empty_like(q), log_sums, True)
    scores = q.float() @ k.float().repeat_interleave(2, 1).mT / 8
    hidden = torch.ones(48, 48, dtype=torch.bool, device=device).triu(1)
    right = scores.masked_fill(hidden, -torch.inf).logsumexp(-1)
    torch.testing.assert_close(log_sums, right, atol=1e-2, rtol=0)


def test_a_layer_is_not_timed_unless_it_agrees():
    def wrong_eps(model):
        model.model.layers[0].post_attention_layernorm.variance_epsilon = 1.0

    step = partial(timing.step, sizes=training.TINY, tokens=(2, 32))
    timing.require_agreement({"eager": step(), "again": step()})
    with pytest.raises(ValueError, match="from 'wrong' differs from that of 'eager'"):
        timing.race({"eager": step(), "wrong": step(wrong_eps)})


def test_a_layers_step_is_timed_only_after_it_has_been_running(monkeypatch):
    """Here a step is twice as quick for a while after the other, as a cool GPU's would be."""
    now, history = [0.0], []

    def step(name):
        now[0] += 2e-3 if history[-3:] == [name] * 3 else 1e-3
        history.append(name)
        return ()

    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: now[0]))
    times = timing.race({name: partial(step, name) for name in "abc"})
    assert times == pytest.approx(dict.fromkeys("abc", 2))


def test_no_step_keeps_the_same_neighbours(monkeypatch):
    history = []
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    timing.race({name: lambda name=name: history.append(name) or () for name in "abcd"}, 96)
    follows = Counter((a, b) for a, b in pairwise(history) if a != b)
    assert len(follows) == 12 and min(follows.values()) > max(follows.values()) / 3


def test_without_transformers_the_remedy_is_given(monkeypatch, capsys):
    monkeypatch.setattr(training, "find_spec", lambda _: None)
    with pytest.raises(NotMeasured, match="pip install"):
        tasks.start()
    assert not training.available()
    assert "pip install" in capsys.readouterr().out


def test_the_studies_pictures_draw_made_up_data():
    shares = {"one pass": {"1024": 0.9, "4096": 1.0}, "two passes": {"16384": 0.7, "4096": 0.9}}
    [axes] = reduction_figures.lengths(shares).axes  # The record sorts its keys as text.
    assert len(axes.get_xticks()) == 3
    assert axes.lines[1].get_xydata().tolist() == [[4096, 0.9], [16384, 0.7]]
    bars = model_figures.times({"a kernel": 2.0, "eager": 3.0}, "ms", "eager")
    assert bars.axes[0].texts[-1].get_text() == "2  (1.50×)"
    before = dict.fromkeys(parts.of_a_layer(parts.Sizes()), 2.0)
    stacked = model_figures.shares(
        {"before": before, "after": {"SwiGLU": 1.0, "rotary": 0.5}}, "ms"
    )
    totals = [text.get_text() for text in stacked.axes[0].texts if text.get_weight() == "bold"]
    assert totals == ["12.0", "11.0", "9.5"]
    assert png(stacked).startswith(b"\x89PNG")


@pytest.mark.gpu
@pytest.mark.parametrize("name", STUDIES)
def test_a_study_runs_and_its_contenders_agree(name):
    data = measuring.run(catalog.study(name), this_machine().gpu)
    figures = [x for v in data.values() for x in (v.values() if isinstance(v, dict) else [v])]
    assert len(figures) >= 4 and min(figures) > 0
