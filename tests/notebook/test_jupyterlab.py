"""A learner does an exercise in real JupyterLab in Chromium, without a GPU.

Screenshots are left in the test's temporary folder; pytest's `--basetemp` chooses where that is.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress

import pytest
import variants

from cutecamp.core import catalog
from cutecamp.core.answer import reference_text
from cutecamp.storage.workspace import START_PAGE

EXERCISE = catalog.exercise("triton-matmul")
LAB = f"exercises/day0/{EXERCISE.lab}.ipynb"
PATIENCE_SECONDS = 180
BROWSERS = ("chromium", "chromium-browser", "google-chrome")
NOTEBOOK = "window.jupyterapp?.shell.currentWidget"


@pytest.fixture
def chromium():
    program = next(filter(None, map(shutil.which, BROWSERS)), None)
    if program is None:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"needs Chromium: none of {', '.join(BROWSERS)} is on the path")
    return program


@pytest.fixture
def page(chromium, address):
    """Closed before the server stops, so that it does not reconnect to kernels as they end."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1400, "height": 1000})
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.goto(address)
        yield page
        browser.close()


@pytest.fixture
def address(tmp_path):
    """Runs `cutecamp lab` in a new home folder. Gives the page that it would open a browser on."""
    opened, browser, log = tmp_path / "opened", tmp_path / "browser", tmp_path / "jupyter.log"
    browser.write_text(f'#!/bin/sh\necho "$1" > "{opened}.new" && mv "{opened}.new" "{opened}"\n')
    browser.chmod(0o755)
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("JUPYTER", "XDG_"))}
    environment |= {"HOME": str(tmp_path), "BROWSER": str(browser), "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, "-m", "cutecamp", "lab", "--LabApp.expose_app_in_browser=True"]
    with log.open("w") as output:
        server = subprocess.Popen(
            command,
            cwd=tmp_path,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not opened.exists():
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield opened.read_text().strip()
    finally:
        server.terminate()
        with suppress(subprocess.TimeoutExpired):
            server.wait(30)
        server.kill()  # Its kernels end when it does.
        server.wait()


def wait_for_notebook(page, path):
    """The "idle" light shows before there is a kernel, and cells that are run then are dropped."""
    page.wait_for_function(
        f"""path => {NOTEBOOK}?.context?.path === path
        && {NOTEBOOK}.sessionContext.session?.kernel?.status === 'idle'""",
        arg=path,
    )
    page.locator("#jupyterlab-splash").wait_for(state="detached")


def scroll_to(page, kind, text):
    """JupyterLab draws only the cells in view, so its own model has to find the others."""
    panel = page.evaluate(
        f"""async ([kind, text]) => {{
            const cells = {NOTEBOOK}.content;
            const index = cells.widgets.findIndex(
                ({{model}}) => model.type === kind && model.sharedModel.source.includes(text));
            if (index < 0) throw new Error(`No ${{kind}} cell has ${{text}}`);
            cells.activeCellIndex = index;
            await cells.scrollToItem(index, 'start');
            return {NOTEBOOK}.id;
        }}""",
        [kind, text],
    )
    return page.locator(f"[id='{panel}'] .jp-Cell.jp-mod-active")


def run_cell(page, text, new_text=None):
    cell = scroll_to(page, "code", text)
    cell.locator(".cm-content").click()
    if new_text:
        page.keyboard.press("Control+a")
        page.keyboard.insert_text(new_text)
    count = f"{NOTEBOOK}.content.activeCell.model.executionCount"
    before = page.evaluate(count)
    page.keyboard.press("Control+Enter")
    page.wait_for_function(f"before => {count} > before", arg=before or 0)
    return cell


def check(page, answer=None):
    magic = f"%%answer {EXERCISE.id}\n"
    run_cell(page, magic, answer and magic + answer)
    cell = run_cell(page, f'cutecamp.check("{EXERCISE.id}")')
    card = cell.locator(".cutecamp-card:not(.cutecamp-working)")
    card.scroll_into_view_if_needed()
    return card


def test_a_learner_fails_a_check_and_then_passes_it(page, tmp_path):
    wait_for_notebook(page, START_PAGE)
    page.screenshot(path=tmp_path / "1-start.png")

    scroll_to(page, "markdown", LAB).locator(f"a[href*='{LAB}']").first.click()
    wait_for_notebook(page, LAB)
    page.screenshot(path=tmp_path / "2-lab.png")
    assert run_cell(page, "%load_ext cutecamp").locator(".cm-lineNumbers").is_visible()
    card = check(page)
    page.screenshot(path=tmp_path / "3-untouched.png")
    assert "cutecamp-not_attempted" in card.get_attribute("class"), card.inner_text()

    (wrong,) = (
        v for v in variants.everything() if (v.exercise, v.name) == (EXERCISE.id, "part unwritten")
    )
    card = check(page, wrong.text)
    page.screenshot(path=tmp_path / "4-failed.png")
    assert "cutecamp-failed" in card.get_attribute("class"), card.inner_text()
    assert "never written" in card.inner_text()
    assert card.locator("img").evaluate("img => img.decode().then(() => img.naturalWidth)") > 100

    card = check(page, reference_text(EXERCISE))
    page.screenshot(path=tmp_path / "5-passed.png")
    assert "correct 8/8\npassed" in card.inner_text()
    assert "speed –/2\nnot measured" in card.inner_text()

    with page.expect_response(lambda r: r.request.method == "PUT" and LAB in r.url):
        page.keyboard.press("Control+s")
    saved = tmp_path / "cutecamp-workspace" / LAB
    command = ["check", saved, "--exercise", EXERCISE.id, "--pending", "--json"]
    result = subprocess.run(
        [sys.executable, "-m", "cutecamp", *command],
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        check=True,
    )
    assert json.loads(result.stdout)["exercises"][0]["score"] == 8
