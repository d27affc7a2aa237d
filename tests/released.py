"""The last release, for tests of what its users wrote and stored. It comes from git's history."""

import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

COMMIT = "2bae98b"
_CHECKOUT = Path(__file__).parents[1]


@cache
def _folder():
    folder = tempfile.TemporaryDirectory(prefix="cutecamp-released-")
    archive = subprocess.check_output(["git", "archive", COMMIT], cwd=_CHECKOUT)
    subprocess.run(["tar", "-x", "-C", folder.name], input=archive, check=True)
    return folder


def tree():
    """The release's files. Tests share them, so change none."""
    return Path(_folder().name)


def python(*arguments, env=None, **options):
    """Run Python on the release's packages, as in `python("-m", "cutecamp", "list")`."""
    packages = os.pathsep.join(str(tree() / name) for name in ("autograder", "course", "solutions"))
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env={**(env or os.environ), "PYTHONPATH": packages},
        capture_output=True,
        text=True,
        **options,
    )
