"""What the start page and the README say of Triton beside the CuTe DSL is what the record says."""

import pytest

from cutecamp_tools import record
from cutecamp_tools.figures import payoff


def test_triton_is_level_on_a_square_and_behind_on_the_work_that_the_prose_names():
    gains = {row.work.partition(",")[0]: row.cute / row.triton for row in payoff.rows()}
    assert gains["A square"] == pytest.approx(1, abs=0.05)
    assert min(gains["A short K"], gains["Bias"], gains["Attention"]) > 1.05


def test_an_awkward_shape_shows_the_best_triton_kernel(monkeypatch):
    times = {"cuBLAS": 12.0, "linear": 4.0, "Triton, one": 24.0, "Triton, another": 6.0}
    studies = record.cards()[record.MAIN_CARD]["studies"]
    monkeypatch.setitem(studies, "awkward-shapes", {"data": {"Odd": times}})
    assert ("Odd", "cuBLAS", 2.0, 3.0) in payoff.rows()
