"""The rehearsal finds slips with their causes, and fails no right answer."""

import operator
import re
from dataclasses import replace

import cutlass.cute as cute
import numpy as np
import pytest
import torch
import variants
from causes import CAUSES, cause
from rehearsing import CONTRACTS, rehearsed
from variants import Variant

from cutecamp.core import catalog, wording
from cutecamp.core.answer import reference_answer
from cutecamp.core.attempt import Attempt
from cutecamp.core.grading import grade
from cutecamp.errors import Failure
from cutecamp.gpu.machine import Machine
from cutecamp.notebook import card
from cutecamp.notebook.cells import assemble
from cutecamp.rehearsal.terms import LEDGER, Terms, hashes
from cutecamp.rehearsal.values.numbers import Int
from cutecamp_kernels.launch import CompiledEntry, TensorType

pytestmark = pytest.mark.slow

LAPTOP = Machine(None, None, (13, 0))
VARIANTS = [variant for variant in variants.everything() if variant.exercise in CONTRACTS]
STATEMENT = "out[i] = alpha * x[i] + y[i]"
NO_ALPHA = Variant("cute-axpy", "no alpha", {"alpha * x[i]": "x[i]"})
RELEASE = """        if k > 0:
            ring.consumer_release(release)
            release.advance()
"""
RELEASE_AT_ONCE = "        ring.consumer_release(release)\n        release.advance()\n"


def named(variant):
    return f"{variant.exercise}: {variant.name}"


def found(variant, folder):
    return rehearsed(variant.exercise, variant.text, folder)


def line_of(variant, code):
    [number] = [i for i, line in enumerate(variant.text.split("\n"), 1) if code in line]
    return number


def build(variant, **settings):
    exercise = catalog.exercise(variant.exercise)
    check = replace(exercise.checks[1], only_hangs=settings.pop("only_hangs", False))
    answer, rng = assemble([], variant.text), np.random.default_rng(0)
    return check.run(Attempt(exercise, answer, LAPTOP, rng, **settings))


def test_every_cute_kernel_that_needs_a_gpu_is_judged_without_one():
    for exercise in catalog.exercises().values():
        correct = exercise.checks[0]
        if exercise.language == "cute" and correct.needs != "cpu":
            assert exercise.checks[1].contract or exercise.checks[1].on_host, exercise.id


@pytest.mark.parametrize("exercise_id", CONTRACTS)
def test_the_reference_is_followed_to_its_end(exercise_id, tmp_path):
    result = found(Variant(exercise_id, "the reference"), tmp_path)
    assert result["outcome"] == "right", result


@pytest.mark.parametrize("variant", [v for v in VARIANTS if not v.hint], ids=named)
def test_another_right_answer_is_followed_to_its_end(variant, tmp_path):
    result = found(variant, tmp_path)
    assert result["outcome"] == "right", result


@pytest.mark.parametrize("variant", list(filter(cause, VARIANTS)), ids=named)
def test_a_slip_gets_its_cause(variant, tmp_path):
    result = found(variant, tmp_path)
    assert result["outcome"] == "slip", result
    assert re.search(cause(variant), result["message"]), result["message"]
    assert not re.search("between them|that wait", result["message"])


def test_every_listed_cause_has_its_variant():
    assert len(list(filter(cause, VARIANTS))) == sum(map(len, CAUSES.values()))


@pytest.mark.parametrize(
    "statement",
    [
        "out[i] = y[i] + x[i] * alpha",
        "out[i] = (2 * alpha * x[i] + y[i] + y[i]) / 2",
        "out[i] = cute.math.max(y[i], 0.0) + cute.math.min(y[i], 0.0) + alpha * x[i]",
        "out[i] = (lambda *terms: sum(terms))(y[i], alpha * x[i])",
        "def ax(j, a=alpha):\n            return a * x[j]\n        out[i] = ax(i) + y[i]",
        "out[i] = y[i]\n        out[i] += alpha * x[i]",
        "if i % 2 == 0 and i > 5:\n            out[i] = alpha * x[i] + y[i]\n"
        "        else:\n            out[i] = y[i] - -alpha * x[i]",
    ],
)
def test_any_arrangement_of_a_right_formula_is_right(statement, tmp_path):
    result = found(Variant("cute-axpy", "", {STATEMENT: statement}), tmp_path)
    assert result["outcome"] == "right", result


@pytest.mark.parametrize(
    ("statement", "what"),
    [
        ("if x[i] > y[i]:\n            pass", "a branch on the data"),
        ("cute.arch.inline_ptx('nanosleep.u32 1;')", "`inline_ptx`"),
    ],
)
def test_what_has_no_model_is_not_checked(statement, what, tmp_path):
    variant = Variant("cute-axpy", "", {STATEMENT: f"{statement}\n        {STATEMENT}"})
    result = found(variant, tmp_path)
    assert result["outcome"] == "not checked"
    assert f"{what}, at line {line_of(variant, statement.split(chr(10))[0])}." in result["message"]


def test_a_slip_quotes_the_learners_line_and_maps_the_output(tmp_path):
    variant = Variant("cute-axpy", "", {"i < cute.size(out)": "i < 1000"})
    result = found(variant, tmp_path)
    assert f"line {line_of(variant, '1000')} of your answer: if i < 1000:" in result["message"]
    assert result["states"].tolist() == [0] * 1000 + [2] * 100


@pytest.mark.parametrize("last", ["    ring.consumer_release(release)\n    ###", "    ###"])
def test_releasing_the_stage_just_issued_is_a_race_with_or_without_a_last_release(last, tmp_path):
    edits = {RELEASE: RELEASE_AT_ONCE, "    ring.consumer_release(release)\n    ###": last}
    variant = Variant("gemm-multicast", "", edits)
    message = found(variant, tmp_path)["message"]
    assert f"wait_group(1)` at line {line_of(variant, 'wait_group(1)')} skips" in message
    assert "the buffer before the one just issued" in message


@pytest.mark.parametrize("instead", ["pass", "work = scheduler.first_work(block)"])
def test_a_loop_that_never_moves_on_is_named(instead, tmp_path):
    old = "work = scheduler.next_work(work, block)\n            mainloop"
    variant = Variant("gemm-assemble", "", {old: f"{instead}\n            mainloop"})
    assert re.search("never ends|wait for ever", found(variant, tmp_path)["message"])


def test_warps_may_give_up_their_registers_in_branches_of_their_own(tmp_path):
    give_up = "cute.arch.setmaxregister_decrease(40)"
    edits = {
        f"    if warp < 4:\n        {give_up}\n        if warp == 0:\n    ": (
            f"    if warp > 0 and warp < 4:\n        {give_up}\n"
            f"    elif warp == 0:\n        {give_up}\n"
        )
    }
    assert found(Variant("gemm-warp-specialized", "", edits), tmp_path)["outcome"] == "right"


@pytest.mark.parametrize(
    ("exercise_id", "edits", "said"),
    [
        ("solo-causal-conv", {"order=(1, 0)": "order=(0, 1)"}, "TMA can't transpose"),
        ("solo-scores", {", swizzle=layout_out.inner": ""}, "`sS` has no swizzle"),
        (
            "solo-scores",
            {"layout_out.outer, 1024, swizzle=layout_out.inner": "layout_out, 1024"},
            "`sS` has `Swizzle<3,5,3>`",
        ),
    ],
)
def test_an_atom_must_agree_with_its_matrix_and_its_buffer(exercise_id, edits, said, tmp_path):
    result = found(Variant(exercise_id, said, edits), tmp_path)
    assert result["outcome"] == "slip" and said in result["message"], result


def test_a_parity_of_minus_one_is_named(tmp_path):
    variant = Variant("gemm-own-pipeline", "", {"(lap + 1) % 2": "(lap - 1) % 2"})
    assert "waits for parity -1" in found(variant, tmp_path)["message"]


def test_run_time_integers_behave_as_the_dsls():
    operations = (operator.floordiv, operator.mod, operator.mul, operator.xor)

    def on_host(out, a, b, _):
        for i, operation in enumerate(operations):
            out[i] = operation(a, b)
        out[4] = cute.Int32(cute.Uint32(a) % 7)

    entry = CompiledEntry(on_host, [TensorType(torch.int32, 1, 0, 4), int, int])
    for a, b in np.random.default_rng(0).integers(-(2**20), 2**20, (40, 2)).tolist():
        entry(out := torch.zeros(5, dtype=torch.int32), a, b)
        modelled = [operation(Int(a), Int(b)).lanes for operation in operations]
        assert out.tolist() == [*modelled, (Int(a).to(cute.Uint32) % 7).lanes]


def test_equal_polynomials_have_one_hash_and_others_do_not():
    a, b = (Terms(LEDGER.input(name, (3, 8))) for name in "ab")
    whole = a.times_transposed(b)
    left, right = (a[:, half].times_transposed(b[:, half]) for half in (np.s_[:4], np.s_[4:]))
    assert (hashes((right + left).cells) == hashes(whole.cells)).all()
    assert (hashes((left + left).cells) != hashes(whole.cells)).all()


def test_a_slip_fails_the_build_check_unless_a_gpu_has_the_last_word():
    with pytest.raises(Failure, match="It lacks `alpha`") as failure:
        build(NO_ALPHA)
    assert failure.value.picture().axes
    assert "costs nothing" in build(NO_ALPHA, ran_right=True)
    assert "no spills" in build(NO_ALPHA, only_hangs=True)


def test_a_hang_stops_a_launch():
    with pytest.raises(Failure, match="wait for ever"):
        build(Variant("tma-copy", "", {"(barrier, 1)": "(barrier, 2)"}), only_hangs=True)


def test_a_tree_that_needs_a_gpu_is_run_in_host_mode():
    with pytest.raises(Failure, match=r"(?s)in host mode.*`mAmax`.*line \d+ of your answer"):
        build(Variant("fp8-amax", "", {"evt.Reduce.MAX, abs": "evt.Reduce.MAX"}))


def test_the_card_of_a_kernel_that_has_not_run_begins_with_what_is_unknown():
    exercise = catalog.exercise("cute-axpy")
    result = grade(exercise, reference_answer(exercise), machine=LAPTOP)
    for text in (wording.plain(result), card.html(result)):
        order = ["may still be wrong", "Still unknown", "cutecamp connect HOST", "Rehearsed"]
        assert sorted(order, key=text.index) == order
