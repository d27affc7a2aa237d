"""`cutecamp reset` gives a starter back, whatever became of it."""

import nbformat
import pytest

from cutecamp.commands import reset
from cutecamp.core import content
from cutecamp.errors import InputError
from cutecamp.notebook import cells
from cutecamp.storage.workspace import Workspace

ID, LAB = "layout-offset", "exercises/day1/1.1-layout-algebra.ipynb"
TOP, BOTTOM = "def flatten(nest):\n    return ()", "def offset(*mine):\n    return 0"
code = nbformat.v4.new_code_cell


def erased(notebook, at):
    notebook[at].source = ""


def deleted(notebook, at):
    del notebook[at : at + 2]


def split(notebook, at):
    notebook[at].source = f"%%answer {ID}\n{TOP}"
    notebook.insert(at + 1, code(BOTTOM))


def copied(notebook, at):
    notebook[at].source = TOP
    notebook.append(code(f"%%answer {ID}\n{BOTTOM}"))


def lab_with(damage, tmp_path):
    notebook = nbformat.read(content.ROOT / LAB, as_version=4)
    notebook.cells.insert(0, code("mine = 1"))
    damage(notebook.cells, [cell.id for cell in notebook.cells].index(f"{ID}-answer"))
    (path := tmp_path / LAB).parent.mkdir(parents=True)
    nbformat.write(notebook, path)
    return path


@pytest.mark.parametrize(
    ("damage", "old"),
    [
        (erased, []),
        (deleted, []),
        (split, [f"{TOP}\n{BOTTOM}\n"]),
        (copied, [f"{TOP}\n", f"{BOTTOM}\n"]),
    ],
)
def test_the_starter_is_back_and_the_old_answer_can_be_found(tmp_path, capsys, damage, old):
    path = lab_with(damage, tmp_path)
    for _ in range(2):
        reset.run(Workspace(tmp_path), ID)
    nbformat.validate(cells.load(path))
    now, given = ([*map(cells.text_of, cells.load(p)["cells"])] for p in (path, content.ROOT / LAB))
    assert now == ["mine = 1", *given]
    copies, said = sorted(tmp_path.glob("old-answers/*")), capsys.readouterr().out
    assert [copy.read_text() for copy in copies] == old
    assert all(str(copy) in said for copy in copies)


def test_the_answer_stays_if_it_cannot_be_kept(tmp_path):
    before = (path := lab_with(split, tmp_path)).read_bytes()
    (tmp_path / reset.OLD_ANSWERS).write_text("a file, where a folder should be")
    with pytest.raises(InputError, match="The lab is as it was"):
        reset.run(Workspace(tmp_path), ID)
    assert path.read_bytes() == before
