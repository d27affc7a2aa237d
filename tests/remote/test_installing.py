"""What `connect` puts on a host. `--via env` stands in for one."""

import io
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from cutecamp.core import syllabus
from cutecamp.remote import install, package
from cutecamp.remote.link import Down, Link
from cutecamp.remote.route import Route

HERE = Route(via="env")


def write_wheel(folder, name):
    with zipfile.ZipFile(folder / f"{name}-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", "")
        about = f"{name}-1.dist-info"
        wheel.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
        wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{about}/RECORD", "")


def test_the_host_gets_the_compilers_and_no_jupyter():
    wanted = " ".join(install.requirements())
    assert all(name in wanted for name in ("torch==", "triton==", "nvidia-cutlass-dsl[cu13]=="))
    assert not any(name in wanted for name in ("jupyterlab", "nbgrader", "pytest"))


def test_the_digest_follows_the_syllabus_and_not_litter(tmp_path, monkeypatch):
    plain = package.digest()
    monkeypatch.setenv(syllabus.VARIABLE, str(tmp_path))
    (tmp_path / "notes.txt").write_text("Not for learners")
    assert package.digest() == plain
    (tmp_path / "settings.toml").write_text("version = 1")
    assert package.digest() != plain
    names = zipfile.ZipFile(io.BytesIO(package.archive())).namelist()
    assert "cutecamp/content/syllabus/settings.toml" in names
    assert not [name for name in names if name.endswith((".pyc", ".ipynb", "notes.txt"))]


@pytest.mark.slow
def test_an_installed_copy_with_no_answers_installs_itself_in_turn(tmp_path):
    """As a cohort's handout does."""
    with zipfile.ZipFile(io.BytesIO(package.archive())) as zipped:
        zipped.extractall(tmp_path / "site", [n for n in zipped.namelist() if "/answers/" not in n])
    (rules := tmp_path / "site/cutecamp/content/syllabus").mkdir()
    (rules / "settings.toml").write_text("version = 1")
    (rules.parent / "calibration.json").write_text('{"version": 1, "cards": {}}')
    code = """
from cutecamp.remote import install, link, route
install.install(via := route.Route(via="env -u PYTHONPATH"))
(opened := link.Link(via)).wait()
print(opened.python)
"""
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    said = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    there = Path(said.splitlines()[-1]).with_name("code")
    assert there.is_relative_to(os.environ["XDG_DATA_HOME"])
    shipped = {path.name for path in (there / "cutecamp/content").iterdir()}
    assert shipped == {"syllabus", "calibration.json"}


@pytest.mark.slow
def test_missing_packages_are_announced_and_a_failed_install_resumes(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(install, "requirements", lambda: ["needed==1"])
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    with pytest.raises(Down, match="again to resume"):
        install.install(HERE)
    said = capsys.readouterr().out
    assert said.index("on disk: needed==1") < said.index("No matching distribution")
    assert not list(tmp_path.glob("data/cutecamp/hosted/*/python"))

    write_wheel(tmp_path, "needed")
    install.install(HERE)
    assert "Successfully installed needed-1" in capsys.readouterr().out
    [python] = tmp_path.glob("data/cutecamp/hosted/*/python")
    code = "import needed, cutecamp; print(cutecamp.__file__)"
    assert subprocess.check_output([python, "-c", code], text=True).startswith(str(python.parent))


@pytest.mark.slow
def test_a_second_install_changes_nothing_unless_the_first_was_damaged(tmp_path, capsys):
    install.install(HERE)
    assert "nothing more" in capsys.readouterr().out
    install.install(HERE)
    assert "already installed" in capsys.readouterr().out
    [module] = tmp_path.glob("data/cutecamp/hosted/*/code/cutecamp/cli.py")
    module.unlink()
    install.install(HERE)
    assert module.exists()


@pytest.mark.parametrize(
    ("via", "cause"),
    [
        ("no-such-program", "Can't run `no-such-program`: No such file"),
        ("false", "Can't reach `false`"),
        ("sh -c 'echo account locked'", "account locked"),
        ("sh -c 'echo no such partition >&2'", "no such partition"),
        ("sh -c 'echo \"cutecamp<<[]\"; cat >/dev/null'", "sent something unreadable"),
    ],
)
def test_a_prefix_that_leads_nowhere_says_why(via, cause):
    with pytest.raises(Down, match=cause):
        Link(Route(via=via)).wait()


@pytest.mark.slow
def test_a_release_without_links_is_refused_with_the_remedy(tmp_path):
    (tmp_path / "cutecamp").mkdir()
    (tmp_path / "cutecamp/__init__.py").touch()
    with pytest.raises(Down, match=r"no matching cutecamp.*`cutecamp connect --via "):
        Link(Route(via=f"env PYTHONPATH={tmp_path}")).wait()
