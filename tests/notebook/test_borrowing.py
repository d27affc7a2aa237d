"""`%%worker --with` brings in answers from other labs, and day 8 ends by training on them."""

import re

import nbformat
import pytest
from nbclient import NotebookClient

from cutecamp.core import catalog, content
from cutecamp.core.answer import Source
from cutecamp.core.grading import grade
from cutecamp.notebook import borrowing, cells, running
from cutecamp.storage.workspace import Workspace

PLAN, GRADIENTS, OFFSET = map(
    catalog.exercise, ("reduction-plan", "row-gradients", "layout-offset")
)


def notebook(*texts):
    return nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, texts)))


def save(workspace, exercise, *texts):
    path = workspace.root / f"exercises/day{exercise.day}/{exercise.lab}.ipynb"
    path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook(*texts), path)
    return path


def printed(source, text):
    shown, error = running.attempt([source, Source("this cell", text)], "python", None, True)
    return "".join(shown) + (error or "")


def test_answers_keep_their_own_names_and_helpers_and_the_screen_comes_first(tmp_path):
    workspace = Workspace(tmp_path)
    save(workspace, OFFSET, "%%helpers\nSIZE = 1", "%%answer layout-offset\nf = lambda: SIZE")
    save(workspace, PLAN, "%%answer reduction-plan\nf = lambda: 'saved'")
    here = cells.parse(
        notebook("%%answer reduction-plan\nSIZE = 2\nf = lambda: 1 / (SIZE - 2)").cells
    )
    source, notes = borrowing.gather([OFFSET, PLAN], here, tmp_path / "elsewhere/copy", workspace)
    assert notes == []
    said = printed(source, "for answer in yours.values():\n    print(answer.f())")
    assert said.startswith("1\nZeroDivisionError")
    assert "line 3 of your answer (`reduction-plan`)" in said


def test_missing_unfinished_and_wrong_answers_are_left_out(tmp_path):
    workspace = Workspace(tmp_path)
    blank = "%%answer row-gradients\nraise NotImplementedError()"
    lab = save(workspace, PLAN, "%%answer reduction-plan\nplan = columns = steps = max", blank)
    wanted = [PLAN, GRADIENTS, OFFSET], cells.Submission(), lab.parent, workspace
    assert printed(borrowing.gather(*wanted)[0], "print(*yours)") == "reduction-plan\n"
    grade(PLAN, cells.answer([cells.read(lab)], PLAN.id), store=workspace.store)
    source, notes = borrowing.gather(*wanted)
    assert printed(source, "print(yours)") == "{}\n"
    assert "found it wrong" in notes[0]
    assert "lab 8.1 has no finished" in notes[1] and "lab 1.1 has no finished" in notes[2]


def last_cells(cell_id):
    """What a cell of the solved lab 8.4 shows, on the reference answers of all the day's labs."""
    path = content.lab_path("solutions", "8.4-the-whole-model")
    lab = nbformat.read(path, as_version=4)
    lab.cells = [cell for cell in lab.cells if cell.id in ("setup", "train-llama-answer", cell_id)]
    NotebookClient(lab, timeout=600, resources={"metadata": {"path": path.parent}}).execute()
    outputs = lab.cells[-1].outputs
    text = "".join(output.get("text", "") for output in outputs)
    assert "image/png" in outputs[-1].get("data", {}), text
    assert "Left out" not in text
    return text


@pytest.mark.slow
def test_the_days_triton_kernels_train_a_llama_as_pytorchs_do():
    text = last_cells("train-on-own-kernels")
    assert "\nPyTorch's: attention\n" in text
    first, last, gap = map(float, re.search(r"from (\S+) to (\S+), within (\S+)%", text).groups())
    assert last < 0.5 * first and gap < 1


@pytest.mark.gpu
def test_they_agree_with_pytorch_at_a_real_layers_size_and_are_timed():
    assert "Yours: rms_norm, rms_norm_backward, swiglu, attention_" in last_cells(
        "time-own-kernels"
    )
