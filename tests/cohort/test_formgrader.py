"""formgrader, in Chromium, on what `cohort grade` wrote."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

from cohorts import Course, solved
from notebook.test_jupyterlab import PATIENCE_SECONDS, chromium  # noqa: F401 (a fixture)

ROSTER = 'id,last_name\nann,"<img src=x onerror=alert(1)>"\n'
REPLY = "It has 96 registers. <img src=x onerror=alert(2)>"
TOKEN = "for-this-test"


@contextmanager
def formgrader(course, home):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = [f"--port={port}", "--port-retries=0", f"--IdentityProvider.token={TOKEN}"]
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", *options]
    with (home / "jupyter.log").open("w") as log:
        environment = os.environ | {"HOME": str(home)}
        server = subprocess.Popen(command, cwd=course.root, env=environment, stderr=log)
    try:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while "is running at" not in (printed := (home / "jupyter.log").read_text()):
            assert server.poll() is None and time.monotonic() < deadline, printed
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}/formgrader"
    finally:
        server.kill()
        server.wait()


def test_an_instructor_reads_the_cards_and_grades_the_question(chromium, tmp_path):  # noqa: F811
    from playwright.sync_api import expect, sync_playwright

    course = Course.create(tmp_path / "course", ROSTER, ["0.1"])
    course.submit(
        "ann", "0.1", {"roofline": solved("roofline"), "occupancy": "resident_blocks = max"}
    )
    course.submit("ann", "0.9", {"day0-measurements": REPLY})
    course.grade()
    with course.gradebook() as book:
        lab, question = sorted(book.find_submission("day0", "ann").notebooks, key=lambda n: n.name)
        lab_id, question_id = lab.id, question.id

    with formgrader(course, tmp_path) as address, sync_playwright() as playwright:
        page, alerts = playwright.chromium.launch(executable_path=chromium).new_page(), []
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        expect.set_options(timeout=PATIENCE_SECONDS * 1000)
        page.on("dialog", lambda dialog: (alerts.append(dialog.message), dialog.dismiss()))

        page.goto(f"{address.removesuffix('formgrader')}lab?token={TOKEN}", wait_until="commit")
        page.goto(f"{address}/manage_submissions/day0")
        row = page.locator("#main-table tr", has_text="ann")
        expect(row).to_contain_text("needs manual grading")
        expect(row).to_contain_text("<img src=x")
        page.screenshot(path=tmp_path / "submissions.png")

        page.goto(f"{address}/submissions/{lab_id}/?index=0")
        expect(page.locator(".cutecamp-passed")).to_contain_text("3 of 3 points")
        expect(page.locator(".cutecamp-failed")).to_contain_text("resident_blocks")
        expect(page.locator("input#roofline")).to_have_attribute("placeholder", "3")
        page.locator(".cutecamp-failed").scroll_into_view_if_needed()
        page.screenshot(path=tmp_path / "lab.png")

        page.goto(f"{address}/submissions/{question_id}/?index=0", wait_until="networkidle")
        expect(page.locator("body")).to_contain_text(REPLY)
        for field, text in (("input#day0-measurements", "4"), ("textarea.comment", "Well put.")):
            with page.expect_response(lambda response: response.request.method == "PUT"):
                page.locator(field).fill(text)
                page.locator(field).blur()
        page.screenshot(path=tmp_path / "question.png")
    assert not alerts

    course.grade()
    assert course.scores()["ann"] == (7, 0)
    assert "Well put." in course.feedback("ann", "0.9")
