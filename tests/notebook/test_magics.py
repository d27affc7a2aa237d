"""The magics in a real kernel, under a front end that sends it only the cell to run."""

import shutil
from pathlib import Path

import pytest
from jupyter_client.manager import start_new_kernel

from cutecamp import notebook
from cutecamp.core import catalog
from cutecamp.core.answer import reference_text
from cutecamp.storage.workspace import Workspace

pytestmark = pytest.mark.slow
ID = "layout-offset"
RIGHT = reference_text(catalog.exercise(ID))
ANSWER, CHECK = f"%%answer {ID}\n", f'cutecamp.check("{ID}")'


class Kernel:
    def __init__(self, folder):
        self.manager, self.client = start_new_kernel(cwd=folder, startup_timeout=180)

    def run(self, text, interrupt_at=None):
        """All that the cell shows in the end, as plain text."""
        shown = {}

        def collect(message):
            content = message["content"]
            text = content.get("text") or content.get("data", {}).get("text/plain", "")
            if message["msg_type"] == "error":
                text = f"TRACEBACK {content['ename']}: {content['evalue']}"
            shown[content.get("transient", {}).get("display_id", len(shown))] = text
            if interrupt_at and interrupt_at in text:
                self.manager.interrupt_kernel()

        reply = self.client.execute_interactive(text, output_hook=collect, timeout=300)
        self.status = reply["content"]["status"]
        return "".join(shown.values())


@pytest.fixture
def workspace(tmp_path):
    workspace = Workspace(tmp_path / "workspace")
    workspace.fill()
    return workspace


@pytest.fixture
def kernel(workspace, tmp_path, monkeypatch):
    """With the start-up file that the wheel installs, and with no cell run yet."""
    startup = tmp_path / "ipython/profile_default/startup"
    shutil.copytree(Path(notebook.__file__).with_name("startup"), startup)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    kernel = Kernel(workspace.root / "exercises/day1")
    yield kernel
    kernel.client.stop_channels()
    kernel.manager.shutdown_kernel(now=True)


def test_a_new_kernel_says_what_to_run_and_shows_what_it_graded(kernel):
    assert "Day 0" in kernel.run("%progress")
    assert f"Run the cell that begins `%%answer {ID}`" in kernel.run(CHECK)
    assert kernel.run(f"# Mine.\n{ANSWER}{RIGHT}") == ""
    assert "ZeroDivisionError" in kernel.run("%%helpers\nunused = 1 / 0")
    card = kernel.run(CHECK)
    assert "passed: 2 of 2" in card
    assert "as you last ran it" in card and RIGHT.splitlines()[-1].strip() in card
    assert "unused" not in card

    moved = kernel.run("from cutecamp_tools.bank_figures import draw_access")
    assert "`draw_access` is now in `cutecamp_tools.figures.day1.bank_figures`" in moved

    assert "run that cell first" in kernel.run(f"{ANSWER}{RIGHT}\noffset = shared(offset)")
    assert "If `shared` is defined in a `%%helpers` cell" in kernel.run(CHECK)
    kernel.run("%%helpers\ndef shared(function):\n    return function")
    assert "passed: 2 of 2" in kernel.run(CHECK)

    kernel.run(f"{ANSWER}x = 1")
    card = kernel.run(CHECK)
    assert "failed: 0 of 2" in card and f"cutecamp reset {ID}" in card

    kernel.run(f"{ANSWER}{RIGHT}\ndef offset(*_):\n    while True:\n        pass")
    card = kernel.run(CHECK, interrupt_at="correct:")
    assert card.endswith("the check stopped, with no verdict. You interrupted it.")
    assert kernel.status == "error"  # So that the cells queued after it don't run.


def test_an_unwritable_store_and_a_damaged_lab_are_told_in_a_sentence(kernel, workspace):
    kernel.run(f"{ANSWER}{RIGHT}")
    workspace.store.folder.write_text("a file, so that no folder can be made")
    card = kernel.run(CHECK)
    assert "passed: 2 of 2" in card and "not saved" in card
    (workspace.root / "cut.ipynb").write_text('{"cells": [')
    report = kernel.run("%progress")
    assert "cut.ipynb is not a notebook" in report and "Day 0" in report
    assert "TRACEBACK" not in card + report + kernel.run("%ladder")
