"""The FP8 model, the tolerance that rests on it, and the grouped GEMM as a library call."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from cutecamp.exercises.day7.fp8_and_grouped import promotion
from cutecamp_kernels.grouped_rules import check_operands
from cutecamp_tools import fp8_model

pytestmark = pytest.mark.slow

FORMATS = {"e4m3": torch.float8_e4m3fn, "e5m2": torch.float8_e5m2}


@pytest.mark.parametrize("name", FORMATS)
def test_every_byte_decodes_as_in_pytorch(name):
    theirs = torch.arange(256, dtype=torch.uint8).view(FORMATS[name]).float().numpy()
    np.testing.assert_array_equal(fp8_model.values(name), theirs)


@pytest.mark.parametrize("name", FORMATS)
def test_every_half_rounds_as_in_pytorch(name):
    halves = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(torch.half).float()
    halves, largest = halves[halves.isfinite()], torch.finfo(FORMATS[name]).max
    theirs = halves.clamp(-largest, largest).to(FORMATS[name]).view(torch.uint8)
    np.testing.assert_array_equal(fp8_model.encode(halves.numpy(), name), theirs.numpy())


def test_a_sum_of_ones_stalls_unless_promoted():
    ones = np.ones((1, 20000))
    assert fp8_model.gemm(ones, ones).item() == 2**14
    assert fp8_model.gemm(ones, ones, promote_every=128).item() == 20000


def test_the_model_refuses_what_it_does_not_know():
    with pytest.raises(ValueError, match="multiple of 32"):
        fp8_model.gemm(np.ones((1, 64)), np.ones((1, 64)), promote_every=48)
    with pytest.raises(ValueError, match="e3m4"):
        fp8_model.values("e3m4")


@pytest.mark.parametrize(("interval", "passes"), [(128, True), (256, True), (None, False)])
def test_the_tolerance_tells_promoted_from_not(interval, passes):
    a, b = fp8_model.nearest(np.random.default_rng(0).random((2, 4, 16384)))
    expected = promotion.reference(a, b, np.ones(1), np.ones(1))["mD"]
    error = np.abs(fp8_model.gemm(a, b, interval) - expected.values)
    assert error.max() < expected.slack / 2 if passes else error.min() > 10 * expected.slack


def half(*shape):
    return torch.zeros(shape, dtype=torch.half)


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        ({"b": half(2, 8, 24)}, r"\(E, N, K\)"),
        ({"b": half(8, 16)}, r"\(E, N, K\)"),
        ({"d": half(4, 8)}, r"\(T, N\)"),
        ({"sizes": torch.zeros(3, dtype=torch.int32)}, r"\(E,\)"),
        ({"a": half(5, 0), "b": half(2, 8, 0)}, "at least 1"),
        ({"c": half(5, 8).bfloat16()}, "all FP16 or all BF16"),
        ({"sizes": torch.tensor([2, 3])}, "int32"),
        ({"c": half(5, 8).to("meta")}, "one device"),
        ({"d": half(8, 5).T}, "contiguous"),
        ({"a": half(5, 20)[:, :16]}, "row of a"),
        ({"b": half(2, 8, 24)[..., 4:20]}, "row of b"),
        ({"c": torch._neg_view(half(5, 8))}, "c is a negated"),
        ({"d": half(8).expand(5, 8)}, "rows must not overlap"),
        ({"a": (room := half(6, 16))[:5], "d": room[1:, :8]}, "must not overlap a"),
        ({"c": room[:5, :8], "d": room[1:, :8]}, "must not overlap c"),
    ],
)
def test_bad_operands_are_refused(change, rule):
    good = {"a": half(5, 16), "b": half(2, 8, 16), "c": half(5, 8), "d": half(5, 8)}
    good["sizes"] = torch.tensor([2, 3], dtype=torch.int32)
    check_operands(**good)
    with pytest.raises(ValueError, match=rule):
        check_operands(**good | change)


IN_PLACE = """
import torch
from answers.day7.triton_grouped import grouped_gemm

device = "cuda" if torch.cuda.is_available() else "cpu"
a, b = (torch.ones(s, dtype=torch.half, device=device) for s in ((6, 8), (2, 8, 8)))
b[1] = 2
for rows, sizes in ((6, [2, 4]), (6, [2, 900]), (6, [-3, 6]), (6, [1, 2]), (0, [0, 0])):
    padded = torch.ones(8, 8, dtype=torch.half, device=device)
    d, sizes = padded[1 : 1 + rows], torch.tensor(sizes, dtype=torch.int32, device=device)
    grouped_gemm(a[:rows], b, d, d, sizes, 1, 2)
    print(padded[:, 0].int().tolist())
"""


def test_it_works_in_place_and_wrong_sizes_store_nothing_outside():
    """In a process of its own, since the interpreter is chosen before Triton is imported."""
    environment = os.environ | {"TRITON_INTERPRET": str(int(not torch.cuda.is_available()))}
    printed = subprocess.check_output([sys.executable, "-c", IN_PLACE], env=environment, text=True)
    assert printed.splitlines() == [
        "[1, 10, 10, 18, 18, 18, 18, 1]",
        "[1, 10, 10, 18, 18, 18, 18, 1]",
        "[1, 18, 18, 18, 18, 18, 18, 1]",
        "[1, 10, 18, 18, 1, 1, 1, 1]",
        "[1, 1, 1, 1, 1, 1, 1, 1]",
    ]
