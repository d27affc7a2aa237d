"""The files that docs/kernels.md says to copy are enough."""

import re
import subprocess
import sys

import pytest

from cutecamp.commands import copy_lists
from cutecamp.core.content import ROOT

pytestmark = pytest.mark.slow

# Each kernel in turn, from a folder of its own, with the installed library forgotten.
IMPORT_EACH = """
import pathlib, multiprocessing, runpy, sys, torch, cutlass.cute
fork = multiprocessing.get_context("fork")
def load(folder):
    sys.path.insert(0, str(folder))
    runpy.run_path(str(folder / "start.py"))
    library = sys.modules.get("cutecamp_kernels")
    assert library is None or library.__file__.startswith(str(folder))
for folder in sorted(pathlib.Path().absolute().iterdir()):
    child = fork.Process(target=load, args=[folder])
    child.start()
    child.join()
    print(folder.name, child.exitcode)
"""


def test_each_kernel_imports_from_its_files_alone(tmp_path):
    text = (ROOT / copy_lists.PAGE).read_text().partition("<!-- files to copy -->")[2]
    common = " ".join(re.findall("`(.*?)`", text.strip().partition("\n")[0]))
    rows = re.findall(r"^\| `(.*?)` \| (.*) \|$", text, re.MULTILINE)
    assert len(rows) > 30
    for number, (kernel, files) in enumerate(rows):
        package = tmp_path / f"{number}-{kernel.replace('/', '-')}" / "cutecamp_kernels"
        package.mkdir(parents=True)
        copy = f'cp --parents {common} {" ".join(re.findall("`(.*?)`", files))} "$0"'
        library = ROOT / "solutions/cutecamp_kernels"
        subprocess.run(["bash", "-c", copy, package], cwd=library, check=True)
        start = f"from cutecamp_kernels import {kernel}"
        if kernel.startswith("answers/"):
            start = (ROOT / "solutions" / kernel).read_text()
        elif kernel.endswith(".py"):
            start = f"import cutecamp_kernels.{kernel.removesuffix('.py').replace('/', '.')}"
        (package.parent / "start.py").write_text(start)
    result = subprocess.run(
        [sys.executable, "-c", IMPORT_EACH], cwd=tmp_path, capture_output=True, text=True
    )
    assert [line.split()[1] for line in result.stdout.splitlines()] == ["0"] * len(rows), (
        result.stderr
    )
