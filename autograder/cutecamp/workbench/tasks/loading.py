"""Running the user's files, and holding what they define to the interface."""

import ast
import difflib
import os
import sys
from collections.abc import Sequence
from importlib import abc, machinery, util
from numbers import Real
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from cutecamp.errors import Failure
from cutecamp.workbench.project import UNUSABLE, Project
from cutecamp.worker import job

NAMES = {
    "kernel": "`kernel(*inputs, *outputs)`, a Triton launcher or a `@cute.jit` entry",
    "reference": "`reference(*inputs)`, which returns the outputs",
    "inputs": "`inputs()`, which yields a tuple of tensors for each case",
}
_OPTIONS = ("rtol", "atol", "flops", "bytes", "static", "alignment")

device = "cpu"
seed = 0
options: dict[str, Any] = {}
"""The file's `WORKBENCH`."""
modules: list[ModuleType] = [job.answer]
"""The user's own."""


class Unusable(Failure):
    def __init__(self, message: str) -> None:
        super().__init__(UNUSABLE + message)


def load(sent: dict[str, Any], device: str, seed: int, arch: str | None) -> None:
    globals().update(device=device, seed=seed)
    project, scratch = Project.receive(sent), Path.cwd()
    root, paths = Path(project.root(str(scratch))), project.paths(str(scratch))
    for path, source in paths.items():
        job.labels[path] = source.label
        if not Path(path).exists():  # Both compilers read a kernel back from its file.
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).write_text(source.text, encoding="utf-8", errors="replace")
    if device == "cpu" and not job.stand_in and project.mentions(r"""["'._]cuda\b"""):
        from cutecamp.worker.tasks import triton_entry

        triton_entry.interpret_every_launch()
    if arch and project.mentions(r"\b(cutlass|cutecamp_kernels)\b"):
        from cutecamp.workbench.tasks import dsl_output

        dsl_output.keep(scratch / "compiled", arch)
    root.mkdir(exist_ok=True)
    os.chdir(root)
    sys.dont_write_bytecode = True
    sys.meta_path.insert(0, _Beside(root, list(project.beside)))
    sys.path.append(str(root))  # For an import by a computed name.
    for path, source in zip(paths, project.sources, strict=False):
        job.answer.__file__, sys.argv = path, [path]
        tree = project.with_settings(ast.parse(source.text, path))
        exec(_compiled(tree, path, job.answer), vars(job.answer))
    for name, meaning in NAMES.items():
        function(name, f"It must define {meaning}.", project.name)
    options.update(_checked(getattr(job.answer, "WORKBENCH", {})))


def function(name: str, advice: str, where: str = "The code") -> Any:
    if callable(found := getattr(job.answer, name, None)):
        return found
    if hasattr(job.answer, name):
        raise Unusable(f"`{name}` is a `{type(found).__name__}`, not a function. {advice}")
    others = [key for key, value in vars(job.answer).items() if callable(value)]
    near = difflib.get_close_matches(name, others, 1, 0.8)
    guess = f" (It has `{near[0]}`.)" if near else ""
    raise Unusable(f"{where} has no `{name}`.{guess} {advice}")


def _checked(given: Any) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise Unusable('`WORKBENCH` must be a dictionary, such as `{"rtol": 1e-2}`.')
    for key, value in given.items():
        if key not in _OPTIONS:
            raise Unusable(f"`WORKBENCH` has no option {key!r}. It has {', '.join(_OPTIONS)}.")
        if key == "alignment" and value not in [2**n for n in range(8)]:
            raise Unusable(f"`WORKBENCH`'s alignment is a power of two up to 128, not {value!r}.")
        is_size = isinstance(value, Real) and 0 <= float(value) < float("inf")
        if not (is_size or (key in ("flops", "bytes") and callable(value))):
            raise Unusable(f"`WORKBENCH`'s {key} can't be {value!r}.")
    return given


def _compiled(tree: ast.Module, path: str, module: ModuleType) -> CodeType:
    if job.stand_in:
        tree = job.stand_in.adapt(tree)
        vars(module)["__stand_in__"] = vars(job.answer)["__stand_in__"]
    return compile(tree, path, "exec", dont_inherit=True)


class _Loader(machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        modules.append(module)
        tree = ast.parse(Path(self.path).read_bytes(), self.path)
        exec(_compiled(tree, self.path, module), vars(module))


class _Beside(abc.MetaPathFinder):
    """Only files that the user's code names come first, so a `profile.py` of theirs hides none."""

    def __init__(self, root: Path, names: list[str]) -> None:
        self._paths = {
            name.removesuffix(".py").removesuffix("/__init__").replace("/", "."): str(root / name)
            for name in sorted(names, key=lambda name: name.endswith("__init__.py"))
        }

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> machinery.ModuleSpec | None:
        if (file := self._paths.get(name)) is None:
            return None
        return util.spec_from_file_location(name, file, loader=_Loader(name, file))
