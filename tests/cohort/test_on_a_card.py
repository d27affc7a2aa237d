"""A real GPU, inside the sandbox, has the last word on what a machine without one found."""

import json
import os
import subprocess
import sys

import pytest
from cohorts import Course, solved

from cutecamp.core import catalog

pytestmark = [pytest.mark.gpu, pytest.mark.slow]

NAME = "triton-matmul"
NO_GPU = os.environ | {"CUDA_VISIBLE_DEVICES": ""}


def cutecamp(*arguments, env=None):
    command = [sys.executable, "-m", "cutecamp", *arguments]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def course(tmp_path):
    course = Course.create(tmp_path / "course", "id\nann", ["0.2"])
    course.submit("ann", "0.2", {NAME: solved(NAME)})
    return course


def test_a_hand_in_that_was_interpreted_is_run_again(course):
    def graded(env):
        said = cutecamp("cohort", "grade", course.root, env=env)
        stored = course.root / ".cutecamp-cohort/verdicts/ann/day0.json"
        return said, json.loads(stored.read_bytes())["exercises"][NAME]["checks"]["correct"]

    correct, speed = catalog.exercise(NAME).checks
    said, verdict = graded(NO_GPU)
    assert (verdict["status"], verdict.get("gpu")) == ("passed", None), said
    assert course.scores() == {"ann": (correct.points, speed.points)}
    said, verdict = graded(None)
    assert verdict["status"] == "passed" and verdict["gpu"], said
    assert course.scores() == {"ann": (correct.points + speed.points, 0)}, said


def test_pending_runs_a_learners_interpreted_answer_again(course, tmp_path):
    (tmp_path / "work/.cutecamp").mkdir(parents=True)
    [handed_in] = course.root.glob("submitted/ann/day0/0.2*")
    lab = handed_in.rename(tmp_path / "work" / handed_in.name)

    def checked(*options, env=None):
        cutecamp("check", lab, "--exercise", NAME, *options, env=env)
        [stored] = (tmp_path / "work/.cutecamp/results" / NAME).glob("*.json")
        return json.loads(stored.read_bytes())["checks"]["correct"]

    assert not checked(env=NO_GPU).get("gpu")
    verdict = checked("--pending")
    assert verdict["status"] == "passed" and verdict["gpu"]
