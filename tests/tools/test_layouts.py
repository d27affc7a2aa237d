"""Plain layouts, their figures, and the check that sets an answer beside the DSL."""

import numpy as np
import pytest

from cutecamp.core import catalog
from cutecamp.core.answer import Source, reference_text
from cutecamp.core.grading import grade
from cutecamp.errors import Failure, NotMeasured
from cutecamp.exercises.day1.layout_algebra import problems as algebra_problems
from cutecamp.exercises.day1.layout_algebra.checks import Problem, ask_dsl
from cutecamp.notebook.cells import assemble
from cutecamp.worker.references import in_worker
from cutecamp.worker.session import Session
from cutecamp_tools import layouts
from cutecamp_tools.layouts import Layout

with in_worker():
    from cutecamp.worker.tasks import functions

pytestmark = pytest.mark.slow

PRELUDE = """
import cutlass
import cutlass.cute as cute
from cutecamp_tools import layouts
from cutecamp_tools.figures.day1 import algebra_figures

def titles(figure):
    return [axes.get_title("left") for axes in figure.axes]

def cells(axes):
    return [int(text.get_text()) for text in axes.texts]

def result():
    found = []

    @cute.jit
    def trace(n: cutlass.Int32):
        found.append(work(n))

    trace(4)
    return found[0]
"""


def traced(*lines):
    """The value of the last line, while the DSL traces in a process of its own."""
    body = "\n    ".join([*lines[:-1], f"return {lines[-1]}"])
    with Session("cute", on_gpu=False) as session:
        session.load([Source.from_cell("the test", f"{PRELUDE}\ndef work(n):\n    {body}")])
        return session.call(functions.call, function="result", arguments=())


@pytest.mark.parametrize("swizzle", [None, (3, 0, 3), (2, 1, 4), (2, 1, -3)])
def test_a_plain_layout_prints_and_maps_as_the_dsl_does(swizzle):
    wrap = f"cute.make_composed_layout(cute.make_swizzle{swizzle}, 3, a)" if swizzle else "a"
    ours, theirs = traced(
        "a = cute.make_layout((4, (2, 1, (3,))), stride=(9, (0, 5, (40,))))",
        f"a = {wrap}",
        "(str(layouts.plain(a)), layouts.offsets(a).tolist()), (str(a), [a(i) for i in range(24)])",
    )
    assert ours[1] == theirs[1]
    assert ours[0].replace(">", "") == theirs[0].replace(">", "")  # The DSL drops it if S < 0.


def test_a_dynamic_layout_is_refused():
    with pytest.raises(Failure, match="known at compile time"):
        traced("layouts.plain(cute.make_layout((n, 2)))")


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: Layout((2, 3), 1), "nested alike"),
        (lambda: Layout([2, 3], [1, 2]), "tuples"),
        (lambda: Layout((2, 0), (1, 2)), "at least 1"),
        (lambda: layouts.draw((2, 3)), "got a `tuple`"),
        (lambda: layouts.draw(Layout(2**30, 1)), "Draw a slice"),
    ],
)
def test_bad_input_is_named(make, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        make()


def test_the_grid_has_mode_0_down_the_rows():
    [axes] = layouts.draw(Layout((2, (2, 2)), (2, (1, 4)))).axes
    written = {text.get_position(): text.get_text() for text in axes.texts}
    assert ["".join(written[x, y] for x in range(4)) for y in range(2)] == ["0145", "2367"]


def test_the_composition_figure_ends_in_the_result_or_warns():
    right, wrong = traced(
        "a = cute.make_layout((4, 3), stride=(1, 10))",
        "right = algebra_figures.draw_composition(a, cute.make_layout((2, 3), stride=(2, 4)))",
        "wrong = algebra_figures.draw_composition(a, cute.make_layout((2, 3), stride=(2, 1)))",
        "cells(right.axes[-1]), titles(wrong)[-1]",
    )
    assert right == [0, 10, 20, 2, 12, 22]
    assert "inadmissible" in wrong


def test_the_complement_figure_adds_copies_a_row_at_a_time():
    rows = traced(
        "figure = algebra_figures.draw_complement(cute.make_layout(3, stride=2), 12)",
        "[''.join(text.get_text() for text in axes.texts) for axes in figure.axes]",
    )
    assert rows == ["aaa", "ababab", "abababcdcdcd"]


def test_the_division_figure_gives_each_tile_one_colour():
    colours = traced(
        "figure = algebra_figures.draw_division(cute.make_layout((4, 6), stride=(6, 1)), (2, 3))",
        "figure.axes[2].images[0].get_array().sum(-1).tolist()",
    )
    tiles = np.reshape(colours, (2, 2, 2, 3)).transpose(0, 2, 1, 3).reshape(4, 6)
    assert [len(set(tile)) for tile in tiles] == [1] * 4
    assert len(set(tiles[:, 0])) == 4


def test_random_compositions_are_admissible_and_varied():
    problems = list(algebra_problems.composition_problems(np.random.default_rng(5)))
    pairs = []
    for problem, result in zip(problems, ask_dsl(problems), strict=True):
        a, b = problem.arguments
        by_mode = isinstance(b, tuple)
        pairs += (
            zip(layouts.modes(a), b, layouts.modes(result), strict=True)
            if by_mode
            else [(a, b, result)]
        )
    assert len(pairs) > len(problems)
    for a, b, result in pairs:
        assert layouts.offsets(a)[layouts.offsets(b)].tolist() == layouts.offsets(result).tolist()
    for side in (0, 1):
        leaves = [leaf for pair in pairs for leaf in layouts.leaves(pair[side])]
        assert any(size == 1 for size, _ in leaves)
        assert any(size > 1 and stride == 0 for size, stride in leaves)
        assert any("((" in str(pair[side]) for pair in pairs)


def test_a_case_that_the_dsl_refuses_is_not_the_learners_failure():
    refused = Problem("composition", (Layout((4, 3), (1, 10)), Layout(3, 3)), str)
    with pytest.raises(NotMeasured, match="not at fault"):
        ask_dsl([refused])


def test_a_failure_shows_a_smallest_case_and_both_results():
    exercise = catalog.exercise("layout-coalesce")
    text = reference_text(exercise).replace("size, last_stride))", "size, stride))")
    [verdict] = grade(exercise, assemble([], text), seed=4).verdicts
    yours, theirs = (axes.get_title("left") for axes in verdict.picture().axes)
    assert yours.startswith("yours") and theirs.startswith("the DSL's")
    case = verdict.message.split("`")[1]
    assert case.count(",") == 2, "two leaves are the fewest that can merge"
