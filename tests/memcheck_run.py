"""Launches reference kernels for test_memcheck.py: `python memcheck_run.py ID…`.

The grader's guard bands would hide a stray access from the sanitizer, so they are cut off here.
"""

import importlib
import math
import sys
from dataclasses import replace

import numpy as np

from cutecamp.checks.operands import Call, Operand
from cutecamp.checks.speed import SpeedCheck
from cutecamp.core import catalog, content
from cutecamp.exercises.day6.whole_kernel.checks import HostCheck
from cutecamp.exercises.day7.into_pytorch.checks import StepSpeedCheck

MAX_ELEMENTS = 2**23


def operands(case):
    return [item for item in case.arguments if isinstance(item, Operand)]


def gpu_check(exercise):
    """The first check that launches the answer on Hopper, if one does."""
    return next((check for check in exercise.checks if check.needs == "sm90"), None)


def shrunk(case):
    """Each large size becomes an odd multiple of 8, about a sixteenth as large."""

    def shrink(item):
        if not isinstance(item, Operand):
            return item
        shape = tuple(size // 128 * 8 | 8 if size > 128 else size for size in item.shape)
        return replace(item, shape=shape, strides=None)

    return replace(case, arguments=tuple(map(shrink, case.arguments)))


def small_cases(exercise):
    """Those with the first case's types, which one compilation serves."""
    check = gpu_check(exercise)
    if isinstance(check, SpeedCheck):  # A tree is proved on the CPU, and launched only to be timed.
        return [shrunk(check.case)]

    def types(case):
        return [(x.dtype, x.strides[-1] == 1 if x.strides else True) for x in operands(case)]

    def size(case):
        return max(math.prod(x.shape) for x in operands(case) if len(x.shape) > 1)

    cases = list(check.cases(np.random.default_rng(0), True))
    return [x for x in cases if types(x) == types(cases[0]) and size(x) <= MAX_ELEMENTS]


def without_guards(case):
    call = Call(case, np.random.default_rng(0))
    sent = call.message()
    for item, tensor in zip((x for x in sent if isinstance(x, dict)), call.tensors, strict=True):
        item.update(storage=tensor.storage[tensor.offset :][: tensor.span], offset=0)
    return sent


def compile_for(exercise, arguments):
    from cutecamp.exercises.day7.into_pytorch import tasks
    from cutecamp.worker import job
    from cutecamp.worker.tasks import cute_entry

    check = gpu_check(exercise)
    job.answer = importlib.import_module(exercise.solution)
    if isinstance(check, StepSpeedCheck):
        return tasks.bind(check.entry, arguments, tune=False)
    if isinstance(check, HostCheck):
        return getattr(job.answer, check.entry)
    cute_entry._compile.cache_clear()  # It goes by the entry's name, and most are called `gemm`.
    return cute_entry.bind(check.entry, arguments, tune=False)


def launch(exercise):
    import torch

    from cutecamp.worker.tasks.tensors import Arguments

    kernel = None
    for case in small_cases(exercise):
        arguments = Arguments.receive(without_guards(case), "cuda")
        kernel = kernel or compile_for(exercise, arguments)
        kernel(*arguments.values)
        torch.cuda.synchronize()
        assert arguments.changed(), f"{exercise.id} wrote nothing in {case.label}"
    print(f"ran {exercise.id}", flush=True)


if __name__ == "__main__":
    sys.path.append(str(content.ROOT / "solutions"))
    for name in sys.argv[1:]:
        launch(catalog.exercise(name))
