"""`cutecamp lab`: fill a workspace and open JupyterLab in it."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import nbformat
from nbformat.sign import NotebookNotary

from cutecamp.core import content
from cutecamp.storage import outputs
from cutecamp.storage.workspace import START_PAGE, Changes, Workspace

_SETTINGS = Path(__file__).resolve().parents[1] / "notebook" / "lab_settings"
"""Defaults, which a learner's own settings override: line numbers on, since checks cite them, and
widgets saved, so that a slider's picture outlasts its kernel."""
_EXTENSIONS = _SETTINGS.with_name("labextensions")
"""The wheel installs ours for every JupyterLab. In a checkout that copy may be out of date."""


def fill(workspace: Workspace, solutions: bool) -> None:
    changes = workspace.fill(solutions)
    _keep_trusted(workspace, changes)
    added, updated = len(changes.added), len(changes.updated)
    print(f"Workspace {workspace.root}: {added} files added, {updated} updated.")
    if changes.updated:
        print(f"Your answers and notes are kept. The files as they were are in {changes.backups}.")
    for name, reason in changes.kept.items():
        print(f"Kept your {name}. {reason} This release's version is {content.ROOT / name}.")
    for name, notices in changes.notices.items():
        print(f"In {name}:", *(f"  {notice}" for notice in dict.fromkeys(notices)), sep="\n")


def _keep_trusted(workspace: Workspace, changes: Changes) -> None:
    """Jupyter shows no saved slider in a notebook that holds outputs from someone else.

    So sign the course's own version of each lesson, and a renewed one that was trusted before.
    """
    notary = NotebookNotary()
    for name in (*changes.added, *changes.updated):
        if name.startswith("course/"):
            with suppress(OSError, ValueError):
                notary.sign(nbformat.v4.to_notebook(outputs.filled(content.ROOT / name)))
                if notary.check_signature(nbformat.read(changes.backups / name, 4)):
                    notary.sign(nbformat.read(workspace.root / name, 4))


def launch(workspace: Workspace, jupyter_arguments: list[str]) -> None:
    """Become JupyterLab."""
    os.chdir(workspace.root)
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = [
        sys.executable,
        "-m",
        "jupyterlab",
        f"--LabApp.default_url=/lab/tree/{START_PAGE}",
        f"--LabApp.app_settings_dir={_SETTINGS}",
        f"--LabApp.extra_labextensions_path={_EXTENSIONS}",
    ]
    if os.geteuid() == 0:  # As on most rented GPUs, where Jupyter would otherwise refuse to start.
        command.append("--allow-root")
    sys.stdout.flush()
    os.execv(sys.executable, [*command, *jupyter_arguments])
