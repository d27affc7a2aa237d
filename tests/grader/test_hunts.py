"""A bug hunt starts from a kernel that fails, and its card keeps the cause until that is edited."""

import importlib
import os
import sys
from pathlib import Path

import pytest

from cutecamp.commands import progress
from cutecamp.core import catalog, content, faults, hunts
from cutecamp.core.answer import reference_text
from cutecamp.core.grading import grade
from cutecamp.core.wording import plain
from cutecamp.errors import Failure
from cutecamp.notebook import cells
from cutecamp.storage import fingerprint
from cutecamp.worker.tasks import evidence

HUNTS = [name for name, exercise in catalog.exercises().items() if exercise.is_hunt]
SOLOS = [name for name in catalog.exercises() if name.startswith("solo-")]
SOLUTION = """def f(x):
    ### BEGIN SOLUTION
    y = x + 1
    ### IN THE STARTER
    # if x:
    #     y = x
    #
    ### END SOLUTION
    ### BEGIN SOLUTION
    y *= 2
    ### IN THE STARTER
    ### END SOLUTION
    return y
"""


def test_the_fault_takes_the_place_of_the_mend():
    assert faults.planted(SOLUTION) == "def f(x):\n    if x:\n        y = x\n\n    return y\n"


def test_the_fault_is_indented_as_its_first_marker_is():
    moved = SOLUTION.replace("    # if x:", "        # if x:")
    assert faults.planted(moved) == faults.planted(SOLUTION)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [("# if x:", "if x:", "must be a comment"), ("2\n    ### IN THE STARTER", "2", "needs one")],
)
def test_a_malformed_region_is_refused(old, new, said):
    with pytest.raises(ValueError, match=said):
        faults.planted(SOLUTION.replace(old, new))


def test_another_fault_makes_a_study_stale(tmp_path, monkeypatch):
    monkeypatch.setattr(content, "module_path", lambda name: tmp_path / f"{name}.py")
    (tmp_path / "a.py").write_text(SOLUTION)
    (tmp_path / "b.py").write_text(SOLUTION.replace("# if x:", "# if not x:"))
    assert fingerprint.of_module("a") != fingerprint.of_module("b")


@pytest.mark.parametrize("name", HUNTS)
def test_an_untouched_hunt_gives_nothing_away(name):
    exercise = catalog.exercise(name)
    starter = hunts.starter(exercise)
    assert starter == faults.planted(reference_text(exercise)).rstrip("\n")
    assert "###" not in starter
    result = grade(exercise, cells.assemble([], f"# Hmm.\n{starter}"))
    assert {(v.status, v.message) for v in result.verdicts} == {("not_attempted", hunts.UNTOUCHED)}


@pytest.mark.parametrize("name", HUNTS)
def test_an_edited_copy_beats_the_untouched_lab(name):
    exercise = catalog.exercise(name)
    lab = cells.read(content.lab_path("exercises", exercise.lab))
    copy = cells.read(content.lab_path("solutions", exercise.lab), "copy.ipynb")
    assert cells.choose([copy, lab], name)[0] is copy


@pytest.mark.slow
@pytest.mark.parametrize("name", HUNTS)
def test_the_fault_fails_on_any_machine(name):
    exercise = catalog.exercise(name)
    result = grade(exercise, cells.assemble([], f"{hunts.starter(exercise)}\nEDITED = True"))
    assert result.status == "failed", plain(result)


@pytest.mark.parametrize("name", HUNTS)
def test_a_study_runs_the_starter_with_the_cells_line_numbers(name, tmp_path, monkeypatch):
    exercise = catalog.exercise(name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(content.ROOT / "solutions")
    module = evidence.faulty(importlib.import_module(exercise.solution))
    del sys.modules[module.__name__]
    assert Path(module.__file__).read_text().rstrip() == f"\n{hunts.starter(exercise)}"
    assert set(exercise.defines) <= vars(module).keys()


@pytest.mark.parametrize("name", SOLOS)
def test_a_solo_starts_empty_and_may_use_nothing_of_the_course(name):
    exercise = catalog.exercise(name)
    lines = hunts.starter(exercise).splitlines()
    assert [line for line in lines if line and line[0] != "#"] == ["raise NotImplementedError()"]
    borrowed = "from cutecamp_kernels.launch import CompiledEntry\nCompiledEntry"
    result = grade(exercise, cells.assemble([], f"{reference_text(exercise)}\n{borrowed}"))
    assert "does not allow" in plain(result)
    assert result.score == 0


def sanitizer_that_prints(text, folder, monkeypatch):
    (folder / "printed").write_text(text)
    program = folder / "compute-sanitizer"
    program.write_text(f"#!/bin/sh\ncat {folder / 'printed'}\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")


def test_a_long_report_keeps_its_beginning_and_its_summary(tmp_path, monkeypatch):
    lines = [f"========= line {n}" for n in range(100)]
    sanitizer_that_prints("\n".join(["launching", *lines, "Traceback"]), tmp_path, monkeypatch)
    found = evidence.sanitize(evidence.launcher, "racecheck")
    assert found["report"].splitlines() == [*lines[:38], "(60 lines left out)", *lines[-2:]]
    assert "--tool racecheck" in found["command"]


def test_a_report_on_a_program_that_launched_nothing_is_no_evidence(tmp_path, monkeypatch):
    sanitizer_that_prints("ImportError\n========= ERROR SUMMARY: 0 errors", tmp_path, monkeypatch)
    with pytest.raises(Failure, match="never launched: ImportError"):
        evidence.sanitize(evidence.launcher, "memcheck")


def test_an_optional_exercise_is_suggested_after_the_others():
    optional, required = (
        grade(catalog.exercise(name), cells.assemble([], ""))
        for name in ("layout-coalesce", "layout-divide")
    )
    assert "`layout-divide`" in progress._next_step([optional, required])
    assert "`layout-coalesce`" in progress._next_step([optional])
