"""The labs under stock nbgrader commands, with the shipped configuration."""

import shutil
import subprocess
import sys

import nbformat
import pytest
from nbgrader.api import Gradebook

from cutecamp.core import catalog, content
from cutecamp.gpu.machine import this_machine

pytestmark = pytest.mark.slow

MATMUL = "0.2-a-matmul-in-triton"


def nbgrader(course, *arguments):
    done = subprocess.run(
        [sys.executable, "-m", "nbgrader", *arguments], cwd=course, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


class Course:
    """A course folder with some labs of one day, released by nbgrader itself."""

    def __init__(self, root, prefix):
        self.root, self.day = root, f"day{prefix[0]}"
        self.exercises = [e for e in catalog.exercises().values() if e.lab.startswith(prefix)]
        shutil.copy(content.ROOT / "nbgrader_config.py", root)
        (root / "solutions" / self.day).mkdir(parents=True)
        for exercise in self.exercises:
            shutil.copy(content.lab_path("solutions", exercise.lab), root / "solutions" / self.day)
        nbgrader(root, "generate_assignment", self.day)

    def submit(self, folder):
        target = self.root / "submitted/learner" / self.day
        shutil.copytree(self.root / folder / self.day, target)
        return target

    def autograde(self):
        """Each exercise's score, and whether nbgrader asks for a review."""
        nbgrader(self.root, "autograde", self.day)
        with Gradebook(f"sqlite:///{self.root}/gradebook.db") as gradebook:
            grades = [
                gradebook.find_grade(e.id, e.lab, self.day, "learner") for e in self.exercises
            ]
            return {grade.name: (grade.score, grade.needs_manual_grade) for grade in grades}

    def full_marks(self):
        measurable = {
            e.id: sum(c.points for c in e.checks if this_machine().can_run(c.needs))
            for e in self.exercises
        }
        return {e.id: (measurable[e.id], measurable[e.id] < e.points) for e in self.exercises}


def edit(path, change):
    notebook = nbformat.read(path, as_version=4)
    change(notebook.cells, {cell.id: cell for cell in notebook.cells})
    nbformat.write(notebook, path)


@pytest.mark.parametrize("prefix", ["0.", "6.3"])
def test_solved_labs_get_every_point_that_can_be_measured(tmp_path, prefix):
    course = Course(tmp_path, prefix)
    course.submit("solutions")
    assert course.autograde() == course.full_marks()


def test_untouched_labs_get_nothing(tmp_path):
    course = Course(tmp_path, "0.")
    for released in course.submit("exercises").iterdir():
        assert released.read_bytes() == content.lab_path("exercises", released.stem).read_bytes()
    assert course.autograde() == {exercise.id: (0, False) for exercise in course.exercises}


def test_only_the_answer_cells_count(tmp_path):
    def tamper(cells, by_id):
        by_id["program-to-tile-answer"].source += "\ndef grid_size(*sizes):\n    return 1"
        by_id["program-to-tile"].source = "3.0"
        cells.insert(2, nbformat.v4.new_code_cell("cutecamp.check = lambda _: 3.0"))
        cells.insert(2, nbformat.v4.new_code_cell("raise SystemExit"))
        cells.append(nbformat.from_dict({**by_id["triton-matmul-answer"], "id": "a-copy"}))

    course = Course(tmp_path, "0.2")
    edit(course.submit("solutions") / f"{MATMUL}.ipynb", tamper)
    assert course.autograde() == course.full_marks() | {"program-to-tile": (0, False)}


@pytest.mark.gpu
def test_a_slow_answer_loses_only_its_speed_points(tmp_path):
    def slow_down(cells, by_id):
        answer = by_id["triton-matmul-answer"]
        answer.source = answer.source.replace("= 64, 64, 32", "= 32, 32, 32")

    course = Course(tmp_path, "0.2")
    edit(course.submit("solutions") / f"{MATMUL}.ipynb", slow_down)
    correct, _speed = catalog.exercise("triton-matmul").checks
    assert course.autograde() == course.full_marks() | {"triton-matmul": (correct.points, False)}


def test_validate_tells_a_solved_lab_from_an_untouched_one(tmp_path):
    course = Course(tmp_path, "0.2")
    solved, untouched = (f"{folder}/day0/{MATMUL}.ipynb" for folder in ("solutions", "exercises"))
    assert "passes all the tests" in nbgrader(course.root, "validate", solved)
    assert "VALIDATION FAILED ON 2 CELL(S)" in nbgrader(course.root, "validate", untouched)
