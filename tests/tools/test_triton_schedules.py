"""The models behind lesson 0.3's pictures."""

import pytest

from cutecamp_tools.models.triton_schedules import grouped, stage_timeline


@pytest.mark.parametrize("latency", [1, 2, 5])
def test_one_stage_more_than_the_latency_hides_it(latency):
    def end(stages):
        return stage_timeline(stages, 12, latency)[-1][1][1]

    assert end(1) == 12 * (latency + 1)
    assert end(latency) > end(latency + 1) == end(latency + 2) == latency + 12


@pytest.mark.parametrize("stages", [1, 2, 3, 4])
def test_a_stage_is_filled_before_it_is_read_and_read_before_it_is_refilled(stages):
    timeline = stage_timeline(stages, 9, 2.5)
    assert all(load[1] <= multiply[0] for load, multiply in timeline)
    for (_, multiply), (refill, _) in zip(timeline, timeline[stages:], strict=False):
        assert multiply[1] <= refill[0]


def test_grouped_order_goes_down_each_band_and_shortens_the_last():
    assert grouped(3, 2, 2) == [(0, 0), (1, 0), (0, 1), (1, 1), (2, 0), (2, 1)]


def test_empty_bands_and_pipelines_are_refused():
    with pytest.raises(ValueError, match="at least one tile"):
        grouped(3, 2, 0)
    with pytest.raises(ValueError, match="at least one stage"):
        stage_timeline(0, 4, 2)
