"""A workspace gets the course's changes, and never loses the learner's work."""

import copy
import errno
import json
from itertools import count

import nbformat
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cutecamp.core import content
from cutecamp.errors import InputError
from cutecamp.notebook import cells, renewal
from cutecamp.storage import files
from cutecamp.storage.manifest import Given
from cutecamp.storage.workspace import Workspace

LESSON, LAB, SOLVED = "course/day0/a.ipynb", "exercises/day0/a.ipynb", "solutions/day0/a.ipynb"
FIRST = {"title": "A", "setup": "x = 1", "e-answer": "todo", "e": "check", "end": "Done"}
SECOND = FIRST | {"title": "A, mended", "setup": "x = 2", "e-answer": "new todo", "more": "More"}
OUTPUT = {"output_type": "stream", "name": "stdout", "text": "ran"}


def cell(key, text):
    role = {"nbgrader": {"grade_id": key}} if key in ("e", "e-answer") else {}
    empty = {"outputs": [], "execution_count": None}
    return {"cell_type": "code", "id": key, "metadata": role, "source": text, **empty}


def write(path, text):
    if isinstance(text, dict):
        listed = [cell(*item) for item in text.items()]
        text = json.dumps({"cells": listed, "metadata": {}, "nbformat": 4, "nbformat_minor": 5})
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def edit(path, change):
    notebook = json.loads(path.read_bytes())
    change(notebook["cells"])
    path.write_text(json.dumps(notebook))


def texts(path):
    """By id, with `None` for each note."""
    nbformat.validate(notebook := json.loads(path.read_bytes()))
    found = {c["id"]: cells.text_of(c) for c in notebook["cells"]}
    return [None if key.startswith(renewal.NOTE_ID) else text for key, text in found.items()]


def snapshot(workspace):
    return {
        p: (p.read_bytes(), p.stat().st_mtime_ns)
        for p in workspace.root.rglob("*.*[a-z]")
        if p.is_file()
    }


@pytest.fixture
def release(tmp_path, monkeypatch):
    root = tmp_path / "release"
    for name in (LESSON, LAB, SOLVED):
        write(root / name, FIRST)
    write(root / "nbgrader_config.py", "first")
    monkeypatch.setattr(content, "ROOT", root)
    return root


@pytest.fixture
def workspace(tmp_path, release):
    return Workspace(tmp_path / "my course")


@pytest.fixture
def lab(workspace):
    workspace.fill()
    return workspace.root / LAB


def test_solved_labs_are_copied_only_on_request_and_then_renewed(workspace, release):
    assert workspace.fill().added == ["nbgrader_config.py", LESSON, LAB]
    assert workspace.fill(solutions=True).added == [SOLVED]
    write(release / SOLVED, SECOND)
    assert workspace.fill().updated == [SOLVED]


def test_cells_that_were_only_run_are_renewed(workspace, release, lab):
    edit(lab, lambda all: [c.update(outputs=[OUTPUT], source=c["source"] + " \r\n") for c in all])
    write(release / LAB, SECOND)
    changes = workspace.fill()
    assert (changes.updated, changes.notices) == ([LAB], {})
    assert [text.strip() for text in texts(lab)] == list(SECOND.values())
    ran = [c["id"] for c in cells.load(lab)["cells"] if c["outputs"]]
    assert ran == ["e", "end"]


def test_the_learners_work_is_kept_and_a_changed_starter_is_said(workspace, release, lab):
    write(lab, {"top": "mine", **FIRST, "e-answer": "done", "end": "Done. My note", "last": "too"})
    before = lab.read_bytes()
    write(release / LAB, SECOND)
    changes = workspace.fill()
    expected = ["mine", "A, mended", "x = 2", None, "done", "check", "Done. My note", "too", "More"]
    assert texts(lab) == expected
    (notice,) = changes.notices[LAB]
    assert "starter of `e` has changed" in notice
    assert all(text in cells.text_of(cells.load(lab)["cells"][3]) for text in (notice, "new todo"))
    assert (changes.backups / LAB).read_bytes() == before

    state = snapshot(workspace)
    assert workspace.fill().notices == {} and snapshot(workspace) == state
    write(release / LAB, SECOND | {"e-answer": "third"})
    workspace.fill()
    assert texts(lab) == expected


def test_deleted_cells_stay_deleted_unless_they_changed_or_are_graded(workspace, release, lab):
    write(lab, {"title": "A"})
    write(release / LAB, SECOND)
    workspace.fill()
    assert texts(lab) == ["A, mended", "x = 2", "new todo", "check", "More"]


def test_a_dropped_exercise_leaves_only_its_answer(workspace, release, lab):
    write(lab, FIRST | {"e-answer": "done"})
    write(release / LAB, {"title": "A", "end": "Done"})
    assert "no longer part" in workspace.fill().notices[LAB][0]
    assert texts(lab) == ["A", None, "done", "Done"]


@pytest.mark.parametrize("rename", [lambda c, n: c.update(id=str(n)), lambda c, n: c.pop("id")])
def test_cells_are_known_by_their_text_where_a_tool_changed_the_ids(
    workspace, release, lab, rename
):
    write(lab, FIRST | {"e-answer": "done"})
    edit(lab, lambda all: [rename(c, n) for n, c in enumerate(all)])
    write(release / LAB, SECOND)
    workspace.fill()
    assert texts(lab) == ["A, mended", "x = 2", None, "done", "check", "Done", "More"]


def test_an_editor_that_saves_over_the_renewal_only_delays_it(workspace, release, lab):
    write(release / LAB, SECOND)
    workspace.fill()
    write(lab, FIRST | {"mine": "typed meanwhile"})
    workspace.fill()
    assert texts(lab) == [*list(SECOND.values())[:-1], "typed meanwhile", "More"]


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_a_renewal_that_is_cut_short_anywhere_is_finished_later(
    tmp_path, release, monkeypatch, fault
):
    real = files.write_atomically
    for allowed in count():
        workspace, calls = Workspace(tmp_path / str(allowed)), count()
        for name in (LESSON, LAB):
            write(release / name, FIRST)
        workspace.fill()
        write(workspace.root / LAB, FIRST | {"e-answer": "done"})
        for name in (LESSON, LAB):
            write(release / name, SECOND)

        def failing(path, data, calls=calls, allowed=allowed):
            if next(calls) == allowed:
                raise fault
            real(path, data)

        with monkeypatch.context() as patch:
            patch.setattr(files, "write_atomically", failing)
            try:
                workspace.fill()
                break
            except (KeyboardInterrupt, InputError) as error:
                assert error is fault or "No space left" in str(error)
        assert "done" in texts(workspace.root / LAB)
        for name in (LESSON, LAB):
            write(release / name, SECOND | {"title": "third"})
        workspace.fill()
        expected = ["third", "x = 2", None, "done", "check", "Done", "More"]
        assert texts(workspace.root / LAB) == expected
        assert texts(workspace.root / LESSON)[0] == "third"
    assert allowed == 6


@pytest.mark.parametrize(
    ("text", "cause"), [('{"cells": [', "cut short"), ({"other": "mine"}, "no cell in common")]
)
def test_a_file_that_cannot_be_renewed_is_kept(workspace, text, cause):
    write(workspace.root / LAB, text)
    before = (workspace.root / LAB).read_bytes()
    assert cause in workspace.fill().kept[LAB]
    assert (workspace.root / LAB).read_bytes() == before


def test_edited_settings_are_kept(workspace, release, lab):
    write(workspace.root / "nbgrader_config.py", "mine")
    assert not workspace.fill().kept
    write(release / "nbgrader_config.py", "second")
    assert list(workspace.fill().kept) == ["nbgrader_config.py"]
    assert (workspace.root / "nbgrader_config.py").read_text() == "mine"


def test_a_deleted_lab_comes_back(workspace, lab):
    lab.unlink()
    assert workspace.fill().added == [LAB]


def test_a_link_stays_a_link(workspace, release, lab, tmp_path):
    lab.symlink_to(lab.rename(tmp_path / "elsewhere.ipynb"))
    write(release / LAB, SECOND)
    workspace.fill()
    assert lab.is_symlink() and texts(lab) == list(SECOND.values())


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        (json.dumps({"version": 99}), "newer cutecamp"),
        ("{", "damaged"),
        (json.dumps({"version": 2, "copied": {LAB: {"cells": 1}}}), "damaged"),
    ],
)
def test_an_unreadable_manifest_is_refused_and_left_alone(workspace, manifest, cause):
    write(path := workspace.root / ".cutecamp/workspace.json", manifest)
    with pytest.raises(InputError, match=cause):
        workspace.fill()
    assert path.read_text() == manifest


def versions(author):
    """Any of the first version's cells and some new ones, in any order, some of them rewritten."""
    picks = st.tuples(st.sampled_from([*FIRST, f"{author}1", f"{author}2"]), st.booleans())
    return st.lists(picks, unique_by=lambda pick: pick[0]).map(
        lambda picked: [
            cell(key, f"# {author} {key}" if rewritten or key not in FIRST else FIRST[key])
            for key, rewritten in picked
        ]
    )


@given(versions("learner"), versions("course"))
def test_whatever_both_did_no_work_is_lost_and_every_change_arrives(mine, new):
    first = renewal.digests(cell(*item) for item in FIRST.items())
    renewed = renewal.renew(copy.deepcopy(mine), new, Given("", first, is_exact=True))
    if renewed is None:
        assert not any(c["id"] in FIRST for c in mine)
        return
    result = list(map(cells.text_of, renewed.cells))
    assert all(result.count(c["source"]) == 1 for c in mine if "learner" in c["source"])
    assert all(c["source"] in "\n".join(result) for c in new if "course" in c["source"])
    assert len({c["id"] for c in renewed.cells}) == len(result)
