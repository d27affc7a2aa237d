"""A workspace that the last release made, and that has been lived in, under this version."""

import json
import shutil

import nbformat
import pytest
import released

from cutecamp.commands import lab, progress
from cutecamp.core import catalog, content
from cutecamp.core.answer import reference_text
from cutecamp.notebook import cells, moved, renewal
from cutecamp.storage import manifest
from cutecamp.storage.workspace import Workspace, notebooks_in

pytestmark = pytest.mark.slow
LAB = "exercises/day0/0.1-the-machine.ipynb"
ROOFLINE = f"%%answer roofline\n{reference_text(catalog.exercise('roofline'))}"


def edit(path, change):
    notebook = nbformat.read(path, as_version=4)
    change(notebook.cells)
    nbformat.write(notebook, path)


def run_all(notebook):
    for cell in notebook:
        if cell.cell_type == "code":
            cell.execution_count, cell.outputs = 1, [nbformat.v4.new_output("stream", text="ran")]


def answer(notebook):
    next(cell for cell in notebook if cell.id == "roofline-answer").source = ROOFLINE


@pytest.fixture(scope="module")
def lived_in(tmp_path_factory):
    root = tmp_path_factory.mktemp("released")
    released.python("-m", "cutecamp", "lab", root, "--no-launch", "--solutions", check=True)
    for path in root.rglob("*.ipynb"):
        edit(path, run_all)
    edit(root / LAB, answer)
    released.python("-m", "cutecamp", "check", root / LAB, "--exercise", "roofline", check=True)
    return root


@pytest.fixture
def workspace(lived_in, tmp_path):
    return Workspace(shutil.copytree(lived_in, tmp_path / "workspace"))


def listed(path):
    return [(c["id"], cells.text_of(c), c["metadata"]) for c in cells.load(path)["cells"]]


def test_the_shipped_hashes_are_those_of_the_release():
    table = manifest.read(manifest.FIRST_RELEASE)
    assert {name: entry.cells for name, entry in table.items()} == {
        path.relative_to(released.tree()).as_posix(): renewal.digests(cells.load(path)["cells"])
        for path in released.tree().rglob("*.ipynb")
    }


def test_every_notebook_becomes_todays_and_points_still_count(workspace, capsys):
    changes = workspace.fill()
    assert changes.updated and not changes.kept and changes.notices.keys() <= {LAB}
    for path in [*notebooks_in(workspace.root), *notebooks_in(workspace.root / "solutions")]:
        mine, new = listed(path), listed(content.ROOT / path.relative_to(workspace.root))
        if path == workspace.root / LAB:
            assert ROOFLINE in [text for _, text, _ in mine]
            skipped = ("roofline-answer", renewal.NOTE_ID)
            mine, new = ([c for c in both if not c[0].startswith(skipped)] for both in (mine, new))
        assert mine == new, path
        assert not moved.in_notebook(cells.load(path)["cells"]), path
    assert not workspace.fill().updated
    progress.report(workspace)
    assert f"  {catalog.exercise('roofline').points} of" in capsys.readouterr().out.split("\n")[0]


def test_a_verdict_outlives_a_change_to_a_given_helper(workspace, tmp_path, monkeypatch):
    shutil.copytree(content.ROOT / "exercises/day0", tmp_path / "next/exercises/day0")

    def change(notebook):
        next(cell for cell in notebook if cell.source.startswith("%%helpers")).source += "\nA = 1"

    edit(tmp_path / "next" / LAB, change)
    with monkeypatch.context() as patch:
        patch.setattr(content, "ROOT", tmp_path / "next")
        workspace.fill()
    now = cells.answer([cells.read(workspace.root / LAB)], "roofline")
    assert "A = 1" in now.whole[0].text
    assert workspace.store.load(catalog.exercise("roofline"), now)["correct"].status == "passed"


def test_the_learner_is_told_what_has_moved_under_their_own_cells(workspace, capsys):
    own = [
        "from cutecamp_tools.bank_figures import draw_access",
        "machine_pictures.strided_copy(n=2, src_stride=1, dst_stride=1)",
        "%%worker\nfrom cutecamp_tools import ownership",
    ]
    edit(workspace.root / LAB, lambda all: all.extend(map(nbformat.v4.new_code_cell, own)))
    scratch = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(own[0])])
    nbformat.write(scratch, workspace.root / "scratch.ipynb")
    lab.fill(workspace, solutions=False)
    after = [text for _, text, _ in listed(workspace.root / LAB)]
    notes = [after[after.index(text) - 1] for text in own]
    assert "`draw_access` is now in `cutecamp_tools.figures.day1.bank_figures`" in notes[0]
    assert "`strided_copy` is now in `cutecamp_tools.figures.day0.machine_figures`" in notes[1]
    assert "it is now `cutecamp_tools.models.ownership`" in notes[2]
    assert "In scratch.ipynb:\n  `cutecamp_tools.bank_figures" in capsys.readouterr().out


def test_an_instructors_version_of_a_lab_is_renewed_too(workspace):
    """Its hash is not the release's, nor are its headings and starters."""
    from nbgrader.utils import compute_checksum

    def instruct(notebook):
        for cell in notebook:
            if cell.source.startswith(("<!-- exercise occupancy", "%%answer occupancy")):
                cell.source = cell.source.replace("## ", "## 1").replace("YOUR CODE", "CODE")
            if cell.id == "occupancy-answer":
                cell.metadata.nbgrader.checksum = compute_checksum(cell)
        del notebook[-1]

    edit(workspace.root / LAB, instruct)
    saved = json.loads((path := workspace.root / ".cutecamp/workspace.json").read_text())
    path.write_text(json.dumps(saved | {"copied": saved["copied"] | {LAB: "another"}}))
    workspace.fill()
    mine, new = listed(workspace.root / LAB), listed(content.ROOT / LAB)
    assert [cell[0] for cell in new if cell not in mine] == ["roofline-answer"]
