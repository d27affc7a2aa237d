"""What the report tells an instructor, and the way from a learning system and back to it."""

import csv
import re
import zipfile

import pytest
from bs4 import BeautifulSoup
from cohorts import Course, solved

from cutecamp.cohort.pages import likeness
from cutecamp.cohort.pages.report import Day, Report
from cutecamp.cohort.records import Mark, Record
from cutecamp.notebook import cells

LAB, QUESTION, REPLY = "0.1-the-machine", "0.9-your-measurements", "day0-measurements"


def shape(text):
    return likeness.shape(cells.assemble([], text), "def f():\n    raise NotImplementedError()")


def test_answers_are_alike_apart_from_names_and_comments_if_long_enough():
    public = solved("occupancy")
    renamed = "# All my own work.\n" + re.sub(r'(?<!["\w])threads\b', "t", public)
    assert renamed != public and shape(renamed) == likeness.public_shape("occupancy")
    assert shape(public.replace("min(", "max(")) not in ("", shape(public))
    assert shape("def f(n):\n    return (n + 31) // 32") == ""


def test_unmeasured_points_make_no_exercise_hard_and_put_nobody_behind():
    report = Report({name: name for name in ("absent", "failed", "passed")}, {"day0": Day()})
    for state, score, unmeasured in (("passed", 3, 0), ("failed", 0, 0), ("not_measured", 0, 3)):
        mark = Mark(LAB, "roofline", state, score, 3, True, False, unmeasured, unmeasured)
        report.add(Record(state, "day0", [mark]))
    assert report.exercises["roofline"].rate == 0.5
    assert [student for _, student in report.behind()] == ["absent", "failed"]
    assert (report.absent(), report.needs_gpu) == ({"day0": ["absent"]}, {"day0": 3})


@pytest.mark.slow
def test_from_canvas_to_the_report_and_back(tmp_path):
    roster = "Student,ID,SIS Login ID,Section\n"
    roster += '"Lee, Ann",11,ann,A\n"<b>Ng, Bo",12,bob,A\n"=Cy",13,cy,A\n'
    course = Course.create(tmp_path / "course", roster, ["0.1"])
    right = {"occupancy": solved("occupancy")}
    with zipfile.ZipFile(download := tmp_path / "submissions.zip", "w") as archive:
        for prefix, lab, answers in (
            ("leeann_11_1", "0.1", right),
            ("leeann_11_2", "0.9", {REPLY: "With `regs < 128`."}),
            ("ngbo_LATE_12_3", "0.1", right | {"roofline": "matmul_cost = time_floor = max"}),
        ):
            path = course.submit(".draft", lab, answers)
            archive.write(path, f"{prefix}_{path.name}")
    assert "2 imported" in course.run("import", "day0", download)
    assert "bob/day0: Canvas marks this as late" in course.grade()
    (course.root / "submitted/bob/day0/timestamp.txt").write_text("2001-01-01 12:00 UTC")
    course.configure("nbgrader_config.py", "c.Cutecamp.late_penalty_per_day = 0.5")
    with course.gradebook() as book:
        book.update_or_create_assignment("day0", duedate="2001-01-01 10:00 UTC")
    course.mark("bob", LAB, "roofline", 3)
    course.grade("--feedback-only")

    page = BeautifulSoup((course.root / "report.html").read_text(), "html.parser")
    links = {a["href"].partition("#")[0] for a in page.select(".grid a")}
    assert len(links) == 6 and all((course.root / link).is_file() for link in links)
    text = " ".join(page.get_text(" ").split())
    for expected in (
        "Handed in nothing day0 : =Cy (cy)",
        "<b>Ng, Bo (bob) day0 2 hours 3",
        f"{QUESTION}: Lee, Ann (ann)",
        "roofline 50%",
        "occupancy the public solution Lee, Ann (ann), <b>Ng, Bo (bob)",
    ):
        assert expected in text
    for name in ("index", "0.1"):
        assert re.search(
            r"<b>3 of \d+ points</b>, which is 6 less\s+3", course.feedback("bob", name)
        )

    assert "5 points across the class are not marked" in course.run("export", "--format=canvas")
    header, possible, *rows = csv.reader(course.stdout.splitlines())
    assert header == ["Student", "ID", "SIS User ID", "SIS Login ID", "Section", "day0"]
    assert possible[0].strip() == "Points Possible"
    assert (rows[0], rows[2]) == (
        ["Lee, Ann", "11", "", "ann", "", "3"],
        ["'=Cy", "13", "", "cy", "", "0"],
    )
    course.run("export", "--format=moodle")
    rows = csv.DictReader(course.stdout.splitlines())
    assert {row["Username"]: row["day0"] for row in rows} == {"ann": "3", "bob": "3", "cy": "0"}
