"""The models of `cp.async` stages and of one mbarrier, and the chart of rates."""

import pytest

from cutecamp_tools import record
from cutecamp_tools.figures import rates
from cutecamp_tools.figures.day2 import cp_async_figures
from cutecamp_tools.models import cp_async_loop, mbarrier

COMMIT, BARRIER = ("commit",), ("barrier",)
COPY, MULTIPLY = ("copy", 0, 0), ("multiply", 0, 0)
READY = [COPY, COMMIT, ("wait", 0), BARRIER]


def ring(k_tiles, count):
    steps = [step for k in range(count - 1) for step in (("copy", k, k), COMMIT)]
    for k in range(k_tiles):
        ahead = k + count - 1
        steps += [("copy", ahead, ahead % count), COMMIT, ("wait", count - 1), BARRIER]
        steps += [("multiply", k, k % count), BARRIER]
    return steps


@pytest.mark.parametrize(
    ("program", "why"),
    [
        ([MULTIPLY], "holds nothing"),
        ([*READY, ("multiply", 1, 0)], "holds tile 0"),
        ([COPY, ("wait", 0), BARRIER, MULTIPLY], "in no group"),
        ([COPY, COMMIT, ("wait", 1), BARRIER, MULTIPLY], "may not have landed"),
        ([COPY, COMMIT, BARRIER, ("wait", 0), MULTIPLY], "after the wait"),
        ([*READY, ("copy", 1, 0)], "has not been multiplied"),
        ([*READY, MULTIPLY, ("copy", 1, 0)], "still be reading"),
        ([*READY, MULTIPLY, BARRIER, MULTIPLY, ("copy", 1, 0)], "still be reading"),
    ],
)
def test_each_race_is_found_even_with_no_latency(program, why):
    race = cp_async_loop.run(program, latency=0).race
    assert race.startswith(f"Step {len(program) - 1},")
    assert why in race
    assert "A race" in cp_async_figures.draw(program).axes[0].get_title("left")


def test_an_empty_group_counts():
    assert cp_async_loop.run([COPY, COMMIT, COMMIT, ("wait", 1), BARRIER, MULTIPLY]).race is None


@pytest.mark.parametrize("count", [2, 3, 5])
def test_a_ring_hides_one_multiplication_for_each_spare_stage(count):
    hidden = count - 1
    assert cp_async_loop.run(ring(12, count), hidden).time == hidden + 12
    assert cp_async_loop.run(ring(12, count), hidden + 0.5).time > hidden + 0.5 + 12


def test_one_stage_hides_nothing():
    assert cp_async_loop.run(ring(5, 1), latency=2).time == 5 * 3


@pytest.mark.parametrize("step", ["commit", (), ("wait",), ("wait", -1), ("copy", 0, 0.5), ("x",)])
def test_a_malformed_step_is_named(step):
    with pytest.raises(ValueError, match="Step 1 is"):
        cp_async_loop.run([COMMIT, step])


def test_the_mbarrier_flips_when_the_hardware_did():
    scripts = record.entry("studies", "mbarrier-phases")["data"]
    assert scripts
    for script in scripts:
        states = mbarrier.run(script["count"], script["events"])[1:]
        assert [int(s.passes(0)) for s in states] == list(map(int, script["passes"].split()))


def test_the_mbarrier_picture_shows_the_bytes():
    figure = mbarrier.draw(1, [("land", 1024), ("expect", 3072)])
    assert {"-1,024", "2,048"} <= {text.get_text() for text in figure.axes[0].texts}


@pytest.mark.parametrize(
    ("count", "events", "message"),
    [
        (0, [], "at least one arrival"),
        (1, [("wait", 0)], "must be one of"),
        (1, [("expect", 16), ("expect", 16)], "one arrival too many"),
    ],
)
def test_a_misused_mbarrier_is_named(count, events, message):
    with pytest.raises(ValueError, match=message):
        mbarrier.run(count, events)


def test_rates_are_sorted_and_compared_with_the_baseline():
    figure = rates.draw({"base": 200.0, "fast": 300.0, "slow": 50.0}, "GB/s", "base")
    labels = [text.get_text() for text in figure.axes[0].texts]
    assert labels == ["50  (0.25×)", "300  (1.50×)", "200  (1.00×)"]
    with pytest.raises(ValueError, match="no 'other'"):
        rates.draw({"base": 1.0}, "GB/s", "other")
