"""Labs 8.2 and 8.3: what their checks rest on, as far as that can be shown with no GPU."""

import re
from functools import partial
from unittest import mock

import numpy as np
import pytest
import torch
from rehearsing import rehearsed
from torch.nn.functional import scaled_dot_product_attention
from variants import lab_8_2, lab_8_3

from cutecamp.checks.kernel import KernelCheck
from cutecamp.checks.operands import Call
from cutecamp.core import catalog, content
from cutecamp.core.attempt import Attempt
from cutecamp.errors import Failure
from cutecamp.exercises.day8.backward import baselines
from cutecamp.exercises.day8.backward import cases as backward_cases
from cutecamp.exercises.day8.backward import definitions as backward
from cutecamp.exercises.day8.decoding import baselines as decoding_baselines
from cutecamp.exercises.day8.decoding import cases, definitions
from cutecamp.gpu.machine import Machine
from cutecamp.notebook.cells import assemble
from cutecamp_kernels.attention_gradients import calling as library_backward
from cutecamp_kernels.attention_gradients.schedule import BackwardConfig
from cutecamp_kernels.fused_attention import calling as library_forward
from cutecamp_kernels.launch import CompiledEntry
from cutecamp_tools.compiled import CompiledKernel

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def answers_on_the_path(monkeypatch):
    monkeypatch.syspath_prepend(content.ROOT / "solutions")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def kernels(entry, types, folder):
    """Each kernel's PTX, without its name."""
    options = f"--gpu-arch sm_90a --keep-ptx --dump-dir {folder}"
    _, *bodies = CompiledEntry(entry, types, options).compiled.__ptx__.split(".entry ")
    return [re.sub("//.*", "", body.replace(body.partition("(")[0], "")) for body in bodies]


def test_the_decoding_reference_compiles_to_the_librarys_kernel_but_for_the_merge(tmp_path):
    from answers.day8.decode_split_keys import decode
    from cutecamp.exercises.day8.decoding.studies import TYPES

    choices = torch.half, 128, 64, False, 128**-0.5, torch.int32, False, True
    ours = kernels(decode, TYPES, tmp_path)
    assert len(ours) == 2
    entry, types = library_forward.program(*choices, early=False)
    types[-1] = library_forward.LOG_SUMS  # The lab keeps the splits' log-sum-exps in FP32.
    assert ours[0] == kernels(entry, types, tmp_path)[0]


def test_the_backward_reference_shares_the_librarys_first_and_last_kernels(tmp_path):
    from answers.day8 import attention_backward_warp_specialized as answer
    from cutecamp.exercises.day8.backward import studies, tasks

    ours = kernels(partial(tasks.causal_backward, answer), studies.TYPES, tmp_path)
    assert len(ours) == 3
    theirs = kernels(*library_backward.program(torch.half, answer.CONFIG, True, None), tmp_path)
    assert ours[::2] == theirs[::2]


@pytest.mark.parametrize("size", [64, 128])
@pytest.mark.parametrize(("causal", "lengths"), [(False, None), ("lower_right", torch.int64)])
def test_the_librarys_backward_pass_leaves_its_products_in_flight(size, causal, lengths, tmp_path):
    """Short of registers, `ptxas` spills, or waits after every WGMMA."""
    program = library_backward.program(torch.bfloat16, BackwardConfig(size, 0.1), causal, lengths)
    options = f"--gpu-arch sm_90a --keep-ptx --keep-cubin --dump-dir {tmp_path}"
    built = CompiledEntry(*program, options).compiled
    code = CompiledKernel(built.__ptx__, built.__cubin__)
    assert code.stack_bytes == 0
    assert re.findall(r"DEPBAR.LE gsb0, 0x(\d)", code.sass) == list("10200")


def test_the_plain_caches_reference_is_pytorchs(rng):
    for case in definitions.hopper_cases(rng, True):
        inputs = Call(case, rng).inputs()
        expected = cases.plain_reference(*inputs)["mO"].values
        q, k, v, lengths = map(torch.from_numpy, inputs)
        for entry, length in enumerate(lengths.tolist()):
            operands = (
                x[entry].double() for x in (q[:, :, None], k[:, :, :length], v[:, :, :length])
            )
            right = scaled_dot_product_attention(*operands, enable_gqa=True)[:, 0] if length else 0
            np.testing.assert_allclose(expected[entry], right, atol=1e-9, err_msg=case.label)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("sampled", [False, True])
def test_the_gradients_reference_is_autograds(causal, sampled, rng, monkeypatch):
    if sampled:
        monkeypatch.setattr(backward_cases, "_SCORES_IN_FULL", 0)
    case = backward.IN_CUTE.case(rng, causal, "", (2, 6, 150, 128), "", group=3)
    inputs = Call(case, rng).inputs()
    expected = backward.IN_CUTE.reference(*inputs, causal=causal)
    *leaves, _, d_out = (torch.from_numpy(x).double().requires_grad_() for x in inputs[:5])
    out = scaled_dot_product_attention(*leaves, is_causal=causal, enable_gqa=True)
    for name, right in zip(
        ("mdQ", "mdK", "mdV"), torch.autograd.grad(out, leaves, d_out), strict=True
    ):
        compared = np.isfinite(expected[name].slack)
        assert compared.mean() == pytest.approx(3 / 150 if sampled else 1)
        assert expected[name].slack[compared].mean() < 1e-3
        # The reference takes the means from the output, which was rounded to FP16.
        assert np.abs(expected[name].values - right.numpy())[compared].max() < 3e-3


@pytest.mark.parametrize("baseline", [baselines.flash, baselines.cudnn])
def test_a_backward_baseline_fits_pytorchs_signatures(baseline):
    x = torch.empty(2, 4, 256, 128, dtype=torch.half, device="meta")
    with mock.patch.object(baselines, "_aten", wraps=torch.ops.aten) as aten:
        baseline(x, x, x, x, x, torch.empty(2, 4, 256, device="meta"), x, x, x, False)
    assert aten.method_calls[-1][0].endswith(f"{baseline.__name__}_attention_backward")


@pytest.mark.gpu
def test_the_baselines_do_the_same_work():
    from cutecamp.exercises.day8.backward import studies

    operands = studies._operands()
    leaves = [x.detach().requires_grad_() for x in operands[:3]]
    wanted = torch.autograd.grad(scaled_dot_product_attention(*leaves), leaves, operands[4])
    for baseline in (baselines.flash, baselines.cudnn):
        for got, right in zip(baseline(*operands), wanted, strict=True):
            torch.testing.assert_close(got, right, rtol=0, atol=2e-3)
    q, (k, v) = operands[0][:, :, 0].contiguous(), (x[:, :4] for x in operands[1:3])
    right = scaled_dot_product_attention(
        q[:, :, None].float(), k.float(), v.float(), enable_gqa=True
    )
    torch.testing.assert_close(decoding_baselines.cudnn(q, k, v).float(), right, rtol=0, atol=1e-3)


@pytest.mark.parametrize("variant", lab_8_3.RACES, ids=lambda variant: variant.name)
def test_the_rehearsal_finds_a_race(variant, tmp_path):
    found = rehearsed(variant.exercise, variant.text, tmp_path)
    assert found["outcome"] == "slip"
    assert re.search(variant.hint, found["message"]), found["message"]


def test_a_wrong_result_on_a_gpu_comes_with_the_rehearsals_cause(rng):
    [variant] = (v for v in lab_8_2.VARIANTS if v.name == "one block unmasked")
    exercise, answer = catalog.exercise(variant.exercise), assemble([], variant.text)
    attempt = Attempt(exercise, answer, Machine(None, None, (13, 0)), rng)
    with (
        mock.patch.object(KernelCheck, "run", side_effect=Failure("`mO` is wrong.")),
        pytest.raises(Failure, match=r"(?s)`mO` is wrong.*needs `consumer.mask_front`"),
    ):
        exercise.checks[0].run(attempt)
    assert not attempt.provisional
