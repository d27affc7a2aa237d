"""The command line, run as a user runs it."""

import json
import subprocess
import sys

import nbformat
import pytest

from cutecamp.core import catalog, content
from cutecamp.core.answer import reference_text
from cutecamp.gpu.machine import this_machine

pytestmark = pytest.mark.slow

LAB = "0.3-tuning-and-profiling"
RIGHT = reference_text(catalog.exercise("grouped-order"))
WRONG = "def grouped_tile(*arguments):\n    print('hello')\n    return 0, 0"


def cutecamp(*arguments):
    command = [sys.executable, "-m", "cutecamp", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def check(*arguments):
    done = cutecamp("check", "--json", *arguments)
    return done.returncode, {e["id"]: e for e in json.loads(done.stdout)["exercises"]}


def notebook(path, *sources):
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), path)
    return path


def test_list_describes_every_exercise():
    listed = json.loads(cutecamp("list", "--json").stdout)["exercises"]
    assert [e["id"] for e in listed] == list(catalog.exercises())
    assert next(e for e in listed if e["id"] == "triton-matmul") == {
        "id": "triton-matmul",
        "day": 0,
        "lab": "0.2-a-matmul-in-triton",
        "language": "triton",
        "checks": [
            {"kind": "correct", "points": 8, "needs": "cpu"},
            {"kind": "speed", "points": 2, "needs": "sm80"},
        ],
    }


@pytest.mark.parametrize(
    ("text", "code", "status"),
    [(RIGHT, 0, "passed"), (WRONG, 1, "failed"), ("# Later.", 1, "not_attempted")],
)
def test_a_python_file(tmp_path, text, code, status):
    (path := tmp_path / "mine.py").write_text(text, encoding="utf-8-sig")
    got, results = check(path, "--exercise", "grouped-order")
    result = results["grouped-order"]
    assert (got, result["status"]) == (code, status)
    assert result["score"] == (result["max_score"] if code == 0 else 0)
    assert set(result["checks"][0]) == {"kind", "status", "score", "max_score", "message"}


@pytest.mark.skipif(this_machine().gpu is not None, reason="a GPU would measure it")
def test_not_measured_fails_only_when_strict():
    arguments = content.lab_path("solutions", "0.1-the-machine"), "--exercise", "cute-axpy"
    code, results = check(*arguments)
    correct, build = results["cute-axpy"]["checks"]
    assert (code, results["cute-axpy"]["status"], correct["score"]) == (0, "not_measured", 0)
    assert build["message"].startswith("Compiles; never run.")
    assert check(*arguments, "--strict")[0] == 1


def test_untouched_labs_are_not_attempted():
    code, results = check(content.ROOT / "exercises")
    assert code == 1
    assert {name: e["status"] for name, e in results.items()} == dict.fromkeys(
        catalog.exercises(), "not_attempted"
    )


def test_helpers_count_and_other_cells_do_not(tmp_path):
    helper = f"%%helpers\n{RIGHT.replace('def grouped_tile', 'def helper')}"
    answer = "%%answer grouped-order\ngrouped_tile = helper"
    path = notebook(tmp_path / "renamed.ipynb", "raise SystemExit", helper, answer)
    _, results = check(path)
    assert results["grouped-order"]["status"] == "passed"
    assert results["configs-that-fit"]["status"] == "not_attempted"


def test_of_two_answers_the_last_finished_one_is_graded(tmp_path):
    bodies = WRONG, RIGHT, "raise NotImplementedError()"
    path = notebook(tmp_path / "lab.ipynb", *(f"%%answer grouped-order\n{b}" for b in bodies))
    done = cutecamp("check", path, "--exercise", "grouped-order")
    assert done.returncode == 0
    assert "number 2 was graded" in done.stdout


def test_an_unreadable_notebook_is_named_and_the_rest_are_graded(tmp_path):
    good = notebook(tmp_path / "good.ipynb", f"%%answer grouped-order\n{RIGHT}")
    (tmp_path / "cut.ipynb").write_bytes(good.read_bytes()[:200])
    done = cutecamp("check", tmp_path, "--json", "--exercise", "grouped-order")
    assert done.returncode == 2
    assert "cut.ipynb is not a notebook" in done.stderr
    assert [e["status"] for e in json.loads(done.stdout)["exercises"]] == ["passed"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("check", "missing.ipynb"), "Can't read missing.ipynb"),
        (("check", __file__), "--exercise ID"),
        (("check", __file__, "--exercise", "triton-matmull"), "Did you mean `triton-matmul`?"),
        (("progress", "/"), "not a workspace"),
        (("bench", "nothing"), "nothing called `nothing`"),
        (("lab", content.ROOT, "--no-launch"), "originals"),
        (("lab", f"{__file__}/inside", "--no-launch"), "Not a directory (/"),
    ],
)
def test_bad_usage_names_its_cause(arguments, cause):
    done = cutecamp(*arguments)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert cause in done.stderr


def test_progress_follows_the_saved_answers(tmp_path):
    assert cutecamp("lab", tmp_path, "--no-launch").returncode == 0
    assert "Next: `roofline`" in cutecamp("progress", tmp_path).stdout
    path = notebook(tmp_path / f"exercises/day0/{LAB}.ipynb", f"%%answer grouped-order\n{RIGHT}")
    assert " 0 of " in cutecamp("progress", tmp_path).stdout.splitlines()[0]
    check(path)
    points = catalog.exercise("grouped-order").points
    assert f" {points} of " in cutecamp("progress", tmp_path).stdout.splitlines()[0]
    notebook(path, f"%%answer grouped-order\n{WRONG}")
    assert " 0 of " in cutecamp("progress", tmp_path).stdout.splitlines()[0]
