"""The pictures of lessons 8.2 and 8.3 show what their sliders and studies say."""

import pytest

from cutecamp_tools.figures.day8 import backward_figures, decoding_figures


def texts(figure):
    return [text.get_text() for text in figure.axes[0].texts]


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize(("length", "count", "empty"), [(940, 3, 0), (300, 5, 2), (20, 8, 7)])
def test_splits_with_no_key_are_marked(length, count, empty, backwards):
    found = texts(decoding_figures.splits(length, count, backwards))
    assert sum("−∞" in text for text in found) == empty


def test_a_length_past_the_caches_room_is_refused():
    with pytest.raises(ValueError, match="from 1 to 1280"):
        decoding_figures.splits(5000)


def test_the_splits_are_drawn_in_numerical_order():
    made_up = {"a shape": {"16": 3.0, "2": 2.0, "1": 1.0, "copy": 4.0}}
    curve, copy = decoding_figures.by_splits(made_up).axes[0].lines
    assert list(curve.get_ydata()) == [1.0, 2.0, 3.0]
    assert set(copy.get_ydata()) == {4.0}


@pytest.mark.parametrize(("causal", "visited"), [(False, 5 + 5), (True, 2 + 4)])
def test_an_owner_visits_only_what_the_mask_leaves(causal, visited):
    assert texts(backward_figures.tiles(1, causal)).count("P\ndS") == visited
