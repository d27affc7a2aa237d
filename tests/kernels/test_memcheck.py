"""Every Hopper reference kernel is clean under compute-sanitizer's memcheck, on ragged shapes."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import memcheck_run
import pytest

from cutecamp.core import catalog

HOPPER = [
    exercise
    for exercise in catalog.exercises().values()
    if exercise.language == "cute" and memcheck_run.gpu_check(exercise)
]
PROCESSES = 8
SECONDS = 300


def sanitize(names):
    # The driver's entry points are probed at import, and a probe that fails is no fault of ours.
    command = ["compute-sanitizer", "--tool", "memcheck", "--report-api-errors", "no"]
    # Without PyTorch's cache each tensor is an allocation of its own, whose bounds memcheck knows.
    environment = os.environ | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    return subprocess.run(
        [*command, sys.executable, memcheck_run.__file__, *names],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=SECONDS,
    ).stdout


@pytest.mark.parametrize("exercise", HOPPER, ids=lambda exercise: exercise.id)
def test_every_hopper_kernel_has_a_small_ragged_case(exercise):
    cases = memcheck_run.small_cases(exercise)
    shapes = [x.shape for case in cases for x in memcheck_run.operands(case) if len(x.shape) > 1]
    assert any(size > 64 and size % 64 for shape in shapes for size in shape)


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer")
def test_every_hopper_kernel_is_clean():
    names = [exercise.id for exercise in HOPPER]
    groups = [names[first::PROCESSES] for first in range(min(PROCESSES, len(names)))]
    with ThreadPoolExecutor(PROCESSES) as pool:
        logs = list(pool.map(sanitize, groups))
    faults = [
        f"In {', '.join(group)}:\n{log[:3000]}"
        for group, log in zip(groups, logs, strict=True)
        if "ERROR SUMMARY: 0 errors" not in log or not all(f"ran {x}\n" in log for x in group)
    ]
    assert not faults, "\n\n".join(faults)
