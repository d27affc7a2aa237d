"""Off the usual path, each grade is still right, or the instructor is told why not."""

import csv
import json
import os
import shutil

import nbformat
import pytest
import released
from cohorts import SANDBOX_FLAGS, Course, solved

from cutecamp.notebook import marking

pytestmark = pytest.mark.slow

LAB, QUESTION, REPLY = "0.1-the-machine", "0.9-your-measurements", "day0-measurements"
ROOFLINE = {"roofline": solved("roofline")}
CONFIG, SETTINGS = "nbgrader_config.py", "syllabus/settings.toml"
PLUGIN = """
from nbgrader.plugins import BasePlugin

class PerHour(BasePlugin):
    def late_submission_penalty(self, student_id, score, total_seconds_late):
        return round(total_seconds_late / 3600)
"""


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    return Course.create(tmp_path_factory.mktemp("gpu-101"), "id\nann\nbob\ncy\n", ["0.1"])


@pytest.fixture
def course(template, tmp_path):
    return Course(shutil.copytree(template.root, tmp_path / "course"))


@pytest.mark.skipif(bool(SANDBOX_FLAGS), reason="bubblewrap can't start here")
def test_nbgrader_autograde_hides_the_exchange_and_refuses_without_a_sandbox(course, tmp_path):
    (essay := tmp_path / "shown/exchange/essay").parent.mkdir(parents=True)
    essay.touch()
    course.configure(CONFIG, f"c.Exchange.root = {str(essay.parent)!r}")
    probe = f"import os\nprint('sees', os.path.exists({str(essay)!r}))\n"
    course.submit("ann", "0.1", {"roofline": probe + solved("roofline")})
    (fake := tmp_path / "bwrap").write_text("#!/bin/sh\necho 'No permissions' >&2\nexit 1\n")
    fake.chmod(0o755)
    broken = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert "can't be sandboxed" in course.nbgrader("autograde", "day0", code=1, env=broken)
    assert not (course.root / "autograded").exists()
    course.nbgrader("autograde", "day0", env=os.environ | {"PYTHONPATH": str(tmp_path / "shown")})
    assert "sees False" in course.feedback("ann", "0.1")
    course.configure(CONFIG, "c.Cutecamp.sandbox = False")
    course.nbgrader("autograde", "day0", "--force", env=broken)
    assert "sees True" in course.feedback("ann", "0.1")


def test_one_learner_s_trouble_stays_theirs(course, tmp_path):
    (exchange := tmp_path / "exchange").mkdir()
    course.configure(CONFIG, f"c.Exchange.root = {str(exchange)!r}")
    half_a_pair = 'raise ValueError(b"\\xe9".decode(errors="surrogateescape"))\n'
    course.submit("ann", "0.1", {"roofline": half_a_pair + solved("roofline")})
    for student in ("bob", "cy", "dee", "eve"):
        course.submit(student, "0.1", ROOFLINE)
    stored = course.root / ".cutecamp-cohort/verdicts"
    for student, text in {
        "bob": '{"exercises": {"roofl',
        "cy": '{"version": 99}',
        "dee": '{"version": 2, "exercises": {"roofline": [1]}}',
    }.items():
        (stored / student).mkdir(parents=True)
        (stored / student / "day0.json").write_text(text)
    printed = course.grade(code=1)
    assert "bob/day0: its stored verdicts were damaged" in printed and "newer cutecamp" in printed
    assert (stored / "cy/day0.json").read_text() == '{"version": 99}'
    scores = {student: score for student, (score, _) in course.scores().items()}
    assert scores == {"ann": 0, "bob": 3, "cy": 0, "dee": 3, "eve": 3}
    assert "ValueError" in course.feedback("ann", "0.1")
    course.nbgrader("release_feedback", "day0")
    assert len(list(exchange.glob("*/feedback/*.html"))) == 4 * 3


def test_penalties_follow_due_dates_and_manual_grades_into_every_export(course):
    path = course.submit("ann", "0.1", ROOFLINE)
    course.submit("ann", "0.9", {REPLY: "96 registers."})
    path.with_name("timestamp.txt").write_text("2027-02-02 19:00:00 +0100")
    add = "db", "assignment", "add", "day0"
    assert "`CST` does not" in course.nbgrader(*add, "--duedate=2027-02-01 17:00 CST", code=1)
    course.nbgrader(*add, "--duedate=2027-02-01 18:00 +0100")
    course.configure(CONFIG, "c.Cutecamp.late_penalty_per_day = 0.1")
    course.grade()
    course.mark("ann", QUESTION, REPLY, 5)
    assert "Warning" not in course.run("export")
    assert next(csv.DictReader(course.stdout.splitlines()))["score"] == "6.4"  # 25 hours: 2 days.

    (course.root / "late.py").write_text(PLUGIN)
    course.configure(CONFIG, "c.AssignLatePenalties.plugin_class = 'late.PerHour'")
    assert "Keep one" in course.run("export", code=2)
    course.configure(CONFIG, "c.Cutecamp.late_penalty_per_day = 0")
    with course.gradebook() as book:
        book.grant_extension("day0", "ann", hours=23)
    assert course.export()["ann"]["late_penalty"] == "4"  # Two hours, on each of two notebooks.

    course.submit("ann", "0.9", {REPLY: "128 registers."})
    course.submit("bob", "0.1", ROOFLINE)
    course.configure(SETTINGS, "[exercises.occupancy]\ndrop = true")
    printed = course.nbgrader("export")
    for stale in ("points of day0", "ann/day0 is not graded as it is now", "bob/day0 is not"):
        assert stale in printed


def test_a_manual_grade_is_flagged_only_when_there_is_a_reason(course):
    def warnings():
        return [line for line in course.grade().splitlines() if line.startswith("Warning")]

    course.submit("ann", "0.1", ROOFLINE)
    course.submit("ann", "0.9", {REPLY: "96 registers."})
    course.grade()
    course.mark("ann", LAB, "roofline", 2)
    course.mark("ann", QUESTION, REPLY, 4)
    course.submit("ann", "0.1", {"roofline": f"# Tidied.\n{solved('roofline')}"})
    source = course.root / f"source/day0/{QUESTION}.ipynb"
    source.write_text(source.read_text().replace("Pick two", "Choose two"))
    course.configure(SETTINGS, "[exercises.roofline]\npoints = { correct = 1 }")
    [warning] = warnings()
    assert "manual grade of 2, above its maximum" in warning
    course.mark("ann", LAB, "roofline", 1)
    course.submit("ann", "0.9", {REPLY: "128 registers."})
    [warning] = warnings()
    assert f"`{REPLY}` has changed since" in warning
    course.mark("ann", QUESTION, REPLY, 4)
    assert not warnings()


def test_a_course_folder_of_the_last_release_opens_whole(tmp_path):
    def then(verb, *arguments):
        done = released.python("-m", "cutecamp", "cohort", verb, course.root, *arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    course = Course(tmp_path / "course")
    for day in (released.tree() / "solutions").glob("day*"):
        (course.root / "source" / day.name).mkdir(parents=True)
    (course.root / "source/day0").rmdir()
    (roster := tmp_path / "roster.csv").write_text("id,name\nann,Ann Lee\nbob,Bob\n")
    then("init", "--roster", roster)
    course.submit("ann", "0.1", ROOFLINE)
    course.submit("ann", "0.9", {REPLY: "With regs < 128."})
    course.submit("bob", "0.2", {"program-to-tile": solved("program-to-tile")})
    then("grade", *SANDBOX_FLAGS)
    course.mark("ann", QUESTION, REPLY, 4)
    course.mark("bob", "0.2-a-matmul-in-triton", "program-to-tile", 2)
    with course.gradebook() as book:
        book.find_comment(REPLY, QUESTION, "day0", "ann").manual_comment = "Well put."
        book.db.commit()
    before = then("export")
    stored = course.root / ".cutecamp-cohort/verdicts/ann/day0.json"
    message = json.loads(stored.read_text())["exercises"]["roofline"]["checks"]["correct"][
        "message"
    ]

    assert "Warning" not in course.grade("--feedback-only")
    upgraded = json.loads(stored.read_text())
    assert upgraded["version"] == 2
    assert upgraded["exercises"]["roofline"]["checks"]["correct"]["message"] == message
    assert "Warning" not in course.grade() + course.run("export")
    assert course.stdout == before
    assert "Well put." in course.feedback("ann", "0.9")

    course.configure(CONFIG, f"c.Exchange.root = {str(tmp_path / 'none')!r}")
    lab = nbformat.read(path := course.root / f"source/day0/{LAB}.ipynb", as_version=4)
    lab.cells[0].source += "\n\nOffice hours are on Monday."
    marking.remove(lab, "occupancy", LAB)
    nbformat.write(lab, path)
    assert "Renewed" in course.run("release", "day0")
    text = (course.root / f"release/day0/{LAB}.ipynb").read_text()
    assert "Office hours" in text and "%%answer occupancy" not in text
    assert "machine_pictures" in next(course.root.glob(f".*/backups/*/day0/{LAB}*")).read_text()
    assert "machine_pictures" not in text
    assert "Renewed" not in course.run("release", "day0")
