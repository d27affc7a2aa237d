"""formgrader and the assignment list, in Chromium, end where our commands do."""

import datetime
import getpass
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
from cohorts import Course, solved

pytestmark = pytest.mark.slow

ROSTER = 'id,last_name\nann,"<img src=x onerror=alert(1)>"\n'
LAB, QUESTION = "0.1-the-machine", "0.9-your-measurements"
TYPED = "It has 96 registers. <img src=x onerror=alert(2)>"
REPLY = f"{TYPED}\n\n| tile | fits |\n|--|--|\n| 64 | `regs < 128` |"
PATIENCE_SECONDS = 180
TOKEN = "for-this-test"


@contextmanager
def jupyter(folder, home, **environment):
    home.mkdir(exist_ok=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = [f"--port={port}", "--port-retries=0", f"--IdentityProvider.token={TOKEN}"]
    options += ["--LabApp.expose_app_in_browser=True"]
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", *options]
    with (home / "jupyter.log").open("w") as log:
        environment = os.environ | {"HOME": str(home)} | environment
        server = subprocess.Popen(command, cwd=folder, env=environment, stderr=log)
    try:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while "is running at" not in (printed := (home / "jupyter.log").read_text()):
            assert server.poll() is None and time.monotonic() < deadline, printed
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()


@pytest.fixture
def page(chromium):
    from playwright.sync_api import expect, sync_playwright

    with sync_playwright() as playwright:
        page, alerts = playwright.chromium.launch(executable_path=chromium).new_page(), []
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        expect.set_options(timeout=PATIENCE_SECONDS * 1000)
        page.on("dialog", lambda dialog: (alerts.append(dialog.message), dialog.dismiss()))
        yield page
    assert not alerts


def press(page, address, button, outcome="success"):
    page.goto(address)
    page.locator(f"#main-table tr:has(td.{button} a) td.{button} a").first.click()
    modal = page.locator("#success-modal, #error-modal")
    modal.wait_for()
    assert modal.get_attribute("id") == f"{outcome}-modal", modal.text_content()
    return modal.text_content()


def learner_hands_in(course, wheel, home):
    """From the assignment list, a renamed lab and a reply. Returns how to start their server."""
    site, workspace = home / "site", home / "workspace"
    install = ["pip", "install", "--no-deps", "--no-index", "--no-compile", "--target", site, wheel]
    environment = {"PYTHONPATH": str(site), "XDG_DATA_HOME": str(home / "data")}
    for command in (install, ["cutecamp", "lab", workspace, "--no-launch"]):
        subprocess.run([sys.executable, "-m", *command], env=os.environ | environment, check=True)
    day = workspace / "exercises/day0"
    answers = {"roofline": solved("roofline"), "occupancy": "resident_blocks = max"}
    course.submit("draft", "0.1", answers).rename(day / "my lab.ipynb")
    course.submit("draft", "0.9", {"day0-measurements": REPLY}).rename(day / f"{QUESTION}.ipynb")
    shutil.rmtree(course.root / "submitted/draft")
    (day / f"{LAB}.ipynb").unlink()
    return jupyter(workspace, home, **environment)


def open_assignment_list(page, address):
    page.goto(f"{address}/lab?token={TOKEN}")
    page.wait_for_function(
        "window.jupyterapp?.commands.hasCommand('nbgrader:open-assignment-list')"
    )
    page.evaluate(
        "async () => { await jupyterapp.restored;"
        " await jupyterapp.commands.execute('nbgrader:open-assignment-list') }"
    )


def test_a_day_run_from_the_screens_ends_as_one_run_by_commands(page, tmp_path):
    from playwright.sync_api import expect

    student = getpass.getuser()
    course = Course.create(tmp_path / "course", ROSTER.replace("ann", student), ["0.1", "0.2"])
    (exchange := tmp_path / "our exchange").mkdir()
    course.configure("nbgrader_config.py", f"c.Exchange.root = {str(exchange)!r}")
    course.configure("nbgrader_config.py", "c.Cutecamp.late_penalty_per_day = 0.5")
    with jupyter(course.root, tmp_path / "instructor") as address:
        assignments = f"{address}/formgrader/manage_assignments"
        page.goto(f"{address}/lab?token={TOKEN}", wait_until="commit")
        for folder in (course.root / "source").glob("day[1-9]"):
            folder.rmdir()
        press(page, assignments, "release")
        [wheel] = (course.root / "handout").iterdir()
        assert str(wheel) in course.run("release", "day0")

        with learner_hands_in(course, wheel, tmp_path / "learner") as theirs:
            open_assignment_list(page, theirs)
            page.locator("#fetched_assignments_list button", has_text="Submit").click()
            expect(page.locator("#submitted_assignments_list")).to_contain_text("UTC")
            page.screenshot(path=tmp_path / "assignment-list.png")
            page.goto("about:blank")

            with course.gradebook() as book:
                due = datetime.datetime.now(datetime.UTC) - datetime.timedelta(hours=1)
                book.update_or_create_assignment("day0", duedate=due)
            press(page, assignments, "collect")
            press(page, f"{address}/formgrader/manage_submissions/day0", "autograde")
            page.goto(f"{address}/formgrader/manage_submissions/day0")
            row = page.locator("#main-table tr", has_text=student)
            expect(row).to_contain_text("needs manual grading")
            expect(row).to_contain_text("<img src=x")

            next((course.root / "source/day0").glob("0.2*")).unlink()
            press(page, assignments, "assign")
            assert sorted(p.stem for p in (course.root / "release/day0").iterdir()) == [
                LAB,
                QUESTION,
            ]
            mark_by_hand(course, page, address, student, tmp_path)
            (question := course.root / f"source/day0/{QUESTION}.ipynb").rename(tmp_path / "q")
            assert "manual grade or comment" in press(page, assignments, "assign", "error")
            assert len(list((course.root / "release/day0").iterdir())) == 2
            (tmp_path / "q").rename(question)
            press(page, assignments, "generate-feedback")
            press(page, assignments, "release-feedback")

            open_assignment_list(page, theirs)
            page.locator("#submitted_assignments_list button", has_text="Fetch Feedback").click()
            expect(page.locator("#submitted_assignments_list")).to_contain_text("view feedback")
            page.goto("about:blank")

    [fetched] = (tmp_path / "learner/workspace/exercises/day0/feedback").iterdir()
    assert "3 of 3 points" in (fetched / "my lab.html").read_text()
    assert "Well put." in (fetched / f"{QUESTION}.html").read_text()
    with course.gradebook() as book:
        submission = book.find_submission("day0", student)
        assert (submission.score, submission.late_submission_penalty) == (7, 3.5)
    by_screens = course.export(), course.feedback(student, "0.1")
    course.grade("--force")
    assert (course.export(), course.feedback(student, "0.1")) == by_screens


def mark_by_hand(course, page, address, student, screenshots):
    from playwright.sync_api import expect

    with course.gradebook() as book:
        ids = {entry.name: entry.id for entry in book.find_submission("day0", student).notebooks}
    page.goto(f"{address}/formgrader/submissions/{ids[LAB]}/?index=0")
    expect(page.locator(".cutecamp-passed")).to_contain_text("3 of 3 points")
    expect(page.locator(".cutecamp-failed")).to_contain_text("resident_blocks")
    expect(page.locator("input#roofline")).to_have_attribute("placeholder", "3")

    page.goto(
        f"{address}/formgrader/submissions/{ids[QUESTION]}/?index=0", wait_until="networkidle"
    )
    expect(page.locator("body")).to_contain_text(TYPED)
    expect(page.locator("td code")).to_have_text("regs < 128")
    for field, text in (("input#day0-measurements", "4"), ("textarea.comment", "Well put.")):
        with page.expect_response(lambda response: response.request.method == "PUT"):
            page.locator(field).fill(text)
            page.locator(field).blur()
    page.screenshot(path=screenshots / "question.png")
