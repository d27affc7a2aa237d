"""A workspace never loses the learner's work."""

import json

import pytest

from cutecamp.core import content
from cutecamp.errors import InputError
from cutecamp.storage.workspace import Workspace

LESSON, LAB, SOLVED = "course/day0/a.ipynb", "exercises/day0/a.ipynb", "solutions/day0/a.ipynb"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.fixture
def release(tmp_path, monkeypatch):
    root = tmp_path / "release"
    for name in (LESSON, LAB, SOLVED, "nbgrader_config.py"):
        write(root / name, "first")
    monkeypatch.setattr(content, "ROOT", root)
    return root


@pytest.fixture
def workspace(tmp_path, release):
    return Workspace(tmp_path / "my course")


def test_solved_labs_are_copied_only_on_request(workspace):
    assert workspace.fill().added == ["nbgrader_config.py", LESSON, LAB]
    assert workspace.fill(solutions=True).added == [SOLVED]


def test_a_new_release_renews_only_untouched_files(workspace, release):
    workspace.fill()
    write(workspace.root / LAB, "my answer")
    for name in (LESSON, LAB):
        write(release / name, "second")
    for updated in ([LESSON], []):
        changes = workspace.fill()
        assert (changes.updated, changes.kept) == (updated, [LAB])
    assert (workspace.root / LESSON).read_text() == "second"
    assert (workspace.root / LAB).read_text() == "my answer"


def test_a_file_that_was_there_first_is_kept(workspace):
    write(workspace.root / LAB, "mine")
    assert workspace.fill().kept == [LAB]
    assert (workspace.root / LAB).read_text() == "mine"


def test_a_deleted_lab_comes_back(workspace):
    workspace.fill()
    (workspace.root / LAB).unlink()
    assert workspace.fill().added == [LAB]


@pytest.mark.parametrize(
    ("manifest", "cause"), [(json.dumps({"version": 99}), "newer cutecamp"), ("{", "damaged")]
)
def test_an_unreadable_manifest_is_refused_and_left_alone(workspace, manifest, cause):
    write(path := workspace.root / ".cutecamp/workspace.json", manifest)
    with pytest.raises(InputError, match=cause):
        workspace.fill()
    assert path.read_text() == manifest
