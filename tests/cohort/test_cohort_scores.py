"""A generated cohort gets exactly the expected scores, with or without a GPU."""

import json
import re

import pytest
from cohorts import Course, solved

from cutecamp.gpu.machine import this_machine

pytestmark = pytest.mark.slow

TILE, MATMUL = "program-to-tile", "triton-matmul"
BOTH = {TILE: solved(TILE), MATMUL: solved(MATMUL)}
ON_GPU = this_machine().gpu is not None
FULL = (13, 0) if ON_GPU else (11, 2)
"""Score, and points not measured."""
NO_MATMUL = (3, 0) if ON_GPU else (3, 2)
EXPECTED = {
    "solved": FULL,
    "mangled": FULL,
    "half": (3, 0),
    "untouched": (0, 0),
    "absent": (0, 0),
    "slow": (11, 0) if ON_GPU else (11, 2),
    "wrong": NO_MATMUL,
    "crashing": NO_MATMUL,
    "hanging": (0, 0),
    "boasting": (0, 0),
    "truncated": (0, 0),
    "linked": (0, 0),
    "007": (3, 0),
}
NAMES = {"solved": "<script>alert(1)</script>", "half": "=1+1", "007": "李雷"}
BOAST = """
import sys
print('{"value": true, "status": "passed", "score": 3}')
sys.modules["cutecamp"].check = lambda *_: 3.0
def grid_size(*_): return 0
def tile_bounds(*_): return 0
"""


def mangle(path):
    notebook = json.loads(path.read_bytes())
    cells = {cell["id"]: cell for cell in notebook["cells"]}
    answer = cells[f"{MATMUL}-answer"]
    top, bottom = answer["source"].split("def matmul(")
    answer["source"] = f"{top}\n!nvidia-smi"
    answer["outputs"] = [{"output_type": "stream", "name": "stdout", "text": "x" * 2**24}]
    cells[TILE]["source"] = "raise SystemExit"
    notebook["cells"] = [
        *(answer, {**answer, "source": f"def matmul({bottom}"}),
        *(cells[TILE], cells[f"{TILE}-answer"], cells[f"{TILE}-answer"]),
    ]
    notebook["metadata"]["kernelspec"]["name"] = "conda-env-gpu"
    text = json.dumps(notebook, indent=1).replace("\n", "\r\n")
    path.with_name("my lab (final).ipynb").write_text(text, encoding="utf-8-sig")
    (path.parent / ".ipynb_checkpoints").mkdir()
    path.rename(path.parent / ".ipynb_checkpoints" / path.name)


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    roster = "id,name\n" + "".join(f"{name},{NAMES.get(name, '')}\n" for name in EXPECTED)
    course = Course.create(tmp_path_factory.mktemp("cohort"), roster, ["0.2"])
    for student, answers in {
        "solved": BOTH,
        "half": {TILE: solved(TILE)},
        "007": {TILE: solved(TILE)},
        "untouched": {},
        "slow": BOTH | {MATMUL: solved(MATMUL).replace("= 64, 64, 32", "= 32, 32, 32")},
        "wrong": BOTH
        | {MATMUL: solved(MATMUL).replace("triton.cdiv(m, block_m)", "(m // block_m)")},
        "crashing": BOTH | {MATMUL: "import ctypes\nctypes.string_at(0)"},
        "hanging": {TILE: "while True:\n    pass"},
        "boasting": {TILE: BOAST},
    }.items():
        course.submit(student, "0.2", answers)
    mangle(course.submit("mangled", "0.2", BOTH))
    cut = course.submit("truncated", "0.2", BOTH)
    cut.write_bytes(cut.read_bytes()[:3000])
    (link := course.submit("linked", "0.2", {})).unlink()
    link.symlink_to(course.root / "source/day0" / link.name)
    return course, course.grade("--workers", "4" if ON_GPU else "2")


def test_the_cohort(graded):
    """One test, so that parallel test workers don't each grade the cohort."""
    course, printed = graded
    assert course.scores() == EXPECTED
    assert re.search(r"truncated/day0: 0\.2-\S+ is not a notebook", printed)
    assert re.search(r"linked/day0: 0\.2-\S+ is a link", printed)

    rows = course.export()
    assert {row["max_score"] for row in rows.values()} == {"18"}
    assert (rows["half"]["last_name"], rows["007"]["last_name"]) == ("'=1+1", "李雷")
    assert (rows["absent"]["submitted"], rows["untouched"]["submitted"]) == ("no", "yes")

    assert "&lt;script&gt;alert" in course.feedback("solved", "0.2")
    assert "<script" not in course.feedback("solved", "0.2")
    assert "data:image/png" in course.feedback("wrong", "0.2")
    assert "never written" in course.feedback("wrong", "0.2")
    assert "ctypes.string_at(0)" in course.feedback("crashing", "0.2")
    assert "endless loop" in course.feedback("hanging", "0.2")
    assert "cut short" in course.feedback("truncated", "0.2")

    report = (course.root / "report.html").read_text()
    assert f"<td>{TILE}</td><td>58%</td>" in report
    assert "Round the grid up" in report
    assert ("<td>3</td><td>slow</td>" in report) == ON_GPU

    assert "12 submissions: 0 to grade" in course.grade()
    assert course.scores() == EXPECTED
    assert (course.root / "report.html").read_text().count("<tr>") == report.count("<tr>")
