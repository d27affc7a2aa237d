"""A learner does exercises in real JupyterLab in Chromium, without a GPU.

Screenshots are left in the test's temporary folder; pytest's `--basetemp` chooses where that is.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import suppress

import pytest
import variants

from cutecamp.core import catalog, content
from cutecamp.core.answer import reference_text
from cutecamp.storage.workspace import START_PAGE

pytestmark = pytest.mark.slow
EXERCISE = catalog.exercise("triton-matmul")
LAB = f"exercises/day0/{EXERCISE.lab}.ipynb"
PATIENCE_SECONDS = 180
NOTEBOOK = "window.jupyterapp?.shell.currentWidget"


@pytest.fixture(scope="module")
def page(chromium, address):
    """Closed before the server stops, so that it does not reconnect to kernels as they end."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1400, "height": 1000})
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.goto(address)
        wait_for_notebook(page, START_PAGE)
        yield page
        browser.close()


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def address(home):
    """Runs `cutecamp lab` in a new home folder. Gives the page that it would open a browser on."""
    opened, browser, log = home / "opened", home / "browser", home / "jupyter.log"
    browser.write_text(f'#!/bin/sh\necho "$1" > "{opened}.new" && mv "{opened}.new" "{opened}"\n')
    browser.chmod(0o755)
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("JUPYTER", "XDG_"))}
    environment |= {"HOME": str(home), "BROWSER": str(browser), "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, "-m", "cutecamp", "lab", "--LabApp.expose_app_in_browser=True"]
    with log.open("w") as output:
        server = subprocess.Popen(
            command,
            cwd=home,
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


def type_in(page, text, new_text=None):
    cell = scroll_to(page, "code", text)
    cell.locator(".cm-content").click()
    if new_text:
        page.keyboard.press("Control+a")
        page.keyboard.insert_text(new_text)
    return cell


def run_cell(page, text, new_text=None):
    cell = type_in(page, text, new_text)
    count = f"{NOTEBOOK}.content.activeCell.model.executionCount"
    before = page.evaluate(count)
    page.keyboard.press("Control+Enter")
    page.wait_for_function(f"before => {count} && {count} !== before", arg=before)
    return cell


def check(page, answer=None):
    magic = f"%%answer {EXERCISE.id}\n"
    run_cell(page, magic, answer and magic + answer)
    cell = run_cell(page, f'cutecamp.check("{EXERCISE.id}")')
    card = cell.locator(".cutecamp-card:not(.cutecamp-working)")
    card.scroll_into_view_if_needed()
    return card


def test_a_learner_fails_a_check_and_then_passes_it(page, home, tmp_path):
    page.evaluate("path => void jupyterapp.commands.execute('docmanager:open', {path})", START_PAGE)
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
    width = card.locator("img").evaluate("img => img.decode().then(() => img.naturalWidth)")
    card.locator("img").click()
    assert page.locator("dialog.cutecamp-enlarged img").bounding_box()["width"] == width > 100
    page.keyboard.press("Escape")

    advice = re.search(r"cutecamp.check\(.*, seed=\d+\)", said := card.inner_text())[0]
    page.evaluate("jupyterapp.commands.execute('notebook:insert-cell-below')")
    page.locator(".jp-Cell.jp-mod-active:visible .cm-content").click()
    page.keyboard.insert_text(advice)
    again = run_cell(page, advice).locator(".cutecamp-failed")
    assert again.inner_text().partition("Likely cause")[0] == said.partition("Likely cause")[0]

    card = check(page, reference_text(EXERCISE))
    page.screenshot(path=tmp_path / "5-passed.png")
    assert "correct 8/8\npassed" in card.inner_text()
    assert "speed –/2\nnot measured" in card.inner_text()

    with page.expect_response(lambda r: r.request.method == "PUT" and LAB in r.url):
        page.keyboard.press("Control+s")
    saved = home / "cutecamp-workspace" / LAB
    command = ["check", saved, "--exercise", EXERCISE.id, "--pending", "--json"]
    result = subprocess.run(
        [sys.executable, "-m", "cutecamp", *command],
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        check=True,
    )
    assert json.loads(result.stdout)["exercises"][0]["score"] == 8


class Lab:
    """Lab 1.1, open at `layout-offset`, with no cell run yet."""

    ID, PATH = "layout-offset", "exercises/day1/1.1-layout-algebra.ipynb"
    MAGIC, CHECK = f"%%answer {ID}\n", f'cutecamp.check("{ID}")'
    RIGHT = reference_text(catalog.exercise(ID))

    def __init__(self, page, home):
        self.page, self.home, self.file = page, home, home / "cutecamp-workspace" / self.PATH
        shutil.copy(content.ROOT / self.PATH, self.file)
        self.command("docmanager:open", path=self.PATH)
        wait_for_notebook(page, self.PATH)

    def command(self, name, **arguments):
        run = "async ([name, given]) => void await jupyterapp.commands.execute(name, given)"
        self.page.evaluate(run, [name, arguments])

    def texts(self):
        return self.page.evaluate(f"{NOTEBOOK}.model.sharedModel.cells.map(cell => cell.source)")

    def wait_for(self, text):
        cells = f"{NOTEBOOK}.model.sharedModel.cells"
        self.page.wait_for_function(f"text => {cells}.some(c => c.source === text)", arg=text)

    def add_below(self, text, new_text):
        scroll_to(self.page, "code", text)
        self.command("notebook:insert-cell-below")
        self.page.locator(".jp-Cell.jp-mod-active:visible .cm-content").click()
        self.page.keyboard.insert_text(new_text)

    def answer(self, text):
        type_in(self.page, "def flatten(", text)

    def run(self, text):
        cell = run_cell(self.page, text)
        self.page.wait_for_function(f"{NOTEBOOK}.sessionContext.session.kernel.status === 'idle'")
        return cell.locator(".jp-OutputArea").inner_text()

    def start_check(self):
        cell = type_in(self.page, self.CHECK)
        self.page.keyboard.press("Control+Enter")
        cell.locator(".cutecamp-working", has_text="correct:").wait_for()
        return cell

    def restart(self):
        self.page.evaluate(f"{NOTEBOOK}.sessionContext.restartKernel()")
        wait_for_notebook(self.page, self.PATH)
        self.command("notebook:clear-all-cell-outputs")

    def terminal(self, *arguments):
        environment = os.environ | {"HOME": str(self.home), "CUDA_VISIBLE_DEVICES": ""}
        command = [sys.executable, "-m", "cutecamp", *arguments]
        done = subprocess.run(
            command, env=environment, cwd=self.home, capture_output=True, text=True
        )
        return done.stdout + done.stderr


@pytest.fixture
def lab(page, home):
    yield Lab(page, home)
    page.evaluate(
        f"""async () => {{
            const panel = {NOTEBOOK};
            await panel.context.save();
            await panel.sessionContext.shutdown();
            panel.dispose();
        }}"""
    )


def test_a_check_grades_what_is_on_screen(page, lab):
    passed = "passed: 2 of 2"
    lab.answer(lab.MAGIC + lab.RIGHT)
    card = lab.run(lab.CHECK)
    assert passed in card and "as you last ran it" not in card
    wrong = lab.RIGHT.rpartition("return ")[0] + "return -999"
    for first_lines in (lab.MAGIC, "", "%%answr layout-offset\n", f"# Mine.\n{lab.MAGIC}"):
        lab.answer(first_lines + wrong)
        assert "failed: 0 of 2" in lab.run(lab.CHECK), first_lines
    assert "Error" not in lab.run("# Mine.")

    # Split in two, with a helper that it uses and a broken one that it does not.
    top, _, bottom = lab.RIGHT.partition("def offset(")
    lab.answer(lab.MAGIC + top.replace("from typing import Any", ""))
    lab.add_below("def flatten(", f"def offset({bottom}")
    lab.add_below("%load_ext", "%%helpers\nfrom typing import Any")
    assert passed in lab.run(lab.CHECK)
    lab.add_below(lab.CHECK, "%%helpers\nunused = 1 / 0")
    assert passed in lab.run(lab.CHECK)
    assert "  2 of " in lab.run("%progress").splitlines()[1]
    assert passed in lab.terminal("check", lab.file, "--exercise", lab.ID)

    for cell, shown in ((lab.CHECK, passed), ("%progress", "  2 of "), ("def flatten(", "")):
        lab.restart()
        output = lab.run(cell)
        assert shown in output and "Error" not in output, cell
    assert "Run All Above" in lab.run("draw(Layout(((2, 2)")

    type_in(page, "def offset(", "def offset(*_):\n    return 0")
    assert "  0 of " in lab.run("%progress").splitlines()[1]


def test_a_check_that_is_stopped_says_so(page, lab):
    lab.answer(f"{lab.MAGIC}def flatten(*_):\n    while True:\n        pass\noffset = flatten")
    cell = lab.start_check()
    lab.command("notebook:interrupt-kernel")
    cell.locator(".cutecamp-stopped").wait_for()
    wait_for_notebook(page, lab.PATH)
    assert cell.locator(".jp-OutputArea").inner_text().strip().endswith("You interrupted it.")
    assert not cell.locator("progress").count()

    cell = lab.start_check()
    page.evaluate(f"{NOTEBOOK}.sessionContext.restartKernel()")
    cell.get_by_text("The check stopped with its kernel").wait_for()
    assert not cell.locator("progress").count()


def test_an_open_lab_follows_a_reset_and_a_renewal(page, lab, tmp_path):
    (starter,) = (text for text in lab.texts() if text.startswith(lab.MAGIC))
    lab.answer(f"{lab.MAGIC}saved = 1")
    assert f"!cutecamp reset {lab.ID}" in lab.run(lab.CHECK)
    page.screenshot(path=tmp_path / "erased.png")
    type_in(page, "saved = 1", f"{lab.MAGIC}unsaved = 2")
    lab.add_below(lab.CHECK, f"!cutecamp reset {lab.ID}")
    assert "old-answers" in lab.run("!cutecamp reset")
    lab.wait_for(starter)
    assert any(text.endswith("unsaved = 2") for text in lab.texts())
    assert (lab.file.parents[2] / f"old-answers/{lab.ID}-1.py").read_text() == "saved = 1\n"
    assert "Still to fill in" in lab.run(lab.CHECK)

    page.wait_for_function(f"!{NOTEBOOK}.model.dirty")
    type_in(page, "!cutecamp reset", "typed = 3")
    on_disk = json.loads(lab.file.read_bytes())
    on_disk["cells"][0]["source"] = "# Renewed"
    lab.file.write_text(json.dumps(on_disk))
    page.evaluate(f"{NOTEBOOK}.context.save()")
    saved = ["".join(cell["source"]) for cell in json.loads(lab.file.read_bytes())["cells"]]
    assert saved == lab.texts() and {"# Renewed", "typed = 3", starter} <= set(saved)
    assert not page.locator(".jp-Dialog").count()


@pytest.fixture
def laptop(page):
    """Opens notebooks on a small screen, and closes them afterwards."""
    size, opened = page.viewport_size, []
    page.set_viewport_size({"width": 1280, "height": 800})

    def show(path):
        page.evaluate("path => void jupyterapp.commands.execute('docmanager:open', {path})", path)
        wait_for_notebook(page, path)
        opened.append(page.evaluate_handle(NOTEBOOK))

    yield show
    for panel in opened:
        panel.evaluate("async panel => { await panel.sessionContext?.shutdown(); panel.dispose() }")
    page.set_viewport_size(size)


def test_a_lab_is_told_from_its_lesson(page, laptop):
    word = "label => getComputedStyle(label, '::before').content"
    for folder, expected in (("course", '"Lesson "'), ("exercises", '"Lab "')):
        laptop(f"{folder}/day1/1.3-atoms.ipynb")
        tab = page.locator(".lm-DockPanel-tabBar .lm-mod-current .lm-TabBar-tabLabel")
        assert tab.evaluate(word) == expected


@pytest.mark.parametrize(("name", "word"), [("glossary", "swizzle"), ("debugging", "barrier")])
def test_searching_a_reference_page_leaves_it_rendered(page, laptop, name, word, tmp_path):
    laptop(f"course/reference/{name}.ipynb")
    page.locator(".jp-Notebook:visible h1").click()
    page.keyboard.press("Control+f")
    page.locator(".jp-DocumentSearch-input:visible").first.fill(word)
    counter = page.locator(".jp-DocumentSearch-index-counter:visible")
    counter.get_by_text("1/").wait_for()
    page.keyboard.press("Enter")
    counter.get_by_text("2/").wait_for()
    match = "[...CSS.highlights.get('cutecamp-match')][0]"
    assert page.evaluate(f"{match}.toString()").lower() == word
    assert 0 < page.evaluate(f"{match}.getBoundingClientRect().bottom") < 800
    page.screenshot(path=tmp_path / "search.png")
    assert page.evaluate(f"{NOTEBOOK}.content.widgets.every(cell => cell.rendered !== false)")


def test_a_slider_has_its_picture_before_and_after_its_kernel(page, laptop, tmp_path):
    lesson, slider = "course/day6/6.2-stream-k.ipynb", "@interact("
    laptop(lesson)
    cell = scroll_to(page, "code", slider)
    assert cell.locator(".jp-OutputArea img").evaluate("img => img.naturalWidth") > 100
    page.evaluate("jupyterapp.commands.execute('notebook:run-all-above')")
    picture = run_cell(page, slider).locator(".jupyter-widgets img")
    picture.wait_for()
    assert (
        page.locator(".jp-mod-active:visible .jp-OutputArea").first.bounding_box()["height"] < 640
    )
    page.evaluate(
        f"""async () => {{
            const panel = {NOTEBOOK};
            await panel.context.save();
            await panel.sessionContext.shutdown();
            panel.dispose();
        }}"""
    )
    laptop(lesson)
    scroll_to(page, "code", slider).locator(".jupyter-widgets img").wait_for()
    page.screenshot(path=tmp_path / "slider.png")
    assert "model not found" not in page.locator(".jp-mod-active:visible").first.inner_text()
