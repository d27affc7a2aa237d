"""The bank model, beside worked cases and beside what Nsight Compute counted."""

import numpy as np
import pytest

from cutecamp_tools import layouts, record
from cutecamp_tools.figures.day1 import bank_figures
from cutecamp_tools.layouts import Layout, Swizzled
from cutecamp_tools.models import banks

HALVES = Layout((8, 64), (64, 1))


@pytest.mark.parametrize(
    ("width", "step", "wavefronts", "conflicts"),
    [(2, 2, 1, 0), (4, 0, 1, 0), (4, 8, 2, 1), (4, 132, 1, 0), (8, 8, 2, 0), (16, 128, 32, 28)],
)
def test_strided_accesses(width, step, wavefronts, conflicts):
    addresses = [lane * step for lane in range(32)]
    assert banks.wavefronts(addresses, width) == wavefronts
    assert banks.conflicts(addresses, width) == conflicts


@pytest.mark.parametrize(
    ("addresses", "width", "complaint"),
    [([0], 12, "not 12"), ([], 4, "not 0"), ([0] * 33, 4, "not 33"), ([0, 8], 16, "Lane 1")],
)
def test_an_impossible_access_is_refused(addresses, width, complaint):
    with pytest.raises(ValueError, match=complaint):
        banks.wavefronts(addresses, width)


@pytest.mark.parametrize("name", ["plain", "padded", "swizzled"])
def test_the_model_agrees_with_nsight_compute_on_the_transposes(name):
    data = record.entry("studies", "bank-conflicts")["data"]
    tile, counted = data["tile"], data["transposes"][name]
    layout = Layout((tile, tile), (tile + (name == "padded"), 1))
    addresses = 4 * layouts.table(Swizzled((5, 0, 6), 0, layout) if name == "swizzled" else layout)
    tiles = (data["side"] // tile) ** 2
    for kind, lines in (("store", addresses), ("load", addresses.T)):
        warps = lines.reshape(-1, 32)
        assert counted[f"{kind}s"] == tiles * len(warps)
        assert counted[f"{kind}_wavefronts"] == tiles * sum(map(banks.wavefronts, warps))
        assert counted[f"{kind}_conflicts"] == tiles * sum(map(banks.conflicts, warps))


def test_the_model_agrees_with_nsight_compute_on_each_width():
    probes = record.entry("studies", "bank-conflicts")["data"]["probes"]
    assert {probe["width"] for probe in probes} == {4, 8, 16}
    for probe in probes:
        addresses = np.arange(32) * probe["step"] * probe["width"]
        assert banks.wavefronts(addresses, probe["width"]) == probe["wavefronts"], probe


def test_the_figure_shows_the_queues_before_and_after():
    both = {"before": HALVES, "after": Swizzled((3, 3, 3), 0, HALVES)}
    before, after = bank_figures.draw_banks(both, 2, 16, column=1).axes[2:]
    assert [bar.get_height() for bar in before.patches] == [0] * 4 + [8] * 4 + [0] * 24
    assert [bar.get_height() for bar in after.patches] == [1] * 32


def test_the_sliders_redraw_or_say_what_is_wrong():
    first, _, message, picture = bank_figures.swizzle_sliders(HALVES, 2, 16).children
    (bits, base), unswizzled = first.children, bytes(picture.value)
    bits.value, base.value = 3, 0
    assert "2^M ≥ 8" in message.value
    base.value = 3
    assert not message.value and bytes(picture.value) != unswizzled
    bits.value = 4
    assert "at least B" in message.value
