"""The pipeline checker agrees with the DSL: on arithmetic, and on how its verbs are called."""

import inspect
import itertools
import operator

import pytest

from cutecamp.core import catalog
from cutecamp.core.answer import Answer, Source, reference_text
from cutecamp.core.grading import grade
from cutecamp_tools.pipeline_checker import Kernel, arch, check, smem, warpgroup
from cutecamp_tools.pipeline_checker.arithmetic import RunTime

OPERATIONS = (operator.mod, operator.floordiv, operator.and_, operator.xor, operator.sub)


@pytest.mark.slow
def test_run_time_numbers_compute_as_the_dsls_do():
    import cutlass
    import torch
    from cutlass import cute
    from cutlass.cute.runtime import from_dlpack

    @cute.jit
    def compute(pairs, results):
        for row in cutlass.range(pairs.shape[0]):
            for column in cutlass.range_constexpr(len(OPERATIONS)):
                results[row, column] = OPERATIONS[column](pairs[row, 0], pairs[row, 1])

    pairs = list(itertools.product(range(-7, 8), (-3, -2, 1, 2, 3, 4)))
    results = torch.zeros(len(pairs), len(OPERATIONS), dtype=torch.int32)
    compute(from_dlpack(torch.tensor(pairs, dtype=torch.int32)), from_dlpack(results))
    assert results.tolist() == [[op(RunTime(a), b) for op in OPERATIONS] for a, b in pairs]
    assert results.tolist() == [[op(a, RunTime(b)) for op in OPERATIONS] for a, b in pairs]


@pytest.mark.slow
def test_every_verb_has_the_dsls_signature():
    from cutlass import cute

    def shape(function):
        parameters = inspect.signature(function).parameters.values()
        return [
            (p.name, p.kind, p.default is p.empty if p.name == "scope" else p.default)
            for p in parameters
            if p.name not in ("loc", "ip")
        ]

    verbs = [
        (verb, getattr(real, name))
        for ours, real in ((arch, cute.arch), (warpgroup, cute.nvgpu.warpgroup))
        for name, verb in inspect.getmembers(ours, inspect.isfunction)
        if verb.__module__ == ours.__name__ and not name.startswith("_") and name != "mma"
    ]
    assert len(verbs) > 15
    for verb, real in verbs:
        assert shape(verb) == shape(real), verb.__name__


def waiting_on(parity):
    empty = smem.mbarriers("empty", 2)

    def setup():
        for stage in range(2):
            arch.mbarrier_init(empty + stage, 1)

    def producer():
        for step in reversed(range(2)):
            lap, stage = divmod(step, 2)
            arch.mbarrier_wait(empty + stage, parity(lap))

    return Kernel({"producer": producer}, setup)


def test_a_negative_remainder_is_refused_only_where_it_is_used():
    with pytest.raises(ValueError, match=r"In a kernel `-1 % 2` is -1, where Python gives 1"):
        check(waiting_on(lambda lap: (lap - 1) % 2))
    assert check(waiting_on(lambda lap: (lap + 1) % 2))
    assert check(waiting_on(lambda lap: (lap - 1) & 1))
    assert check(waiting_on(lambda lap: [(lap - 1) % 2, 1][lap == 0]))
    assert "range" not in globals()


def test_a_fence_that_would_not_compile_is_refused():
    with pytest.raises(ValueError, match='space="cta"'):
        check(Kernel({"role": lambda: arch.fence_proxy("async.shared")}))


@pytest.mark.parametrize(
    ("exercise_id", "status"),
    [
        ("buffer-reuse", "passed"),
        pytest.param("mbarrier-pipeline", "failed", marks=pytest.mark.slow),
    ],
)
def test_the_card_names_the_line_with_the_negative_remainder(exercise_id, status):
    exercise = catalog.exercise(exercise_id)
    text = reference_text(exercise).replace("(lap + 1) % 2", "(lap - 1) % 2")
    [verdict] = grade(exercise, Answer((Source.from_cell("your answer", text),))).verdicts
    assert verdict.status == status
    assert "(lap - 1) % 2" in verdict.message
    assert "is -1, where Python gives 1" in verdict.message


def test_a_plain_python_answer_with_a_bare_fence_passes_and_is_told():
    exercise = catalog.exercise("buffer-reuse")
    text = reference_text(exercise).replace('proxy("async.shared", space="cta")', "proxy()")
    [verdict] = grade(exercise, Answer((Source.from_cell("your answer", text),))).verdicts
    assert verdict.status == "passed"
    assert "would be wrong in a kernel" in verdict.message and "fence_proxy()" in verdict.message
