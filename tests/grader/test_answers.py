"""The grader is graded: references pass, wrong answers get the right hint, other right ones pass.

On a GPU the same tests run there, speed included.
"""

import math
import re

import numpy as np
import pytest
import torch
import variants
from causes import cause

from cutecamp.checks.kernel import KernelCheck
from cutecamp.core import catalog
from cutecamp.core.answer import reference_answer
from cutecamp.core.grading import grade
from cutecamp.core.wording import plain
from cutecamp.gpu.machine import this_machine
from cutecamp.notebook.cells import assemble
from cutecamp.worker import session
from cutecamp_tools.figures.style import png

pytestmark = pytest.mark.slow

VARIANTS = variants.everything()


def named(variant):
    return f"{variant.exercise}: {variant.name}"


def assert_all_measurable_pass(result):
    for verdict in result.verdicts:
        measurable = this_machine().can_run(verdict.check.needs)
        assert verdict.status == ("passed" if measurable else "not_measured"), plain(result)


@pytest.mark.parametrize("exercise_id", catalog.exercises())
def test_the_reference_passes(exercise_id):
    exercise = catalog.exercise(exercise_id)
    assert_all_measurable_pass(grade(exercise, reference_answer(exercise), seed=1))


@pytest.mark.parametrize("variant", [v for v in VARIANTS if not v.hint], ids=named)
def test_another_right_answer_passes(variant):
    exercise = catalog.exercise(variant.exercise)
    assert_all_measurable_pass(grade(exercise, assemble([], variant.text), seed=2))


@pytest.mark.parametrize("variant", [v for v in VARIANTS if v.hint], ids=named)
def test_a_wrong_answer_gets_its_hint(variant, monkeypatch):
    exercise, answer = catalog.exercise(variant.exercise), assemble([], variant.text)
    if any(c.kind == variant.kind and not this_machine().can_run(c.needs) for c in exercise.checks):
        pytest.skip("the check that catches it needs a GPU")
    if variant.run_seconds:
        monkeypatch.setattr(session, "RUN_SECONDS", variant.run_seconds)
    result = grade(exercise, answer, seed=3)
    assert result.status == "failed", plain(result)
    first = next(index for index, v in enumerate(result.verdicts) if v.status == "failed")
    failure = result.verdicts[first]
    assert variant.kind in ("any", failure.check.kind), plain(result)
    hints = filter(None, (variant.hint, cause(variant)))
    assert any(re.search(hint, failure.message) for hint in hints), plain(result)
    assert not any(verdict.score for verdict in result.verdicts[first:])
    if failure.check.kind == "speed":
        assert result.score == exercise.points - failure.check.points
    if failure.picture:
        assert png(failure.picture()).startswith(b"\x89PNG")


def test_every_exercise_has_a_wrong_answer():
    assert {variant.exercise for variant in VARIANTS if variant.hint} == set(catalog.exercises())


def test_half_of_the_points_come_from_running_answers_on_a_cpu():
    checks = [check for exercise in catalog.exercises().values() for check in exercise.checks]
    executed = sum(c.points for c in checks if (c.kind, c.needs) == ("correct", "cpu"))
    assert 2 * executed >= sum(check.points for check in checks)


def test_every_case_keeps_the_alignment_that_it_promises_the_compiler():
    checks = [c for e in catalog.exercises().values() if e.language == "cute" for c in e.checks]
    for check in (check for check in checks if isinstance(check, KernelCheck)):
        for case in check.cases(np.random.default_rng(0), True):
            for operand in (x for x in case.arguments if getattr(x, "alignment", None)):
                shape = operand.shape
                strides = operand.strides or [math.prod(shape[i + 1 :]) for i in range(len(shape))]
                multiple = operand.alignment // getattr(torch, operand.dtype).itemsize
                assert all(step == 1 or step % multiple == 0 for step in strides), case.label
