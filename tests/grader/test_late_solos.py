"""What the empty-cell kernels and bug hunts of days 4 to 6 rely on, beyond their variants."""

import importlib
from pathlib import Path

import cutlass.cute as cute
import numpy as np
import pytest
import torch
import variants
from cutlass import pipeline
from cutlass.cute.runtime import from_dlpack
from rehearsing import rehearsed
from variants import Variant

from cutecamp.checks.compare import Mismatch, judge
from cutecamp.checks.operands import Call
from cutecamp.core import catalog
from cutecamp.exercises.day4.stores import solo as score
from cutecamp.exercises.day5.mbarrier_pipelines import hunt, solo
from cutecamp.exercises.day6.whole_kernel import solo as gemm
from cutecamp.rehearsal.machine.threads import now
from cutecamp.rehearsal.terms import LEDGER, PRIME, hashes
from cutecamp.rehearsal.values.numbers import Data
from cutecamp.worker.references import address

pytestmark = pytest.mark.slow

SMALL = {
    "solo-mlp-score": score.score_case("", (77, 136, 72)),
    "solo-lora": solo.lora_case("", (77, 136, 72, 16)),
    "hunt-three-changes": hunt.scaled_case("", (77, 136, 72)),
    "solo-gemm": gemm.case_on(2, "", (77, 136, 72)),
}


def judge_baseline(name, dtype):
    check, call = catalog.exercise(name).checks[2], Call(SMALL[name], np.random.default_rng(0))
    module, _, function = address(check.baseline).partition(":")
    out = call.tensors[-1]
    inputs = [torch.tensor(x).to(dtype) if np.ndim(x) else x for x in call.inputs()]
    result = torch.zeros(out.operand.shape, dtype=dtype)
    inputs.insert(len(call.tensors) - 1, result)
    getattr(importlib.import_module(module), function)(*inputs)
    storage = out.storage.copy()
    out.inside(storage)[...] = result.numpy().astype(out.operand.dtype).view(storage.dtype)
    judge(call, check.reference, [{out.operand.name: storage}])


@pytest.mark.parametrize("name", SMALL)
def test_the_baseline_in_fp32_computes_what_the_answer_must(name):
    judge_baseline(name, torch.float32)


def test_a_hidden_layer_in_16_bits_is_refused():
    with pytest.raises(Mismatch, match="Keep both in FP32"):
        judge_baseline("solo-mlp-score", torch.float16)


def test_a_ring_that_starts_again_is_found(tmp_path):
    """It is no variant, since on a GPU it might hang."""
    text = Variant("solo-lora", "", {"u, v, x.k_blocks())": "u, v, Int32(0))"}).text
    assert "overwrites `sA`" in rehearsed("solo-lora", text, tmp_path)["message"]


def slip_in_the_learners(name, edits, folder):
    path = Path(variants.__file__).with_name("whole_answers") / f"{name.replace('-', '_')}.py"
    text = path.read_text("utf-8")
    for old, new in edits.items():
        assert old in text
        text = text.replace(old, new)
    found = rehearsed(name, text, folder)
    assert found["outcome"] == "slip", found
    return found["message"]


def test_a_state_that_a_function_does_not_return_stays_behind(tmp_path):
    edits = {"write = load(x, w": "load(x, w"}
    assert "return the state" in slip_in_the_learners("solo-lora", edits, tmp_path)


def test_a_loop_loses_what_a_function_does_to_a_state(tmp_path):
    edits = {"read.advance()": "on(read)", "def sources": "def on(x): x.advance()\ndef sources"}
    assert "same stage and phase" in slip_in_the_learners("solo-lora", edits, tmp_path)


def test_the_dsl_treats_states_as_the_rehearsal_does():
    def on(state):
        state.advance()

    @cute.jit
    def run_on(state, steps):
        for _ in range(steps):
            state.advance()

    @cute.jit
    def indices(mOut, steps: cute.Int32):
        state = pipeline.make_pipeline_state(pipeline.PipelineUserType.Consumer, 8)
        run_on(state, steps)
        mOut[0] = state.index
        for _ in range(steps):
            on(state)
            mOut[1] = state.index

    out = torch.full((2,), -1, dtype=torch.int32)
    indices(from_dlpack(out), 3)
    assert out.tolist() == [0, 1]


@pytest.mark.parametrize(
    "edits",
    [
        {"mX.element_type": "cutlass.Float16"},
        {
            "(dtype, layout_d.outer": "(cutlass.Float16, layout_d.outer",
            "num_matrices=4), dtype": "num_matrices=4), cutlass.Float16",
            "shape, dtype)": "shape, cutlass.Float16)",
            ".to(dtype)": ".to(cutlass.Float16)",
        },
    ],
    ids=["operands", "output"],
)
def test_bf16_in_a_buffer_of_fp16_is_found(edits, tmp_path):
    assert "TMA converts nothing" in slip_in_the_learners("solo-lora", edits, tmp_path)


def test_a_relu_written_with_where_is_not_blamed(tmp_path):
    edits = {"in (1, 2):": "in (4, 8, 16):"}
    assert "It takes `mX[" in slip_in_the_learners("solo-mlp-score", edits, tmp_path)


def test_a_stage_too_many_is_found(tmp_path):
    text = Variant("solo-gemm", "", {"CONSUMERS = 4, 2": "CONSUMERS = 5, 2"}).text
    found = rehearsed("solo-gemm", text, tmp_path)
    assert "asks for 278,608 bytes" in found["message"]
    assert "160 KB for `sB`" in found["message"]


@pytest.mark.parametrize(
    ("profile", "axes"),
    [(((1, None), None), (2,)), ((None, 1), (0,)), ((1, None), (1, 2)), (0, (0, 1, 2))],
)
def test_the_rehearsal_reduces_the_modes_that_a_profile_names(profile, axes, monkeypatch):
    monkeypatch.setattr(now, "steps_left", 100, raising=False)
    cells = LEDGER.input("x", (1, 24))
    got = Data(cells, cute.Float32, ((2, 3), 4)).reduce(cute.ReductionOp.ADD, 0.0, profile)
    wanted = hashes(cells).reshape(4, 3, 2).sum(axes).ravel() % PRIME
    assert hashes(got.cells).ravel().tolist() == wanted.tolist()
    LEDGER.clear()
