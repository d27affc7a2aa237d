"""Running a project under one of NVIDIA's tools, which must start the process themselves."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cutecamp.errors import Failure, InputError, NotMeasured
from cutecamp.workbench.desk import Request
from cutecamp.workbench.project import UNUSABLE

SLOWDOWN = 20
"""Under a tool, the whole run may take so many times the timeout."""
MARK = "cutecamp: "
"""Begins each line by which the program tells how far it has got."""
SANDBOX = (
    "If that does not help, the machine may be a sandbox, such as gVisor, where the tool can't "
    "work at all."
)
_KEPT_BYTES = 2**25
_PLAIN_NUMBERS = {"LC_ALL": "C.UTF-8"}
"""`ncu` writes numbers as the locale does, and some have a comma for the point."""
_PACKAGES = {"ncu": "nsight-compute", "compute-sanitizer": "cuda-sanitizer-api"}
_USUAL_PLACES = ("usr/local/cuda/bin", "usr/local/cuda-*/bin", "opt/nvidia/nsight-compute/*")


def find(name: str) -> str:
    """On the path, or else where the CUDA Toolkit puts it. Raises `NotMeasured`."""
    folders = [os.environ.get("PATH", ""), str(Path(sys.executable).parent)]
    folders += [f"{home}/bin" for key in ("CUDA_HOME", "CUDA_PATH") if (home := os.getenv(key))]
    folders += [str(x) for at in _USUAL_PLACES for x in sorted(Path("/").glob(at), reverse=True)]
    if found := shutil.which(name, path=os.pathsep.join(folders)):
        return str(Path(found).absolute())
    raise NotMeasured(
        f"`{name}` is not installed on the machine with the GPU, or is not on its path. It comes "
        "with the CUDA Toolkit. Without root, `conda install -c conda-forge "
        f"{_PACKAGES[name]}` gets it alone; on a cluster, try `module load cuda`."
    )


@dataclass(frozen=True)
class Tool:
    """A program, and a scratch folder for it to work in."""

    path: str
    folder: Path
    request: Request

    def __call__(self, *arguments: str) -> str:
        """For a run that launches no kernel."""
        code, printed = self._run(arguments, _PLAIN_NUMBERS, subprocess.DEVNULL)
        if code:
            raise NotMeasured(f"`{Path(self.path).name}` failed:\n{tail(printed)}")
        return printed

    def watch(
        self, options: Sequence[str], environment: Mapping[str, str], **what: Any
    ) -> tuple[int, str]:
        """Run `tasks.program` under the tool. Returns the exit code and all that was printed."""
        request = self.request
        what |= {"sent": request.project.message(), "seed": request.seed}
        what |= {"seconds": round(SLOWDOWN * request.seconds) + 10}
        (self.folder / "request.json").write_text(json.dumps(what))
        program = [sys.executable, "-P", "-m", "cutecamp.workbench.tasks.program", "request.json"]
        code, printed = self._run([*options, *program], environment, subprocess.STDOUT)
        return code, printed.replace(f"{self.folder}/", "")

    def _run(
        self, arguments: Sequence[str], environment: Mapping[str, str], errors: int
    ) -> tuple[int, str]:
        seconds = SLOWDOWN * self.request.seconds
        path = {"PYTHONPATH": os.pathsep.join(x for x in sys.path if Path(x).is_absolute())}
        with tempfile.TemporaryFile() as output:
            try:
                process = subprocess.Popen(
                    [self.path, *arguments],
                    cwd=self.folder,
                    env=os.environ | path | dict(environment),
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=errors,
                    start_new_session=True,
                )
            except OSError as error:
                raise NotMeasured(f"Can't run {self.path}: {error.strerror}.") from None
            try:
                code = process.wait(seconds)
            except subprocess.TimeoutExpired:
                raise NotMeasured(
                    f"`{Path(self.path).name}` had not finished after {seconds:.0f} s. Under it a "
                    "kernel is many times slower: use smaller cases, or raise the `timeout`."
                ) from None
            finally:
                with suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            output.seek(max(output.tell() - _KEPT_BYTES, 0))
            return code, output.read().decode(errors="replace")


@contextmanager
def tool(name: str, request: Request) -> Iterator[Tool]:
    path = find(name)
    with tempfile.TemporaryDirectory(prefix="cutecamp-") as folder:
        yield Tool(path, Path(folder).resolve(), request)


def steps(printed: str) -> dict[str, str]:
    """The last `case` that the program began, and its `error` or that it is `done`."""
    found: dict[str, str] = {}
    for text in re.findall(rf"{MARK}(\{{.*\}})$", printed, re.MULTILINE):
        with suppress(ValueError):
            found |= json.loads(text)
    return found


def raise_own_error(printed: str) -> None:
    """If the user's code failed, whatever the tool did."""
    if (error := steps(printed).get("error", "")).startswith(UNUSABLE):
        raise InputError(error.removeprefix(UNUSABLE))
    if error:
        raise Failure(error)


def tail(printed: str) -> str:
    return "\n".join(line for line in printed.splitlines() if MARK not in line).strip()[-1500:]
