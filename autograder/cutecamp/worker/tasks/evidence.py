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
from typing import Any, Literal

import torch

from cutecamp.core import faults
from cutecamp.core.answer import without_docstring
from cutecamp.errors import Failure
from cutecamp.worker.references import Task, address
from cutecamp_kernels.launch import CompiledEntry, TensorType

Tool = Literal["memcheck", "racecheck", "synccheck", "initcheck"]

_SECONDS = 240
_MAX_LINES = 40
_PREFIX = "========="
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


def sanitize(launch: Task, tool: Tool) -> dict[str, str]:
    """The `command` and its `report`. `launch` returns a function that launches the kernel."""
    if not shutil.which("compute-sanitizer"):
        raise Failure("This needs `compute-sanitizer`, which is not on the path.")
    # The driver's entry points are probed at import, and a probe that fails is no fault of ours.
    options = ["--report-api-errors", "no", "--show-backtrace", "device", "--print-limit", "3"]
    command = ["compute-sanitizer", "--tool", tool, *options]
    # Without PyTorch's cache each tensor is an allocation of its own, whose bounds memcheck knows.
    extra = {"PYTHONPATH": os.pathsep.join(sys.path), "PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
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
    return {"command": " ".join(command), "report": excerpt(done.stdout)}


def excerpt(printed: str) -> str:
    """The tool's own lines. Of a long report, the first ones and the summary."""
    lines = [line.rstrip() for line in printed.splitlines() if line.startswith(_PREFIX)]
    if len(lines) > _MAX_LINES:
        lines[_MAX_LINES - 2 : -2] = [f"({len(lines) - _MAX_LINES} lines left out)"]
    return "\n".join(lines)


if __name__ == "__main__":
    start = pkgutil.resolve_name(sys.argv[1])()
    print(_STARTED, flush=True)
    start()
    torch.cuda.synchronize()
