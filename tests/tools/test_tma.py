"""The descriptor model, against the real DSL, the driver's verdicts and the hardware's loads."""

from collections import Counter

import cutlass
import cutlass.cute as cute
import numpy as np
import pytest

from cutecamp.exercises.day2.tma_in_depth import tensor_maps
from cutecamp.exercises.day2.tma_in_depth.examples import field_problems, layouts_for
from cutecamp_tools import record
from cutecamp_tools.figures.day2 import tma_figures
from cutecamp_tools.figures.style import png
from cutecamp_tools.models import tma

TYPES = {1: cutlass.Uint8, 2: cutlass.Float16, 4: cutlass.Float32}
MATRIX = tma.Descriptor(2, (100, 20), (224,), (64, 8), 128)


def traced(function):
    results = []
    entry = cute.jit(lambda: results.append(function()), preprocess=False)
    cute.compile(entry, options="--gpu-arch sm_90a")
    return results[0]


def describe(gmem, tile, itemsize=2, swizzle=0):
    pointer = cute.make_ptr(TYPES[itemsize], 0, cutlass.AddressSpace.gmem, assumed_align=16)
    tensor = cute.make_tensor(pointer, cute.make_layout(gmem[0], stride=gmem[1]))
    mode = cute.make_swizzle(tma.SWIZZLES.index(swizzle), 4, 3)
    smem = cute.make_composed_layout(mode, 0, cute.make_layout(tile[0], stride=tile[1]))
    return tma.describe(tensor, smem)


def test_the_rules_agree_with_the_driver():
    recorded = record.entry("studies", "tensor-map-verdicts")["data"]
    cases = tensor_maps.boundary_cases()
    assert recorded["checksum"] == tensor_maps.checksum(cases), "the record is of other cases"
    verdicts = zip(cases, recorded["accepted"], strict=True)
    assert not [case for case, ok in verdicts if bool(tensor_maps.broken_rules(case)) == int(ok)]


@pytest.mark.parametrize("seed", range(5))
def test_the_cases_break_each_rule_and_never_two(seed):
    broken = Counter(tuple(tensor_maps.broken_rules(c)) for c in tensor_maps.boundary_cases(seed))
    assert set(broken) == {(), *((rule,) for rule in tensor_maps.ADVICE)}
    assert 0.4 < broken[()] / broken.total() < 0.6


def test_the_exercise_expects_what_the_dsl_makes():
    problems = [p for seed in range(5) for p in field_problems(np.random.default_rng(seed))]
    made = traced(
        lambda: [describe(*layouts_for(*p), p[0].itemsize, p[0].swizzle) for p in problems]
    )
    assert made == [descriptor for descriptor, *_ in problems]


def test_a_tile_too_tall_for_one_box_is_cut():
    made = traced(lambda: describe(((600, 64), (64, 1)), ((512, 64), (64, 1))))
    assert made == tma.Descriptor(2, (64, 600), (128,), (64, 256))


def test_a_transposing_load_is_refused():
    def attempt():
        with pytest.raises(ValueError, match="can't transpose"):
            describe(((600, 1000), (1000, 1)), ((32, 64), (1, 32)))

    traced(attempt)


def test_the_model_fills_shared_memory_as_the_hardware_did():
    loads = record.entry("studies", "tma-box-contents")["data"]
    assert {load["swizzle"] for load in loads} == set(tma.SWIZZLES)
    for load in loads:
        dims, box, corner = (tuple(load[field][::-1]) for field in ("shape", "box", "corner"))
        found = tma.sources(tma.Descriptor(4, dims, (160,), box, load["swizzle"]), corner)
        row, column = np.divmod(found // 4, 40)
        model = np.where(found == tma.OUTSIDE, 0, 100 * (row + 1) + column)
        assert model.tolist() == list(map(int, load["smem"].split())), load


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tma.Descriptor(2, (8, 8), (), (8, 8)), "one stride fewer"),
        (lambda: tma.Descriptor(2, (8, 0), (16,), (8, 8)), "positive"),
        (lambda: tma.Descriptor(2, (8, 8), (16,), (8, 8), 3), "swizzle is one of"),
        (lambda: tma.sources(MATRIX, (0,)), "2 coordinates"),
        (lambda: tma.sources(tma.Descriptor(2, (8, 8), (16,), (8, 8), 64), (0, 0)), "its span"),
        (lambda: tma_figures.draw_load(tma.Descriptor(2, (8,), (), (8,)), (0,)), "two dimensions"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_picture_labels_chunks_where_they_land():
    figure = tma_figures.draw_load(MATRIX, (64, 16), mark=400)
    labels = np.reshape([text.get_text() for text in figure.axes[2].texts], (8, 8))
    assert list(labels[1]) == ["1b", "1a", "1d", "1c", "0", "1e", "0", "0"]
    assert (labels[4:] == "0").all()


def test_a_huge_tensor_and_a_large_box_can_be_drawn():
    large = tma.Descriptor(2, (2**32, 10**6, 3), (2**33, 2**36), (256, 256, 1))
    for figure in (tma_figures.draw(large), tma_figures.draw_load(large, (-8, 5, 2))):
        assert png(figure).startswith(b"\x89PNG")
