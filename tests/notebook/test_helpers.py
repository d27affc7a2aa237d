"""An answer is graded with the helpers cells that it uses, and with no others."""

from itertools import chain

import pytest

from cutecamp.core import content
from cutecamp.notebook import cells
from cutecamp.storage.workspace import notebooks_in

ID = "occupancy"
USES_F = "def resident_blocks(*sizes):\n    return f(np.prod(sizes))"
NP, F = "import numpy as np", "def f(x):\n    return x"


def answer(above=(), body=USES_F, below=()):
    texts = [*(f"%%helpers\n{text}" for text in above), f"%%answer {ID}\n{body}"]
    texts += [f"%%helpers\n{text}" for text in below]
    return cells.answer([cells.parse([{"cell_type": "code", "source": t} for t in texts])], ID)


def numbers(*arguments):
    return [int(source.label.split()[-1]) for source in answer(*arguments).sources[:-1]]


@pytest.mark.parametrize(
    "unused",
    [
        "",
        "def g():\n    return 1",
        "import cutecamp",
        "raise SystemExit",
        "def broken(:",
        f"{NP}\n1 / 0",
        "print(f(3))",
        "sizes = [1]\nsizes.append(2)",
        "import triton\n@triton.jit\ndef kernel(x):\n    pass",
        "from math import *",
    ],
)
def test_an_unused_cell_changes_nothing_wherever_it_stands(unused):
    plain = answer([NP, F]).fingerprint
    assert answer([NP, F, unused]).fingerprint == plain
    assert answer([NP, F], USES_F, [unused]).fingerprint == plain


@pytest.mark.parametrize(
    ("above", "body", "below", "expected"),
    [
        ([NP, "K = 2", "def f(x):\n    return K * x"], USES_F, [], [1, 2, 3]),
        ([NP, F], USES_F, ["def f(x):\n    return -1"], [1, 2]),
        ([NP, F, "def f(x):\n    return -1"], USES_F, [], [1, 2, 3]),
        ([NP], USES_F, [F, "f = None"], [1, 2]),
        ([f"{NP}\n1 / 0", f"{NP}\n{F}"], USES_F, [], [2]),
        ([NP, F], f"{NP}\n{F}\n{USES_F}", [], []),
        ([NP, F], f"{NP}\nf = print(f)\n{USES_F}", [], [2]),
        (["K = [1]", "K.append(2)", "K[0] = 3"], "resident_blocks = K.pop", [], [1, 2, 3]),
        (["K = 1", "K += 1"], "resident_blocks = lambda: K", [], [1, 2]),
        ([NP, F, "@f.register_fake\ndef _(x):\n    pass"], USES_F, [], [1, 2, 3]),
        ([NP, "def f(x:\n    return x"], USES_F, [], [1, 2]),
        (["from numpy import *", "g = 1"], "resident_blocks = prod", [], [1]),
        (["def max(x):\n    return x"], "resident_blocks = max", [], [1]),
        (["def resident_blocks():\n    pass"], "pass", [], [1]),
        ([F], "resident_blocks = globals()['f']", [], [1]),
    ],
)
def test_the_cells_that_an_answer_needs(above, body, below, expected):
    assert numbers(above, body, below) == expected


def test_a_verdict_that_took_in_every_helper_can_still_be_found():
    then = cells.assemble([NP, "unused = 1", F], USES_F).fingerprint
    assert answer([NP, "unused = 1", F]).released_fingerprints[0] == then
    assert then in answer(["new = 1", NP, "unused = 1", F]).released_fingerprints
    assert then not in answer([NP, "unused = 1", F, "f = 2"]).released_fingerprints


@pytest.mark.parametrize(
    "top", ["", f"%%answer {ID}\n", f"# Mine.\n\n%%answer {ID}\n", "%%anser\n"]
)
def test_line_numbers_are_the_editors(top):
    marked = {"nbgrader": {"grade_id": f"{ID}-answer"}}
    cell = {"cell_type": "code", "source": f"{top}x = 1", "metadata": marked}
    text = cells.answer([cells.parse([cell])], ID).sources[-1].text
    assert text.split("\n").index("x = 1") == top.count("\n")


@pytest.mark.slow
def test_no_plain_cell_of_the_course_is_taken_for_part_of_a_graded_one():
    for path in (*notebooks_in(content.ROOT / "course"), *notebooks_in(content.ROOT / "exercises")):
        notebook = cells.read(path)
        for graded in chain(notebook.helpers, *notebook.bodies.values()):
            assert cells.text_of(notebook.cells[graded.position]).endswith(graded.body), path
