"""Judging several runs of one kernel, and the threads that a reference gets."""

import numpy as np
import pytest

from cutecamp.checks import blas
from cutecamp.checks.compare import Expected, judge
from cutecamp.checks.operands import Call, Case, Operand
from cutecamp.errors import Failure

CALL = Call(Case("", (Operand("out", (8,), "float32", "out"),)), np.random.default_rng(0))


def judge_runs(*wrong_elements):
    [tensor], runs = CALL.tensors, []
    for wrong in wrong_elements:
        runs.append({"out": tensor.storage.copy()})
        tensor.inside(runs[-1]["out"])[...] = np.isin(range(8), wrong).astype("f4").view("i4")
    judge(CALL, lambda: {"out": Expected(np.zeros(8))}, runs)


@pytest.mark.parametrize(
    ("runs", "is_race"),
    [
        (([1],), False),
        (([1], [1]), False),
        (([], [1]), True),
        (([1], []), True),
        (([1], [2]), True),
    ],
)
def test_runs_that_go_wrong_differently_are_a_race(runs, is_race):
    judge_runs([], [])
    with pytest.raises(Failure, match=r"out\[1\] is 1") as failure:
        judge_runs(*runs)
    assert ("race" in str(failure.value)) == is_race


def test_the_threads_come_back_when_the_last_user_leaves():
    before = blas.threads()
    first, second = blas.one_thread(), blas.one_thread()
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert blas.threads() == 1
    assert blas.threads() == before


def test_numpys_openblas_is_found():
    assert blas._call("get") is not None
