"""What a bug hunt's study needs: its faulty kernel, and compute-sanitizer's report on it."""

import importlib.util
import inspect
import os
import pkgutil
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from cutecamp.core import faults
from cutecamp.core.answer import without_docstring
from cutecamp.errors import Failure
from cutecamp.gpu import nvidia_tools
from cutecamp.worker.references import Task, address
from cutecamp_kernels.launch import CompiledEntry, TensorType

_SECONDS = 240
_STARTED = "launching"


def faulty(solution: ModuleType) -> ModuleType:
    """The hunt's starter, from a file in the working folder with the cell's line numbers."""
    name = solution.__name__.rpartition(".")[2]
    path = Path.cwd() / f"{name}.py"
    text = faults.planted(without_docstring(inspect.getsource(solution)))
    path.write_text(f"\n{text}\n", encoding="utf-8")
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def launcher(entry: Any, *arguments: Any, alignment: int = 16) -> Callable[[], None]:
    """Compiles a CuTe entry for these tensors and numbers, with line numbers for the tools."""
    types = [
        TensorType(x.dtype, x.ndim, x.stride().index(1), alignment)
        if isinstance(x, torch.Tensor)
        else type(x)
        for x in arguments
    ]
    return partial(CompiledEntry(entry, types, "--generate-line-info"), *arguments)


def sanitize(launch: Task, tool: nvidia_tools.Sanitizer) -> dict[str, str]:
    """The `command` and its `report`. `launch` returns a function that launches the kernel."""
    if not shutil.which("compute-sanitizer"):
        raise Failure("This needs `compute-sanitizer`, which is not on the path.")
    command = ["compute-sanitizer", *nvidia_tools.sanitizer_options(tool)]
    extra = {"PYTHONPATH": os.pathsep.join(sys.path), **nvidia_tools.SANITIZER_ENVIRONMENT}
    try:
        done = subprocess.run(
            [*command, sys.executable, "-m", __name__, address(launch)],
            env=os.environ | extra,
            capture_output=True,
            text=True,
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise Failure(f"compute-sanitizer had not finished after {_SECONDS} s.") from None
    if _STARTED not in done.stdout.splitlines():
        raise Failure(f"The kernel was never launched: {(done.stdout + done.stderr)[-1500:]}")
    return {"command": " ".join(command), "report": nvidia_tools.excerpt(done.stdout)}


if __name__ == "__main__":
    start = pkgutil.resolve_name(sys.argv[1])()
    print(_STARTED, flush=True)
    start()
    torch.cuda.synchronize()
