"""The lessons' kernels that only a GPU can run do, in a rehearsal, what the lessons say."""

import json
import sys
import types

import numpy as np
import pytest

from cutecamp.checks.operands import Operand
from cutecamp.core.content import ROOT
from cutecamp.rehearsal.contract import Contract, Problem
from cutecamp.rehearsal.run import rehearse
from cutecamp.rehearsal.terms import LEDGER, Terms

pytestmark = pytest.mark.slow


def matrix(name, shape, role="in", dtype="float32"):
    return Operand(name, shape, dtype, role, alignment=16)


def padded(terms, shape):
    """With zeros below and to the right."""
    cells = np.full(shape, LEDGER.constant(0))
    cells[: terms.shape[0], : terms.shape[1]] = terms.cells
    return Terms(cells)


def mirrored(a):
    return {"b": padded(a, (20, 64)).reshape(20, 2, 32)[..., ::-1].reshape(20, 64)[:, :40]}


def stamped():
    row = [LEDGER.constant(1 + column // 8 % 2) for column in range(28)]
    return {"out": Terms(np.reshape(row * 4, (4, 28)))}


KERNELS = {
    "mirror": ("1.2", (matrix("a", (20, 40)), matrix("b", (20, 40), "out")), mirrored),
    "peek": (
        "2.2",
        (matrix("source", (6, 12)), matrix("out", (4, 16), "out")),
        lambda source: {"out": padded(source[4:], (4, 16))},
    ),
    "stamp": ("2.2", (matrix("out", (4, 28), "out"),), stamped),
    "switch": (
        "2.3",
        (
            matrix("ones", (4, 8)),
            matrix("twos", (3, 4)),
            matrix("out", (4, 8), "out"),
            Operand("room", (1, 32), "float32", "out", alignment=128),
        ),
        lambda ones, twos: {"out": padded(twos, (4, 8))},
    ),
    "tiny": (
        "2.3",
        (matrix("x", (64, 32), dtype="float16"), matrix("d", (64, 64), "out")),
        lambda x: {"d": x.times_transposed(x)},
    ),
    "staging": (
        "3.2",
        (matrix("sums", (16, 32)), matrix("d", (16, 32), "out", "float16")),
        lambda sums: {"d": sums},
    ),
}


@pytest.mark.parametrize("entry", KERNELS)
def test_a_lessons_kernel_rehearses_without_a_slip(entry, tmp_path, monkeypatch):
    lesson, operands, outputs = KERNELS[entry]
    [notebook] = ROOT.glob(f"course/day*/{lesson}-*.ipynb")
    cells = [cell["source"] for cell in json.loads(notebook.read_bytes())["cells"]]
    text = "\n".join("".join(lines[1:]) for lines in cells if lines[0].strip() == "%%helpers")
    path = tmp_path / "helpers.py"
    path.write_text(text, encoding="utf-8")
    helpers = types.ModuleType("lesson_helpers")
    monkeypatch.setitem(sys.modules, helpers.__name__, helpers)
    exec(compile(text, path, "exec"), vars(helpers))

    problem = Problem("the lesson's example", operands)
    contract = Contract(entry=entry, problems=(problem,), outputs=outputs, scratch=("room",))
    found = rehearse(helpers, {str(path): "the lesson"}, contract, given=())
    assert found["outcome"] == "right", found["message"]
