"""Day 3's models: the ring's timing, and the addresses of a staging layout."""

import numpy as np
import pytest

from cutecamp_tools import layouts
from cutecamp_tools.models import epilogue_accesses, epilogue_timing
from cutecamp_tools.models.epilogue_timing import COMPUTE, LOAD, MAINLOOP, STORE, simulate


@pytest.mark.parametrize(("stages", "lag"), [(1, 0), (2, 1), (4, 0), (4, 1), (5, 3)])
def test_a_buffer_is_used_by_one_thing_at_a_time(stages, lag):
    steps = simulate(stages, lag=lag)
    assert all(step.load + LOAD <= step.compute < step.store for step in steps)
    assert all(
        old.store + STORE <= new.load for old, new in zip(steps, steps[stages:], strict=False)
    )


def test_depth_helps_until_nothing_is_waited_for():
    ends = [simulate(stages)[-1].store for stages in range(2, 10)]
    assert ends == sorted(ends, reverse=True)
    assert ends[0] > ends[-1] == 2 * (MAINLOOP + 8 * COMPUTE)
    assert "waits for 0 ticks" in epilogue_timing.draw(9).axes[0].get_title(loc="left")


def test_a_lag_as_long_as_the_ring_is_refused():
    with pytest.raises(ValueError, match="deadlocks"):
        simulate(2, lag=2)


def test_a_staging_swizzle_acts_on_bytes():
    rows = layouts.Layout((8, 64), (64, 1))
    row, column = np.indices((8, 64))
    assert np.array_equal(epilogue_accesses.addresses(rows), 128 * row + 2 * column)
    swizzled = epilogue_accesses.addresses(layouts.Swizzled((3, 4, 3), 0, rows))
    assert np.array_equal(swizzled, 128 * row + 16 * (column // 8 ^ row) + 2 * (column % 8))
