"""`make setup` on a tiny stand-in project, the lock file, and the wheel outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib import util
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from cutecamp.core.content import ROOT
from cutecamp.storage.workspace import START_PAGE, notebooks_in

pytestmark = pytest.mark.slow

# Builds the stand-in project without a network: its wheel is made beforehand.
BACKEND = """
import shutil
def build_editable(folder, config_settings=None, metadata_directory=None):
    shutil.copy("project-1-py3-none-any.whl", folder)
    return "project-1-py3-none-any.whl"
"""


def run(*command, cwd, **environment):
    return subprocess.run(
        command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True
    )


def write_wheel(folder, name):
    with zipfile.ZipFile(folder / f"{name}-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", "")
        about = f"{name}-1.dist-info"
        wheel.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
        wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{about}/RECORD", "")


def write_program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "a project"
    shutil.copytree(ROOT / "scripts", folder / "scripts")
    shutil.copy(ROOT / "Makefile", folder)
    (folder / "requirements.lock").write_text("first==1\n")
    (folder / "backend.py").write_text(BACKEND)
    (folder / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    )
    for name in ("project", "first"):
        write_wheel(folder, name)
    return folder


def make_setup(project, python=sys.executable, **environment):
    offline = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": project.as_uri(), "MAKEFLAGS": ""}
    return run("make", "setup", cwd=project, PYTHON=str(python), **offline, **environment)


def test_setup_resumes_until_it_is_whole_and_then_does_nothing(project):
    assert make_setup(project).returncode == 0
    assert "Installing" not in make_setup(project).stdout

    (project / "requirements.lock").write_text("first==1\nsecond==1\n")
    failed = make_setup(project)
    assert failed.returncode != 0
    assert "again to resume" in failed.stderr

    write_wheel(project, "second")
    (site,) = project.glob(".venv/lib/python*/site-packages")
    for unwritten in ("first.py", "first-1.dist-info/INSTALLER", "first-1.dist-info/RECORD"):
        (site / unwritten).unlink()  # As pip leaves a package when it is killed.
    assert make_setup(project).returncode == 0
    assert {"project.py", "first.py", "second.py"} <= {path.name for path in site.iterdir()}


@pytest.mark.parametrize(
    ("program", "script", "expected"),
    [
        ("python3", "exit 127", "needs Python 3.11 or 3.12. Found none"),
        ("python3", "echo 3.13", "needs Python 3.11 or 3.12. python3 is 3.13"),
        ("python3", "echo 3.10", "uv python install 3.12"),
        ("python3", 'case "$2" in *venv*) exit 1;; esac; echo 3.12', "install python3.12-venv"),
        ("../.venv/bin/python", "echo 3.10", ".venv holds Python 3.10"),
        ("uname", "echo Darwin", "only on Linux"),
    ],
    ids=["no Python", "new Python", "old Python", "no venv module", "wrong .venv", "macOS"],
)
def test_setup_names_what_is_missing(project, program, script, expected):
    for name in ("python3.12", "python3.11", "python3", "python"):
        write_program(project / "bin" / name, "exit 127")
    write_program(project / "bin" / program, script)
    path = f"{project / 'bin'}:{os.environ['PATH']}"
    result = make_setup(project, python="", PATH=path, HOME=str(project))
    assert result.returncode != 0
    assert expected in result.stderr
    assert not (project / ".venv/installed").exists()


def test_setup_finds_the_python_that_its_advice_installs(project):
    for name in ("python3.12", "python3.11", "python3", "python"):
        write_program(project / "bin" / name, "echo 3.13")
    write_program(project / ".local/bin/python3.12", f'exec "{sys.executable}" "$@"')
    path = f"{project / 'bin'}:{os.environ['PATH']}"
    assert make_setup(project, python="", PATH=path, HOME=str(project)).returncode == 0


def test_the_course_lies_within_the_ranges_of_the_library_alone():
    lines = (ROOT / "requirements.lock").read_text().splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    library = tomllib.loads((ROOT / "solutions/pyproject.toml").read_text())["project"]
    for wanted in map(Requirement, library["dependencies"]):
        versions = [str(pin.specifier)[2:] for pin in pins if pin.name == wanted.name]
        assert versions and all(version in wanted.specifier for version in versions), wanted


@pytest.mark.parametrize("python", ["3.11.2", "3.11.9", "3.12.1"])
def test_the_lock_pins_every_dependency_once_and_names_no_source(python):
    lines = (ROOT / "requirements.lock").read_text().splitlines()
    lines = [line for line in lines if not line.startswith("#")]
    assert all(re.fullmatch(r"[\w.-]+==[\w.]+( ; [^/]+)?", line) for line in lines)
    where = {"python_full_version": python, "python_version": python[:4]}
    pins = [r for r in map(Requirement, lines) if not r.marker or r.marker.evaluate(where)]
    locked = {canonicalize_name(r.name): str(r.specifier).removeprefix("==") for r in pins}
    assert len(locked) == len(pins)
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    for wanted in map(
        Requirement,
        settings["build-system"]["requires"]
        + settings["project"]["dependencies"]
        + settings["project"]["optional-dependencies"]["dev"],
    ):
        version = locked.get(canonicalize_name(wanted.name))
        assert version and version in wanted.specifier, f"{wanted}: run `make lock`"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A folder with only the wheel in it, built from a littered checkout that has a new day."""
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    for name in ("autograder", "course", "exercises", "outputs", "scripts", "solutions"):
        shutil.copytree(ROOT / name, source / name)
    for name in (".gitignore", "LICENSE", "README.md", "nbgrader_config.py", "pyproject.toml"):
        shutil.copy(ROOT / name, source)
    for name in (
        "course/day99/new.ipynb",
        "course/day99/.ipynb_checkpoints/new-checkpoint.ipynb",
        "course/cutecamp_tools/.ipynb_checkpoints/style-checkpoint.py",
        "solutions/answers/day0/__pycache__/roofline.cpython-312.pyc",
    ):
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_text('{"cells": [], "metadata": {}, "nbformat": 4}')
    offline = ["--no-build-isolation"] if util.find_spec("hatchling") else []
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", *offline]
    result = run(*pip, "--target", site, source, cwd=source)
    assert result.returncode == 0, result.stderr
    shutil.rmtree(source)
    return site


def test_the_wheel_ships_the_content_and_no_litter(installed):
    folders = ("course", "exercises", "solutions")
    originals = [path for name in folders for path in notebooks_in(ROOT / name)]
    originals += [*ROOT.glob("solutions/answers/*/*.py"), ROOT / "nbgrader_config.py"]
    originals += filter(Path.is_file, ROOT.glob("outputs/**/*"))
    content = installed / "cutecamp/content"
    assert {path.relative_to(content) for path in content.rglob("*") if path.is_file()} >= {
        Path("course/day99/new.ipynb"),
        *(path.relative_to(ROOT) for path in originals),
    }
    assert (installed / "share/jupyter/labextensions/cutecamp/static/extension.js").is_file()
    assert (installed / "etc/ipython/startup/50-cutecamp.py").is_file()
    assert (installed / "cutecamp_tools/gpu_record.json").is_file()
    assert {"plain.cu", "hopper.cuh"} <= {p.name for p in installed.glob("cutecamp_kernels/cpp/*")}
    assert not [path for path in installed.rglob("*") if re.search("checkpoint|\\.pyc$", path.name)]


def test_the_wheel_makes_a_workspace_and_grades_it(installed, tmp_path):
    def cutecamp(*arguments):
        path = os.pathsep.join(filter(None, [str(installed), os.environ.get("PYTHONPATH")]))
        script = installed / "bin/cutecamp"
        return run(script, *arguments, cwd=tmp_path, PYTHONPATH=path, PYTHONDONTWRITEBYTECODE="1")

    assert cutecamp("lab", "work", "--no-launch", "--solutions").returncode == 0
    assert (tmp_path / "work" / START_PAGE).is_file()
    assert (tmp_path / "work/course/day99/new.ipynb").is_file()  # So the wheel's copy ran.
    for folder, code, status in (("exercises", 1, "not_attempted"), ("solutions", 0, "passed")):
        lab = f"work/{folder}/day0/0.2-a-matmul-in-triton.ipynb"
        result = cutecamp("check", lab, "--exercise", "program-to-tile", "--json")
        assert result.returncode == code, result.stderr
        assert [e["status"] for e in json.loads(result.stdout)["exercises"]] == [status]
