"""What the start page and the README say of Triton beside the CuTe DSL is what the record says."""

import pytest

from cutecamp_tools import record
from cutecamp_tools.figures import payoff


def test_triton_is_level_on_a_square_and_behind_on_the_work_that_the_prose_names():
    gains = {row.work.partition(",")[0]: row.cute / row.triton for row in payoff.rows()}
    assert gains["A square"] == pytest.approx(1, abs=0.05)
    assert min(gains["A short K"], gains["Bias"], gains["Attention"]) >= 1.1


def test_the_last_two_rows_at_best_draw_level_with_cublas():
    last = payoff.rows()[-2:]
    assert [row.work.partition(",")[0] for row in last] == ["Few tiles", "Ragged sizes"]
    assert all(row.triton < row.cute < 1.02 for row in last)


def test_with_few_tiles_tritons_stream_k_takes_about_a_fifth_longer():
    triton = record.entry("studies", "awkward-shapes")["data"]["Few tiles, 256×1024×32768"]
    cute = record.entry("studies", "stream-k")["data"]["few_tiles"]
    assert 1.14 <= triton["Triton, lab 6.2"] / cute["Stream-K"] <= 1.27


def test_an_awkward_shape_shows_the_best_triton_kernel(monkeypatch):
    times = {"cuBLAS": 12.0, "linear": 4.0, "Triton, one": 24.0, "Triton, another": 6.0}
    studies = record.cards()[record.MAIN_CARD]["studies"]
    monkeypatch.setitem(studies, "awkward-shapes", {"data": {"Odd": times}})
    assert ("Odd", "cuBLAS", 2.0, 3.0) in payoff.rows()
