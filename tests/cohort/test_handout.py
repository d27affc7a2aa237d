"""The handout is the real wheel, less what learners may not have yet."""

import json
import zipfile

import pytest
from cohorts import Course
from hatchling.builders.wheel import WheelBuilder

from cutecamp.cohort import withholding
from cutecamp.core import catalog, content
from cutecamp.core.answer import reference_answer
from cutecamp.core.grading import grade
from cutecamp.gpu import calibration

pytestmark = pytest.mark.slow


def files_of(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_a_handout_has_the_wheel_s_code_the_calibration_and_no_solution(tmp_path):
    builder = WheelBuilder(str(content.ROOT))
    real = files_of(next(builder.build(directory=str(tmp_path), versions=["standard"])))
    assert {name for name in real if not name.startswith("cutecamp-")} == content.shipped().keys()

    course = Course.create(tmp_path / "course", "id\nann\n", ["0.1"])
    course.configure("nbgrader_config.py", f"c.Exchange.root = {str(tmp_path / 'none')!r}")
    entry = {"speed": {"ratio": 0.5}}
    calibration.add(calibration.path(), "L4, 58 SMs", "exercises", "triton-matmul", entry)
    course.run("release", "day0")
    [wheel] = (course.root / "handout").iterdir()
    given = files_of(wheel)

    code = {n for n in content.shipped() if not n.startswith(f"{content.IN_WHEEL}/")}
    assert all(given[name] == real[name] for name in code & given.keys())
    assert {name for name in code if not name.endswith(".py")} <= given.keys()
    assert code - given.keys() == withholding.left_out([0])
    shared = [{n.partition(".data/")[2] for n in files} for files in (real, given)]
    assert shared[0] == shared[1] and len(shared[0]) > 1
    assert not [name for name in given if "/solutions/" in name or "/course/day1/" in name]
    assert f"{content.IN_WHEEL}/outputs/day0/0.1-the-machine.json" in given
    assert not [name for name in given if "/outputs/day1/" in name]
    assert not [name for name, data in given.items() if b"BEGIN SOLUTION" in data]
    cards = json.loads(given[f"{content.IN_WHEEL}/{calibration.NAME}"])["cards"]
    assert cards["L4, 58 SMs"]["exercises"]["triton-matmul"] == entry
    needs = (
        {line for line in data.splitlines() if line.startswith(b"Requires-Dist")}
        for files in (real, given)
        for name, data in files.items()
        if name.endswith(".dist-info/METADATA")
    )
    assert next(needs) == next(needs)


def test_a_kernel_is_rehearsed_from_a_handout_that_has_no_reference_answers(monkeypatch):
    exercise = catalog.exercise("cute-axpy")
    answer = reference_answer(exercise)
    monkeypatch.setattr(content, "module_path", lambda name: None)
    [build] = (v for v in grade(exercise, answer).verdicts if v.check.kind == "build")
    assert build.status == "passed" and "Rehearsed" in build.message
