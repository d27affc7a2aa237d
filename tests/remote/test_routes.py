"""Naming a GPU host, and remembering one in a workspace that may be someone else's."""

import json
import shutil

import pytest

from cutecamp.errors import InputError
from cutecamp.remote import remembered, route
from cutecamp.remote.host import Host
from cutecamp.remote.link import Down
from cutecamp.remote.route import Route
from cutecamp.storage.workspace import Workspace


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "work/.cutecamp").mkdir(parents=True)
    return Workspace(tmp_path / "work")


@pytest.mark.parametrize("host", ["gpu", "ann@10.0.0.7", "ssh://ann@[fe80::1%eth0]:22", "A\\b@c"])
def test_a_host_reaches_ssh_as_one_word_that_is_no_option(host):
    assert Route(host).shell()[-3:] == ["--", host, "sh"]


@pytest.mark.parametrize("host", ["", "-oProxyCommand=x", "-V", "a b", "a\nb", "$(x)", "`x`", "\0"])
def test_what_is_no_host_is_refused(host):
    with pytest.raises(InputError, match="is not an SSH host"):
        Route(host)


@pytest.mark.parametrize(("via", "cause"), [(" ", "empty"), ("srun 'x", "No closing quotation")])
def test_what_is_no_command_is_refused(via, cause):
    with pytest.raises(InputError, match=cause):
        Route(via=via)


def test_a_prefix_runs_here_or_on_the_host():
    assert Route(via="srun -J 'my job'").shell() == ["srun", "-J", "my job", "sh"]
    assert Route("login", "srun -J 'my job'").shell()[-2:] == ["login", "srun -J 'my job' sh"]


def test_a_host_is_remembered_until_it_is_forgotten(workspace):
    lab = workspace.root / "exercises/lab.ipynb"
    remembered.remember(workspace, "gpu")
    saved = json.loads((workspace.root / ".cutecamp/host.json").read_text())
    assert saved == {"version": 1, "ssh": {"host": "gpu"}}
    assert remembered.route_for(lab) == Route("gpu")
    assert remembered.forget(workspace)
    assert remembered.route_for(lab) is None
    assert not remembered.forget(workspace)


def test_labs_options_outrank_the_remembered_host_and_nbgrader_uses_neither(workspace, monkeypatch):
    remembered.remember(workspace, "gpu")
    monkeypatch.setenv(route.VIA, "srun")
    assert remembered.route_for(workspace.root) == Route(via="srun")
    monkeypatch.setenv("NBGRADER_EXECUTION", "autograde")
    assert remembered.route_for(workspace.root) is None


def test_someone_elses_host_gets_nothing(workspace, tmp_path, monkeypatch):
    remembered.remember(workspace, "theirs")
    received = shutil.copytree(workspace.root, tmp_path / "received")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "another user"))
    monkeypatch.setenv("PATH", "")
    with pytest.raises(Down, match=r"have not connected to it.*connect theirs.*--forget"):
        Host(received).link()


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ('{"version": 1, "ssh": {"host": "-oProxyCommand=touch x"}}', "is not an SSH host"),
        ('{"version": 1, "ssh": {"via": "touch x"}}', "is not an SSH host"),
        ('{"version": 2, "ssh": {"host": "gpu"}}', "newer cutecamp"),
        ("{", "damaged"),
    ],
)
def test_a_file_that_names_no_host_runs_nothing(workspace, monkeypatch, saved, cause):
    monkeypatch.setenv("PATH", "")
    (workspace.root / ".cutecamp/host.json").write_text(saved)
    with pytest.raises(Down, match=cause):
        Host(workspace.root).link()


def test_a_later_releases_file_is_not_overwritten(workspace):
    (file := workspace.root / ".cutecamp/host.json").write_text('{"version": 2}')
    with pytest.raises(InputError, match="newer cutecamp"):
        remembered.remember(workspace, "gpu")
    assert file.read_text() == '{"version": 2}'


@pytest.mark.parametrize(("at_start", "passed_on"), [(None, None), ("", "")])
def test_only_the_users_own_hiding_of_gpus_is_passed_on(monkeypatch, at_start, passed_on):
    monkeypatch.setattr(route, "_VISIBLE_AT_START", at_start)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert route.environment().get("CUDA_VISIBLE_DEVICES") == passed_on
