"""Checks of plain Python: a mistake never passes by chance, and NumPy's values are as good."""

import subprocess
import sys

import numpy as np
import pytest
import variants

from cutecamp.checks.function import FunctionCheck
from cutecamp.core import catalog
from cutecamp.core.answer import Answer, Source, reference_text
from cutecamp.core.attempt import Attempt
from cutecamp.core.content import ROOT
from cutecamp.core.grading import grade
from cutecamp.core.wording import plain
from cutecamp.errors import Failure
from cutecamp.exercises.day0.machine.definitions import occupancy_examples, resident_blocks
from cutecamp.gpu.machine import this_machine
from cutecamp_tools.cards import CARDS

FUNCTIONS = [
    exercise.id
    for exercise in catalog.exercises().values()
    if exercise.language == "python" and type(exercise.checks[0]) is FunctionCheck
]
IN_NUMPY = """
import numpy as np

def _in_numpy(x):
    if hasattr(x, "stride"):
        return type(x)(_scalars(x.shape), _scalars(x.stride))
    if isinstance(x, dict):
        return {key: _in_numpy(item) for key, item in x.items()}
    if isinstance(x, tuple | list) and x and all(isinstance(i, int | float | str) for i in x):
        return np.array(x, object if any(isinstance(i, str) for i in x) else None)
    if isinstance(x, tuple | list):
        return type(x)(map(_in_numpy, x))
    return np.array(x)[()] if isinstance(x, int | float | str) else x

def _scalars(x):
    return tuple(map(_scalars, x)) if isinstance(x, tuple) else np.int64(x)

def _outermost(function, inside=[]):
    def call(*arguments):
        inside.append(0)
        result = function(*arguments)
        inside.pop()
        return result if inside else _in_numpy(result)
    return call
"""


def answer(text):
    return Answer((Source("your answer", text),))


@pytest.mark.parametrize(
    "exercise_id",
    [*FUNCTIONS, "design-swizzle", "stage-schedule"]
    + [pytest.param(f"layout-{x}", marks=pytest.mark.slow) for x in ("offset", "coalesce")],
)
@pytest.mark.slow
def test_results_may_be_numpys(exercise_id):
    exercise = catalog.exercise(exercise_id)
    wrapped = "".join(f"{name} = _outermost({name})\n" for name in exercise.defines)
    result = grade(exercise, answer(f"{reference_text(exercise)}\n{IN_NUMPY}\n{wrapped}"))
    assert result.status == "passed", plain(result)


@pytest.mark.parametrize(
    "variant",
    [v for v in variants.everything() if v.hint and v.exercise in FUNCTIONS],
    ids=lambda variant: f"{variant.exercise}: {variant.name}",
)
@pytest.mark.slow
def test_a_known_mistake_is_caught_before_any_random_example(variant):
    exercise, rng = catalog.exercise(variant.exercise), np.random.default_rng(99)
    if "not allow" in variant.hint:
        pytest.skip("its text is refused, and it never runs")
    before = rng.bit_generator.state
    with pytest.raises(Failure):
        exercise.checks[0].run(Attempt(exercise, answer(variant.text), this_machine(), rng))
    assert rng.bit_generator.state == before


def test_the_fixed_examples_cannot_be_learned_by_heart():
    exercise = catalog.exercise("occupancy")
    rngs = map(np.random.default_rng, range(10))
    table = {repr(x.arguments): x.expected for rng in rngs for x in occupancy_examples(rng)}
    text = f"def resident_blocks(*arguments):\n    return {table}.get(repr(arguments))"
    assert grade(exercise, answer(text), seed=5).status == "passed"
    assert grade(exercise, answer(text), seed=500).status == "failed"


@pytest.mark.slow
def test_no_one_token_slip_is_caught_only_by_chance():
    command = [sys.executable, ROOT / "benchmarks/mutations.py", "--seeds", "5"]
    run = subprocess.run(
        [*command, "occupancy", "grouped-order", "diagnose-profiles"],
        text=True,
        capture_output=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert run.stdout.count(" 0 caught only by chance") == 3


def test_a_warps_registers_lie_in_one_of_four_partitions():
    sm = CARDS["H100"]["sm"]
    assert sm["registers"] > 288 * 200
    assert resident_blocks(288, 200, 0, sm) == (0, "registers")
    assert resident_blocks(256, 200, 0, sm) == (1, "registers")


def test_occupancy_is_graded_only_where_the_partitions_change_nothing():
    for seed in range(50):
        for example in occupancy_examples(np.random.default_rng(seed)):
            assert resident_blocks(*example.arguments, partitions=1)[0] == example.expected
