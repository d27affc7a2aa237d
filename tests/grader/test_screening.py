"""What an answer's text shows: blanks, and library names that would do the work."""

import json
from dataclasses import replace

import pytest
import released

from cutecamp.core import blanks, catalog, content, screening, symbols
from cutecamp.core.answer import Answer, Source
from cutecamp.core.exercise import LIBRARY

RUNG = catalog.exercise("gemm-tma-wgmma")
OWN = replace(RUNG, uses=None)
STUB = "raise NotImplementedError()"


def answer(*cells):
    return Answer(tuple(Source(f"cell {n}", text) for n, text in enumerate(cells, 1)))


def answer_cells(folder):
    for path in sorted(folder.glob("day*/*.ipynb")):
        for cell in json.loads(path.read_bytes())["cells"]:
            first, _, body = "".join(cell["source"]).partition("\n")
            if first.startswith("%%answer "):
                yield catalog.exercise(first.split()[1]), body


@pytest.mark.parametrize(
    "text",
    [
        "from cutecamp_kernels.tiles.gemm import gemm",
        "from cutecamp_kernels.tiles.gemm import Gemm\ngemm = Gemm()",
        "from cutecamp_kernels.tiles.one_buffer import *",
        "from cutecamp_kernels.hopper.mainloop import *\ndef gemm(): Mainloop.create()",
        "from cutecamp_kernels.hopper.one_tile import Mainloop as M\ndef gemm(): M.create()",
        "from cutecamp_kernels.hopper import fp8\ndef gemm(): fp8.Mainloop",
        "def gemm():\n    from cutecamp_kernels.hopper.gemm import gemm as g\n    g()",
        "from cutecamp_kernels.hopper.gemm import gemm\nreal = gemm\ndef gemm(): real()",
        "import cutecamp_kernels as k\nh = k.hopper\ndef gemm(): h.ping_pong.gemm()",
        "import cutecamp_kernels as k\ndef gemm():\n    h, _ = k.hopper, 0\n    h.gemm.gemm()",
        "import cutecamp_kernels as k\ngemm = getattr(k.hopper, 'gemm').gemm",
        "import cutecamp_kernels as k\ngemm = vars(k)['linear']",
        "import importlib\ngemm = importlib.import_module('cutecamp_kernels.hopper.gemm').gemm",
        "from importlib import import_module as load\ngemm = load('cutecamp_' + 'kernels').linear",
        "gemm = __import__('cutecamp_kernels.hopper').hopper.gemm.gemm",
        "import sys\ngemm = sys.modules['cutecamp_kernels.hopper.gemm'].gemm",
        "exec('from cutecamp_kernels.hopper.gemm import gemm')",
        "from answers.day2.gemm_tma_wgmma import gemm",
        "import torch\ndef gemm(a, b): torch.ops.cutecamp.linear(a, b)",
        "from cutecamp_kernels.cpp.calling import CppGemm\ngemm = CppGemm()",
        "from cutecamp_tools.compilers.tree_code import *\nimport cutecamp\ncutecamp.check('x')",
    ],
)
def test_no_route_leads_to_a_finished_kernel(text):
    assert screening.refusal(answer(text), RUNG).startswith("Line ")


@pytest.mark.parametrize(
    "text",
    [
        "import cutecamp\nimport answers",
        "from cutecamp_kernels import linear\ndef gemm(linear): return linear",
        "from cutecamp_kernels.hopper.gemm import gemm\ndef gemm(): pass",
        "from cutecamp_kernels.hopper.mainloop import *\ndef gemm(): TmaOperand.create(len(x))",
        "from cutecamp_kernels.hopper.one_tile import TmaOperand\nTmaOperand.create()",
        "from cutecamp_kernels import hopper, launch\nprint(hopper, launch.sm_count())",
        "from cutecamp_kernels.tiles.template import CONSUMERS\nprint(CONSUMERS)",
        "import importlib, sys\nimportlib.import_module('math').pi, sys.modules[__name__]",
    ],
)
def test_what_does_no_work_is_not_refused(text):
    assert screening.refusal(answer(text), RUNG) is None


def test_an_import_in_a_helpers_cell_is_followed():
    cells = answer("from cutecamp_kernels import linear as f", "x = 1\nf()")
    assert "Line 2 of cell 2 uses `cutecamp_kernels.linear`" in screening.refusal(cells, RUNG)


@pytest.mark.parametrize(
    ("name", "settings", "is_refused"),
    [
        ("hopper.plug_in.launch", {}, False),
        ("attention", {}, False),
        ("linear", {}, True),
        ("rms_norm", {}, True),
        ("evt.gemm", {}, True),
        ("evt.gemm", {"allowed": (f"{LIBRARY}.evt.gemm",)}, False),
        ("linear", {"allowed": (f"{LIBRARY}.linear",)}, False),
        ("hopper.gemm.gemm", {"allowed": (f"{LIBRARY}.hopper.gemm",)}, False),
        ("evt.Tree", {"forbidden": (f"{LIBRARY}.evt",)}, True),
        ("evt.tree.Tree", {"forbidden": (f"{LIBRARY}.evt.Tree",)}, True),
        ("launch.sm_count", {"forbidden": (LIBRARY,)}, True),
    ],
)
def test_an_instructors_exercise_needs_no_list(name, settings, is_refused):
    cells = answer(f"import {LIBRARY}\n{LIBRARY}.{name}()")
    assert bool(screening.refusal(cells, replace(OWN, **settings))) == is_refused


def test_each_exercise_has_a_list_of_names_that_exist():
    for exercise in catalog.built_in():
        assert exercise.uses is not None, exercise.id
        for name in (*(f"{LIBRARY}.{name}" for name in exercise.uses), *exercise.forbidden):
            origin = symbols.origin(name)
            if name.startswith("cutecamp"):
                assert set(origin.rest) <= set(symbols.ours(origin.module).definitions), name


@pytest.mark.slow
def test_no_released_answer_is_refused():
    for exercise, body in answer_cells(released.tree() / "solutions"):
        assert screening.refusal(answer(body), exercise) is None, exercise.id


def test_every_blank_of_every_starter_is_found():
    for exercise, body in answer_cells(content.ROOT / "exercises"):
        lines = [str(n) for n, line in enumerate(body.split("\n"), 1) if line.strip() == STUB]
        if lines:
            assert f" {', '.join(lines)} with" in blanks.unfinished(answer(body)), exercise.id


@pytest.mark.parametrize(
    ("text", "is_blank"),
    [
        (f"def f(x):\n    return 1\n    # YOUR CODE HERE\n    {STUB}", False),
        (f"def f(x):\n    if x:\n        return 1\n    else:\n        return 2\n    {STUB}", False),
        (f"def f(x):\n    for y in x:\n        return y\n    # YOUR CODE HERE\n    {STUB}", False),
        (f"def f(x):\n    if x < 0:\n        {STUB}\n    return x", False),
        (f"def f(x):\n    {STUB}\ndef f(x):\n    return x", False),
        (f"@triton.jit\ndef f(x):\n    tl.store(x, 1)\n    return\n    {STUB}", False),
        (f"def f(x):\n    y = x + 1\n    {STUB}", True),
        (f"def f(x):\n    def g():\n        return 1\n    {STUB}", True),
        (f"def f(x):\n    if x:\n        # YOUR CODE HERE\n        {STUB}", True),
        (f"@cute.kernel\ndef f(x):\n    if x:\n        {STUB}", True),
    ],
)
def test_a_stub_is_a_blank_only_if_it_is_sure_to_be_met(text, is_blank):
    assert bool(blanks.unfinished(answer(text))) == is_blank
