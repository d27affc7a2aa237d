"""No rung's answer passes the next rung, and what it lacks is what that rung teaches."""

from dataclasses import replace

import numpy as np
import pytest

from cutecamp.core import catalog, screening
from cutecamp.core.answer import reference_answer
from cutecamp.core.attempt import Attempt
from cutecamp.errors import Failure
from cutecamp.gpu.machine import this_machine


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lower", "upper", "lacks"),
    [
        ("gemm-mma", "gemm-cp-async", "no 16-byte `cp.async`"),
        ("gemm-cp-async", "gemm-tma-wgmma", "no TMA loads"),
        ("triton-matmul-tuned", "triton-matmul-tma", "no TMA load"),
        ("epilogue-direct", "epilogue-tma-store", "no `stmatrix`"),
        ("epilogue-tma-store", "epilogue-pipelined", "no TMA load of C"),
        ("triton-epilogue", "triton-epilogue-subtiled", "no TMA store"),
        ("gemm-tma-wgmma", "gemm-warp-specialized", "no `setmaxnreg.dec`"),
        ("gemm-warp-specialized", "gemm-multicast", "no multicast TMA load"),
        ("gemm-own-pipeline", "gemm-persistent", "(?i)scheduler|persistent|one block"),
        ("gemm-assemble", "gemm-ping-pong", "no arrival"),
    ],
)
def test_a_rung_fails_the_next(lower, upper, lacks):
    """Straight to the kernel's own build check, so that no refused or missing name can do it."""
    exercise = catalog.exercise(upper)
    build = next(check for check in exercise.checks if check.kind == "build")
    build = replace(build, parts=()) if hasattr(build, "parts") else build
    answer = reference_answer(catalog.exercise(lower))
    exercise = replace(exercise, defines=(build.entry,))
    with pytest.raises(Failure, match=lacks):
        build.run(Attempt(exercise, answer, this_machine(), np.random.default_rng(1)))


@pytest.mark.parametrize(
    ("lower", "upper", "given"),
    [
        ("gemm-multicast", "gemm-own-pipeline", "`cutlass.pipeline`"),
        ("gemm-persistent", "gemm-assemble", "hopper.one_tile"),
        ("gemm-ping-pong", "tile-gemm", "cutecamp_kernels.hopper"),
    ],
)
def test_a_rung_that_rebuilds_the_last_refuses_what_that_was_given(lower, upper, given):
    answer = reference_answer(catalog.exercise(lower))
    assert given in screening.refusal(answer, catalog.exercise(upper))
