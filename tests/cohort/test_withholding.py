"""A handout holds an answer only from the day that needs it, and the docs say how many points."""

import re
import shutil
import subprocess
import sys
from functools import cache

import pytest

from cutecamp.cohort.withholding import ANSWERED_BY, given_away, left_out
from cutecamp.core import catalog, content
from cutecamp.core.answer import reference_text
from cutecamp.worker.sandbox import package_folders

DAYS = range(9)


@cache
def package_files():
    return {
        path.relative_to(folder.parent).as_posix(): path.read_text(encoding="utf-8")
        for folder in package_folders()
        for path in folder.rglob("*.py")
    }


def statements(text):
    lines = (line.partition("  #")[0].strip() for line in text.splitlines())
    return {line for line in lines if len(line) >= 20 and line[0] not in '#"'}


def test_every_reference_answer_is_under_answers():
    for exercise in catalog.exercises().values():
        assert exercise.solution.startswith(f"answers.day{exercise.day}.")
    marker = re.compile(r"(?m)^\s*### (BEGIN|END) SOLUTION")
    assert not [name for name, text in package_files().items() if marker.search(text)]


def test_every_module_that_holds_most_of_an_answer_is_known():
    files = {name: statements(text) for name, text in package_files().items()}
    del files["cutecamp_tools/broken_pipelines.py"]  # The code that a repair starts from.
    found = {}
    for exercise in catalog.exercises().values():
        blanks = re.findall(r"(?s)### BEGIN SOLUTION(.*?)### END", reference_text(exercise))
        answer = statements("\n".join(blanks))
        for name, lines in files.items():
            if len(answer) > 2 and len(answer & lines) > 0.6 * len(answer):
                found[exercise.id] = name.removesuffix(".py").replace("/", ".")
    assert len(found) > 10
    assert found.items() <= ANSWERED_BY.items()
    assert all(map(content.module_path, ANSWERED_BY.values()))
    assert ANSWERED_BY.keys() <= catalog.exercises().keys()


@pytest.mark.parametrize(
    ("member", "day"),
    [
        ("cutecamp_tools/algebra/composition.py", 1),
        ("cutecamp_kernels/ampere/gemm_mma.py", 2),
        ("cutecamp_kernels/evt/tree.py", 4),
        ("cutecamp_kernels/hopper/stream_k.py", 6),
        ("cutecamp_kernels/tiles/gemm.py", 7),
        ("cutecamp_kernels/_linear.py", 7),
    ],
)
def test_a_file_arrives_with_the_day_that_imports_it(member, day):
    assert member in left_out(range(day))
    assert member not in left_out(range(day + 1))


def test_what_the_instructors_own_files_import_is_kept(tmp_path):
    own = tmp_path / "extra.py"
    own.write_text("from cutecamp_kernels import linear\n", encoding="utf-8")
    omitted = left_out([0], [own])
    assert not {"cutecamp_kernels/_linear.py", "cutecamp_kernels/evt/tree.py"} & omitted
    assert "cutecamp_kernels/tiles/gemm.py" in omitted


def test_the_docs_give_the_points_that_each_handout_gives_away():
    def points(last, counts):
        exercises = map(catalog.exercise, given_away(range(last + 1)))
        return [sum(e.points for e in exercises if counts(e.day))]

    page = (content.ROOT / "docs/cohort.md").read_text(encoding="utf-8")

    def row(heading):
        return list(map(int, re.findall(r"\d+", re.search(rf"\| {heading} \|(.*)", page)[1])))

    assert row("Newest day") == list(DAYS)
    assert row("Points given away") == [p for d in DAYS for p in points(d, lambda _: True)]
    assert row("Of those, in that day's labs or later ones") == [
        p for d in DAYS for p in points(d, d.__le__)
    ]


@pytest.mark.slow
def test_all_that_is_left_of_the_library_can_be_imported(tmp_path):
    omitted = left_out([0])
    for folder in package_folders():
        if folder.name == "cutecamp_kernels":
            shutil.copytree(folder, tmp_path / folder.name, ignore=shutil.ignore_patterns("*.pyc"))
    for member in omitted:
        (tmp_path / member).unlink(missing_ok=True)
    kept = [path.relative_to(tmp_path).with_suffix("") for path in tmp_path.rglob("*.py")]
    code = "".join(f"import {'.'.join(p.parts)}\n" for p in kept if p.name != "__init__")
    code += "print(cutecamp_kernels.__file__, hasattr(cutecamp_kernels, 'linear'))"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert printed.split() == [str(tmp_path / "cutecamp_kernels/__init__.py"), "False"]
