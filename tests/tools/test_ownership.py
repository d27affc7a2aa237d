"""The ownership tables agree with the PTX manual, with the DSL's partitioning and with the GPU."""

import cutlass.cute as cute
import numpy as np
import pytest
from cutlass import Float16, Float32
from cutlass.cute.nvgpu import warp

from cutecamp.exercises.day2.tiled_mma.definitions import work_examples
from cutecamp_tools import record
from cutecamp_tools.compilers import mma_puzzles
from cutecamp_tools.compilers.mma_puzzles import tiled_mma
from cutecamp_tools.figures.day1 import ownership_figures
from cutecamp_tools.figures.day2 import tiled_mma_figures
from cutecamp_tools.layouts import Layout
from cutecamp_tools.models import ownership
from cutecamp_tools.models.ownership import NOBODY, traced

pytestmark = pytest.mark.slow

SQUARE = ((2, 2, 1), (1, 2, 0))


def atom(k=16):
    return cute.make_mma_atom(warp.MmaF16BF16Op(Float16, Float32, (16, 8, k)))


def ldmatrix(transpose=False):
    return cute.make_copy_atom(warp.LdMatrix8x8x16bOp(transpose, 4), Float16)


def row_copy():
    wide = cute.make_copy_atom(cute.nvgpu.CopyUniversalOp(), Float16, num_bits_per_copy=128)
    threads = cute.make_layout((16, 4), stride=(4, 1))
    return cute.make_tiled_copy_tv(wide, threads, cute.make_layout((1, 8)))


def test_an_atom_follows_the_ptx_manual():
    a, b, c = traced(lambda: [ownership.of_mma(atom(), operand) for operand in "ABC"])
    for lane in range(32):
        group, pair = lane // 4, 2 * (lane % 4)
        for i in range(8):
            assert a.coordinate(lane, i) == (group + 8 * (i // 2 % 2), pair + i % 2 + 8 * (i // 4))
        for i in range(4):
            assert b.coordinate(lane, i) == (group, pair + i % 2 + 8 * (i // 2))
            assert c.coordinate(lane, i) == (group + 8 * (i // 2), pair + i % 2)


@pytest.mark.parametrize("operand", "ABC")
def test_a_tiled_mma_is_drawn_as_it_partitions(operand):
    def both():
        mma = tiled_mma(((2, 2, 1), (2, 1, 0)), (64, ((2, 4, 4), (1, 8, 2)), 32))
        drawn = ownership.of_mma(mma, operand)
        return drawn, ownership.of_mma(mma, operand, drawn.shape)

    drawn, partitioned = traced(both)
    assert np.array_equal(drawn.elements, partitioned.elements)


@pytest.mark.parametrize(
    "make",
    [row_copy, lambda: cute.make_tiled_copy_B(ldmatrix(), tiled_mma(SQUARE, (32, 32, 16)))],
)
@pytest.mark.parametrize(("side", "method"), [("src", "partition_S"), ("dst", "partition_D")])
def test_a_tiled_copy_is_drawn_as_it_partitions(make, side, method):
    def both():
        copy = make()
        drawn = ownership.of_copy(copy, side)

        def share(tile, thread):
            return getattr(copy.get_slice(thread), method)(tile)

        return drawn, ownership.of_partition(share, len(drawn.elements), drawn.shape)

    drawn, partitioned = traced(both)
    assert np.array_equal(drawn.elements, partitioned.elements)


def test_the_atom_predicts_what_the_gpu_computed():
    seen = record.entry("studies", "one-mma")["data"]
    a, b, c = traced(lambda: [ownership.of_mma(atom(8), operand) for operand in "ABC"])
    product = np.array(seen["a"]) @ np.array(seen["b"]).T
    assert np.array_equal(c.deal(product), seen["by_layout"])
    read_a, read_b = (
        held.assemble(np.reshape(seen[name], (32, -1))) for held, name in ((a, "a"), (b, "b"))
    )
    assert np.array_equal(c.deal(read_a @ read_b.T), seen["in_order"])
    assert seen["in_order"] != seen["by_layout"]


@pytest.mark.parametrize(("name", "transpose"), [("plain", False), ("transposed", True)])
def test_the_copy_atom_predicts_what_the_gpu_loaded(name, transpose):
    src, dst = traced(lambda: [ownership.of_copy(ldmatrix(transpose), s) for s in ("src", "dst")])
    predicted = dst.deal(src.assemble(np.arange(256).reshape(32, 8)))
    assert np.array_equal(predicted, record.entry("studies", "one-ldmatrix")["data"][name])


def test_the_fragment_shapes_of_lab_2_1_are_the_dsls():
    def shapes(tile, warps):
        mma, (m, n, k) = tiled_mma(((*warps, 1), (1, warps[0], 0))), tile
        found = (
            mma.partition_shape_A((m, k)),
            mma.partition_shape_B((n, k)),
            mma.partition_shape_C((m, n)),
        )
        return tuple(cute.product_each(shape) for shape in found)

    examples = [e for e in work_examples(np.random.default_rng(0)) if "shapes" in e.function]
    assert traced(lambda: [shapes(*e.arguments) for e in examples]) == [
        e.expected for e in examples
    ]


def test_owners_shows_the_lowest_thread_and_the_gaps():
    thread, value = ownership.of_tv(Layout((2, 2), (0, 3)), (2, 2)).owners()
    assert thread.tolist() == [[0, NOBODY], [NOBODY, 0]]
    assert value.tolist() == [[0, NOBODY], [NOBODY, 1]]


def test_owners_leaves_out_what_lies_outside_the_tile():
    thread, _ = ownership.of_tv(Layout((4, 1), (1, 0)), (1, 2)).owners()
    assert thread.tolist() == [[0, 1]]


def test_a_figure_labels_each_element_where_it_lies():
    figure = ownership_figures.draw_tv(Layout((2, 3), (3, 1)), (3, 2), thread=1)
    labels = {text.get_text(): text.get_position() for text in figure.axes[0].texts}
    assert labels["T0\nV2"] == (0, 2)
    assert labels["T1\nV1"] == (1, 1)


def test_a_copy_has_two_panels_only_if_its_sides_differ():
    plain, shuffling = traced(
        lambda: [ownership_figures.draw_copy(c) for c in (row_copy(), ldmatrix())]
    )
    assert (len(plain.axes), len(shuffling.axes)) == (1, 2)


def test_the_sliders_redraw_and_keep_the_thread_in_range():
    first, _, last, code, image = tiled_mma_figures.explore().children
    before = bytes(image.value)
    for warps in first.children:
        warps.value = 1
    assert last.children[0].value == 31
    assert "permutation_mnk=(16, 8, 16)" in code.value
    assert bytes(image.value) != before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ownership.of_tv(Layout((2, 2, 2), (1, 2, 4)), (2, 4)), "two modes"),
        (lambda: ownership.of_mma(atom(), "D"), "'A', 'B' or 'C'"),
        (lambda: ownership.of_mma(ldmatrix(), "A"), "Expected an MMA atom"),
        (lambda: ownership.of_mma(atom(), "A", (32, 32)), "one shape"),
        (lambda: ownership.of_mma(tiled_mma(SQUARE), "C", (48, 16)), "whole number"),
        (lambda: ownership.of_copy(atom()), "Expected a copy atom"),
        (lambda: ownership.of_copy(ldmatrix(), "ref"), "only a TiledCopy's"),
        (lambda: ownership_figures.draw_mma(atom(), thread=32), "from 0 to 31"),
        (lambda: ownership_figures.draw_tv(Layout((2, 2), (1, 2)), (512, 512)), "or fewer"),
        (lambda: ownership.of_mma(atom(), "A").deal(np.zeros((8, 16))), r"\(16, 16\)"),
        (lambda: ownership.of_mma(atom(), "A").assemble(np.zeros((32, 4))), r"\(32, 8\)"),
        (lambda: mma_puzzles.draw("layout_z"), "no picture"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        traced(call)
