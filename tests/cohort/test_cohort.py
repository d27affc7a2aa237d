"""The instructor's flow, on exercises in plain Python so that it is quick."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import zipfile

import nbformat
import pytest
from cohorts import SANDBOX_FLAGS, Course, solved

from cutecamp.core import content

pytestmark = pytest.mark.slow

LAB, QUESTION = "0.1-the-machine", "0.9-your-measurements"
ROOFLINE, BOTH = {"roofline": solved("roofline")}, {n: solved(n) for n in ("roofline", "occupancy")}
WRONG = {"roofline": "def matmul_cost(*_): ...\ndef time_floor(*_): ..."}
SETTINGS, CONFIG = "syllabus/settings.toml", "nbgrader_config.py"
OWN_EXERCISE = """
from cutecamp.authoring import Example, Exercise, FunctionCheck

def examples(rng):
    for threads in rng.integers(1, 1025, 10).tolist():
        yield Example("warps", (threads,), -(-threads // 32), "Round up.")

EXERCISES = [
    Exercise(
        id="warps", title="Count the warps", lab="0.1-the-machine", language="python",
        defines=("warps",), checks=(FunctionCheck(points=2, about="ten sizes", examples=examples),),
    )
]
"""
OWN_ANSWER = (
    "def warps(n):\n    ### BEGIN SOLUTION\n    return (n + 31) // 32\n    ### END SOLUTION"
)
needs_sandbox = pytest.mark.skipif(bool(SANDBOX_FLAGS), reason="bubblewrap can't start here")


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    return Course.create(tmp_path_factory.mktemp("gpu-101"), "id\nann\nbob\n", ["0.1"])


@pytest.fixture
def course(template, tmp_path):
    return Course(shutil.copytree(template.root, tmp_path / "my course"))


def run_python(folder, *arguments, **environment):
    command, environment = [sys.executable, *map(str, arguments)], os.environ | environment
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_init_prepares_every_day_and_a_second_init_only_adds(tmp_path):
    (roster := tmp_path / "roster.csv").write_text("id\nann\n")
    course = Course(tmp_path / "course")
    course.run("init", "--roster", roster)
    days = sorted(path.name for path in (content.ROOT / "exercises").iterdir())
    course.configure(SETTINGS, "# Mine.")
    roster.write_text("id,name\nbob,Bob\n")
    course.run("init", "--roster", roster)
    assert "# Mine." in (course.root / SETTINGS).read_text()
    with course.gradebook() as book:
        assert {student.id for student in book.students} == {"ann", "bob"}
        assert sorted(assignment.name for assignment in book.assignments) == days
        for day in days:
            [question] = book.find_notebook(f"{day[3]}.9-your-measurements", day).grade_cells
            assert question.cell_type == "markdown"


def test_a_bad_roster_makes_no_folder(tmp_path):
    (roster := tmp_path / "roster.csv").write_text("id\nann\nann\n")
    assert "row 3" in Course(tmp_path / "course").run("init", "--roster", roster, code=2)
    assert not (tmp_path / "course").exists()


def test_manual_grades_survive_regrading_and_no_score_goes_stale(course):
    path = course.submit("ann", "0.1", BOTH)
    course.submit("ann", "0.9", {"day0-measurements": "<b>96</b> registers."})
    course.grade()
    assert (course.scores()["ann"], course.export()["ann"]["to_review"]) == ((6, 0), "5")
    with course.gradebook() as book:
        where = "day0-measurements", QUESTION, "day0", "ann"
        assert book.find_grade(*where).needs_manual_grade
        book.find_grade(*where).manual_score, book.find_grade(*where).needs_manual_grade = 4, False
        book.find_comment(*where).manual_comment = "Good <work>."
        book.db.commit()
    course.submit("ann", "0.1", BOTH | WRONG)
    course.grade()
    assert course.scores()["ann"] == (7, 0)
    assert "Good &lt;work&gt;." in course.feedback("ann", "0.9")
    assert "1 to grade" in course.grade("--force")
    path.write_text("not a notebook")
    course.grade()
    assert (course.scores()["ann"], course.export()["ann"]["to_review"]) == ((4, 0), "0")
    with course.gradebook() as book:
        assert not book.find_grade(*where).needs_manual_grade


def test_a_killed_run_resumes(course):
    students = [f"s{number}" for number in range(5)]
    for student in students:
        course.submit(student, "0.1", ROOFLINE)
    course.grade()
    for student in students:
        course.submit(
            student,
            "0.1",
            {"occupancy": f"import time\ntime.sleep(1)\n{BOTH['occupancy']}"} | WRONG,
        )
    command = course.command("grade", "--workers", "1", *SANDBOX_FLAGS)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if line.startswith("[1/5]"))
        process.kill()
    midway = [course.scores()[student] for student in students[::4]]
    assert midway == [(3, 0), (0, 6)]
    assert "5 to grade" not in course.grade()
    assert {course.scores()[student] for student in students[::4]} == {(3, 0)}


def test_a_dask_cluster_that_loses_a_worker(course, tmp_path):
    distributed = pytest.importorskip("distributed")
    students = [f"s{number}" for number in range(6)]
    for student in students:
        course.submit(
            student, "0.1", {"roofline": f"import time\ntime.sleep(1)\n{solved('roofline')}"}
        )
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        command = course.command("grade", "--scheduler", cluster.scheduler_address, *SANDBOX_FLAGS)
        pids = client.run(os.getpid)
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            next(line for line in process.stdout if line.startswith("[1/6]"))
            while not (busy := [worker for worker, tasks in client.processing().items() if tasks]):
                assert process.poll() is None
                time.sleep(0.01)
            os.kill(pids[busy[0]], signal.SIGKILL)
            assert "[6/6]" in process.stdout.read()
        assert process.returncode == 0
    assert {score for name, score in course.scores().items() if name in students} == {(3, 0)}


def test_the_syllabus_changes_after_grading_began(course):
    course.submit("ann", "0.1", BOTH)
    course.grade()
    changes = "[exercises.occupancy]\ndrop = true\n[exercises.roofline]\npoints = { correct = 10 }"
    course.configure(SETTINGS, changes)
    (course.root / "syllabus/mine.py").write_text(OWN_EXERCISE)
    lab = nbformat.read(path := course.root / f"source/day0/{LAB}.ipynb", as_version=4)
    lab.cells += [
        nbformat.v4.new_markdown_cell("<!-- exercise warps -->"),
        nbformat.v4.new_code_cell(f"%%answer warps\n{OWN_ANSWER}"),
        nbformat.v4.new_code_cell('cutecamp.check("warps")'),
    ]
    nbformat.write(lab, path)
    before = float(course.export()["ann"]["max_score"])
    assert "0 to grade" in course.grade()
    assert float(course.export()["ann"]["max_score"]) == before - 3 + 7 + 2
    released = (course.root / f"release/day0/{LAB}.ipynb").read_text()
    assert "%%answer occupancy" not in released and "n + 31" not in released
    course.submit("bob", "0.1", {"warps": OWN_ANSWER})
    course.grade()
    assert course.scores() == {"ann": (10, 0), "bob": (2, 0)}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("[exercises.rooflime]\ndrop = true", "no exercise `rooflime`"),
        ("[exercises.roofline]\nmark = 0.5", "for a speed check"),
        ("[exercises.roofline]\npoints = 5", "`points` is a table"),
        ("[exercises.roofline]\npoints = { correct = -1 }", "whole numbers"),
        ("[exercises.roofline]\npionts = 5", "takes `drop`, `points` and `mark`"),
        ("[exercises", "Can't read"),
    ],
)
def test_a_fault_in_the_settings_is_named(course, settings, cause):
    course.configure(SETTINGS, settings)
    assert cause in course.run("export", code=2)


def test_from_release_through_the_exchange_to_feedback(course, tmp_path):
    (exchange := tmp_path / "exchange").mkdir()
    course.configure(CONFIG, f"c.Exchange.root = {str(exchange)!r}")
    course.configure(CONFIG, "c.LateSubmissionPlugin.penalty_method = 'zero'")
    course.configure(SETTINGS, "[exercises.roofline]\npoints = { correct = 10 }")
    course.run("release", "day0")
    [wheel] = (course.root / "handout").iterdir()
    names = zipfile.ZipFile(wheel).namelist()
    assert f"cutecamp/content/course/day0/{LAB}.ipynb" in names
    assert not [n for n in names if "solutions/" in n or "answers/" in n or "course/day1" in n]

    site, home = tmp_path / "site", tmp_path / "ann"
    run_python(tmp_path, "-m", "pip", "install", "--no-deps", "--no-index", "--target", site, wheel)
    path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
    learner = {"PYTHONPATH": path, "JUPYTER_DATA_DIR": str(tmp_path / "data")}
    run_python(tmp_path, "-m", "cutecamp", "lab", home, "--no-launch", **learner)
    lab = home / f"exercises/day0/{LAB}.ipynb"
    shutil.rmtree(lab.parent)
    run_python(home, "-m", "nbgrader", "fetch_assignment", "day0", **learner)
    course.submit("ann", "0.1", ROOFLINE).replace(lab)
    shutil.rmtree(course.root / "submitted/ann")
    checked = run_python(home, "-m", "cutecamp", "check", lab, "--exercise=roofline", **learner)
    assert "10 of 10 points" in checked
    run_python(home, "-m", "nbgrader", "submit", "day0", **learner)

    course.nbgrader("collect", "day0")
    [student] = (path.name for path in (course.root / "submitted").iterdir())
    assert f"{student} was not on the roster" in course.grade()
    assert course.scores()[student] == (10, 0)
    course.nbgrader("release_feedback", "day0")
    run_python(home, "-m", "nbgrader", "fetch_feedback", "day0", **learner)
    assert "10 of 10 points" in next(lab.parent.glob(f"feedback/*/{LAB}.html")).read_text()

    course.nbgrader("db", "assignment", "add", "day0", "--duedate=2001-01-01")
    course.grade()
    assert (course.scores()[student], course.export()[student]["late_penalty"]) == ((0, 0), "10")


def test_stock_autograde_agrees_and_runs_no_file_of_the_learners(course):
    folder = course.submit("ann", "0.1", BOTH | WRONG | {"cute-axpy": "def axpy(): ..."}).parent
    for module in ("cutecamp", "ipykernel_launcher", "numpy"):
        (folder / f"{module}.py").write_text(f"open({str(course.root / 'ran')!r}, 'w')")
    course.nbgrader("autograde", "day0")
    stock = course.scores()
    course.grade()
    course.nbgrader("generate_feedback", "day0", "--force")
    assert stock == course.scores() and stock["ann"][0] == 3
    assert not (course.root / "ran").exists()


@needs_sandbox
def test_an_answer_sees_no_gradebook_solution_classmate_or_network(course):
    other = course.submit("bob", "0.1", ROOFLINE)
    secrets = [other, course.root / "gradebook.db", course.root / f"source/day0/{LAB}.ipynb"]
    secrets += [content.module_path("answers.day0.roofline"), content.lab_path("solutions", LAB)]
    with socket.create_server(("127.0.0.1", 0)) as server:
        probe = (
            "import os, socket\n"
            f"print('sees', sum(map(os.path.exists, {json.dumps(list(map(str, secrets)))})))\n"
            f"print('reaches', socket.socket().connect_ex({server.getsockname()!r}) == 0)\n"
            "print('token', os.environ.get('A_TOKEN'))\n"
        )
        course.submit("ann", "0.1", {"roofline": probe + solved("roofline")})
        environment = os.environ | {"A_TOKEN": "secret"}
        course.run("grade", env=environment)
        assert "sees 0\nreaches False\ntoken None" in course.feedback("ann", "0.1")
        course.run("grade", "--force", "--no-sandbox", env=environment)
        assert "sees 5\nreaches True\ntoken secret" in course.feedback("ann", "0.1")


def test_without_a_sandbox_init_warns_and_grade_needs_the_flag(course, tmp_path):
    (fake := tmp_path / "bwrap").write_text("#!/bin/sh\necho 'No permissions' >&2\nexit 1\n")
    fake.chmod(0o755)
    broken = {"env": os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}}
    course.submit("ann", "0.1", ROOFLINE)
    assert "No permissions" in course.run("init", "--roster", course.root / "roster.csv", **broken)
    assert "--no-sandbox" in course.run("grade", code=2, **broken)
    course.run("grade", "--no-sandbox", **broken)
    assert course.scores()["ann"] == (3, 0)
