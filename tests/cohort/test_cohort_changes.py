"""What changes in the middle of a term: labs, pass marks, deadlines and the submissions."""

import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import nbformat
import pytest
from cohorts import Course, solved
from nbconvert import HTMLExporter

from cutecamp.cohort.workers import saved
from cutecamp.core import catalog, content
from cutecamp.core.results import Verdict
from cutecamp.notebook import marking

pytestmark = pytest.mark.slow

LAB, QUESTION, REPLY = "0.1-the-machine", "0.9-your-measurements", "day0-measurements"
ROOFLINE = {"roofline": solved("roofline")}


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    return Course.create(tmp_path_factory.mktemp("gpu-101"), "id\nann\n007\n", ["0.1"])


@pytest.fixture
def course(template, tmp_path):
    return Course(shutil.copytree(template.root, tmp_path / "moved"))


def mark_reply(course, score):
    with course.gradebook() as book:
        grade = book.find_grade(REPLY, QUESTION, "day0", "ann")
        grade.manual_score, grade.needs_manual_grade = score, False
        book.db.commit()


def test_a_reply_keeps_its_picture_and_a_rewritten_one_is_pointed_out(course):
    path = course.submit("ann", "0.9", {REPLY: "![a](attachment:a.png) ![b](attachment:lost.png)"})
    notebook = json.loads(path.read_bytes())
    notebook["cells"][1]["attachments"] = {"a.png": {"image/png": "AAAA"}}
    path.write_text(json.dumps(notebook))
    course.grade()
    assert 'src="data:image/png;base64,AAAA"' in course.feedback("ann", "0.9")
    page, _ = HTMLExporter().from_filename(course.root / "autograded/ann/day0" / path.name)
    assert "data:image/png;base64,AAAA" in page
    mark_reply(course, 4)
    assert "has changed" not in course.grade()
    course.submit("ann", "0.9", {REPLY: "Second thoughts."})
    assert f"`{REPLY}` has changed since you graded it" in course.grade()
    with course.gradebook() as book:
        grade = book.find_grade(REPLY, QUESTION, "day0", "ann")
        assert (grade.score, grade.needs_manual_grade) == (4, True)


def test_a_lab_is_dropped_and_brought_back_after_grading_began(course, tmp_path):
    course.submit("ann", "0.1", ROOFLINE)
    course.grade()
    mark_reply(course, 4)
    question = (source := course.root / "source/day0") / f"{QUESTION}.ipynb"
    question.rename(tmp_path / "question")
    assert "manual grade or comment for ann" in course.grade(code=2)
    (tmp_path / "question").rename(question)
    (source / f"{LAB}.ipynb").rename(tmp_path / "lab")
    course.grade()
    assert [course.export()["ann"][column] for column in ("score", "max_score")] == ["4", "5"]
    assert not (course.root / f"autograded/ann/day0/{LAB}.ipynb").exists()
    assert "Nothing in this file was graded" in course.feedback("ann", "0.1")
    (tmp_path / "lab").rename(source / f"{LAB}.ipynb")
    assert "0 to grade" in course.grade()
    assert course.scores()["ann"] == (7, 0)


def test_a_dropped_exercise_leaves_no_cell_that_uses_it():
    lab = nbformat.read(content.lab_path("solutions", LAB), as_version=4)
    before = marking.exercise_ids(lab)
    marking.remove(lab, "occupancy", LAB)
    assert marking.exercise_ids(lab) == [name for name in before if name != "occupancy"]
    starts = [cell.source.partition("\n")[0] for cell in lab.cells]
    assert "%%worker roofline" in starts and "%%worker occupancy" not in starts


def test_a_new_pass_mark_voids_only_the_verdict_on_speed():
    exercise = catalog.exercise("triton-matmul")
    checks = saved.save(exercise, (Verdict(c, "passed", "", gpu="H100") for c in exercise.checks))
    *others, speed = exercise.checks
    changed = replace(exercise, checks=(*others, replace(speed, fixed_mark=0.9)))
    statuses = {kind: verdict.status for kind, verdict in saved.restore(changed, checks).items()}
    assert statuses == {"correct": "passed", "speed": "not_measured"}


def test_misplaced_work_is_read_or_named_and_an_extension_lifts_the_penalty(course):
    course.configure("nbgrader_config.py", "c.LateSubmissionPlugin.penalty_method = 'zero'")
    path = course.submit("ann", "0.1", ROOFLINE)
    path.rename(f"{path}.json")
    path.with_name("rest.zip").touch()
    path.with_name("timestamp.txt").write_text("2027-02-02 10:00:00 UTC")
    course.submit("7", "0.1", ROOFLINE)
    (course.root / "submitted/loose.ipynb").touch()
    with course.gradebook() as book:
        book.update_or_create_assignment("day0", duedate="2027-02-01 17:00 UTC")
    printed = course.grade()
    assert all(text in printed for text in ("rest.zip", "If it is 007's", "loose.ipynb"))
    assert course.export()["ann"]["late_penalty"] == "3"
    with course.gradebook() as book:
        book.grant_extension("day0", "ann", days=1)
    course.grade()
    assert course.scores() == {"ann": (3, 0), "007": (0, 0)}


def test_stock_autograde_reads_a_renamed_notebook_beside_a_truncated_one(course):
    path = course.submit("ann", "0.1", ROOFLINE)
    path.with_name("lab (1).ipynb").write_text(path.read_text(), encoding="utf-8-sig")
    path.unlink()
    course.submit("ann", "0.9", {}).write_text('{"cells": [')
    assert f"{QUESTION}.ipynb is not a notebook" in course.nbgrader("autograde", "day0")
    assert course.scores()["ann"] == (3, 0)


def test_a_locked_gradebook_is_named(course):
    course.submit("ann", "0.1", {})
    url = f"sqlite:///{course.root}/gradebook.db?timeout=0"
    course.configure("nbgrader_config.py", f"c.CourseDirectory.db_url = {url!r}")
    with closing(sqlite3.connect(course.root / "gradebook.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        assert "locked the gradebook" in course.grade(code=2)
