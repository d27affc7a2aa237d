"""Day 3: no rung's answer passes the next rung."""

import pytest

from cutecamp.core import catalog
from cutecamp.core.answer import reference_answer
from cutecamp.core.grading import grade


@pytest.mark.parametrize(
    ("lower", "upper"),
    [
        ("epilogue-direct", "epilogue-tma-store"),
        ("epilogue-tma-store", "epilogue-pipelined"),
        ("triton-epilogue", "triton-epilogue-subtiled"),
    ],
)
def test_a_rung_fails_the_next(lower, upper):
    result = grade(catalog.exercise(upper), reference_answer(catalog.exercise(lower)), seed=1)
    assert result.status == "failed"
