"""Collecting whatever the DSL compiles in this process, whoever asks it to."""

import re
import warnings
from pathlib import Path
from typing import Any

from cutlass.cutlass_dsl import CuTeDSL

from cutecamp_tools.compiled import CompiledKernel

_folder = Path()
_module: Any = None
_compiled: list[tuple[CompiledKernel, dict[str, int]]] = []


def keep(folder: Path, arch: str) -> None:
    """As the variables `CUTE_DSL_KEEP`, `CUTE_DSL_LINEINFO` and so on would, before the import."""
    global _folder
    _folder = folder
    folder.mkdir()
    dsl = CuTeDSL._get_dsl()
    dsl.envar.keep_ptx = dsl.envar.keep_cubin = dsl.envar.lineinfo = True
    dsl.envar.dump_dir, dsl.envar.arch = str(folder), arch
    dsl.register_trace_finalize_hook(_traced)
    warnings.filterwarnings("ignore", "Cache is disabled")


def compiled() -> list[tuple[CompiledKernel, dict[str, int]]]:
    """Each program, and the bytes of shared memory with which it launches each of its kernels."""
    for cubin in _folder.glob("*.cubin") if _module is not None else ():
        ptx = cubin.with_suffix(".ptx").read_text(errors="replace").rstrip("\0")
        _compiled.append((CompiledKernel(ptx, cubin.read_bytes()), _shared_bytes(str(_module))))
        cubin.unlink()
    return _compiled


def _traced(_: Any, module: Any, name: str) -> None:
    """The next program may have the same name as the last, and overwrite its files."""
    global _module
    compiled()
    _module = module


def _shared_bytes(host_code: str) -> dict[str, int]:
    """The host stores the size in field 2 of a `cudaLaunchConfig_t`, then names the kernel."""
    constants: dict[str, int] = {}
    found: dict[str, int] = {}
    field = size = None
    for line in host_code.splitlines():
        if match := re.match(r"\s*(%\d+) = llvm.mlir.constant\((\d+) : i64\)", line):
            constants[match[1]] = int(match[2])
        elif match := re.match(r"\s*(%\d+) = llvm.getelementptr %\d+\[0, 2\].*\(array<3 x", line):
            field = match[1]
        elif (match := re.match(r"\s*llvm.store (%\w+), (%\d+) ", line)) and match[2] == field:
            size, field = constants.get(match[1]), None
        elif (match := re.search(r"addressof @kernels_(\w+)", line)) and size is not None:
            found[match[1]], size = size, None
        elif line.lstrip().startswith("llvm.func"):
            constants, field, size = {}, None, None
    return found
