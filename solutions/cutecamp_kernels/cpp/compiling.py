"""Compiling one `.cu` file against CUTLASS's headers into a shared library. It needs no GPU."""

import hashlib
import importlib.util
import re
import shutil
import subprocess
from pathlib import Path

import platformdirs
from filelock import FileLock

SOURCES = Path(__file__).resolve().parent
FLAGS = (
    *("-std=c++17", "-O3", "-DNDEBUG", "--expt-relaxed-constexpr"),
    *("-shared", "-Xcompiler=-fPIC,-fvisibility=hidden,-fno-strict-aliasing"),
)
HOW_TO_INSTALL = (
    "Run `make cpp` in a checkout, or else "
    "`pip install nvidia-cutlass==4.2.0.0 'cuda-toolkit[cccl,crt,nvcc,nvvm]==13.0.2'`."
)
ERROR_LINES, ERROR_WIDTH = 12, 260


class CompileError(RuntimeError):
    """nvcc refused the source, or there is nothing to compile it with."""


def headers() -> Path | None:
    """CUTLASS's `include` folder, from the `nvidia-cutlass` wheel."""
    return _inside("cutlass_library", "source/include")


def nvcc() -> Path | None:
    """The compiler from NVIDIA's wheels, or else the one on PATH."""
    on_path = shutil.which("nvcc")
    return _inside("nvidia", "cu13/bin/nvcc") or (Path(on_path) if on_path else None)


def missing() -> str | None:
    """What keeps this machine from compiling, and how to get it. None if nothing does."""
    parts = {"CUTLASS's headers": headers(), "nvcc": nvcc()}
    if lacking := [name for name, path in parts.items() if path is None]:
        return f"The `cpp` extra is missing ({' and '.join(lacking)}). {HOW_TO_INSTALL}"
    if not shutil.which("g++"):
        return "nvcc needs g++. On Debian or Ubuntu: `sudo apt install g++`."
    return None


def build(source: Path, arch: str = "sm_90a") -> Path:
    """The library for `source`, compiled unless it is in the cache.

    The cache goes by the source, the `.cuh` files beside it, the flags and the tools' versions.
    """
    if why := missing():
        raise CompileError(why)
    compiler, include = nvcc(), headers()
    assert compiler and include
    flags = [*FLAGS, f"-gencode=arch={arch.replace('sm', 'compute')},code={arch}"]
    version = subprocess.run([compiler, "--version"], capture_output=True, check=True).stdout
    files = (source, *sorted(source.parent.glob("*.cuh")), include / "cutlass/version.h")
    parts = [version, " ".join(flags).encode(), *(path.read_bytes() for path in files)]
    cache = platformdirs.user_cache_path("cutecamp") / "cpp"
    digest = hashlib.sha256(b"\0".join(parts)).hexdigest()[:16]
    library = cache / f"{source.stem}-{digest}.so"
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(library.with_suffix(".lock")):  # A second caller waits, and compiles nothing.
        if not library.exists():
            # The wheels keep the runtime in `lib`, and nvcc looks only in `lib64`.
            paths = [f"-I{include}", f"-L{compiler.parents[1] / 'lib'}"]
            draft = library.with_suffix(".draft")
            command = [str(compiler), *flags, *paths, str(source), "-o", str(draft)]
            done = subprocess.run(command, capture_output=True, text=True, errors="replace")
            if done.returncode:
                output = done.stderr.replace(f"{include}/", "").replace(f"{source.parent}/", "")
                raise CompileError(f"nvcc refused {source.name}:\n{_first_error(output)}")
            draft.replace(library)
    return library


def _first_error(output: str) -> str:
    """One mistake in a template gives pages of errors. This is the first, less its long types."""
    lines = [re.sub(r" \[with .*\]", "", line) for line in output.splitlines() if line.strip()]
    starts = [number for number, line in enumerate(lines) if re.search(r"error\b.*:", line)] or [0]
    first = lines[starts[0] : starts[1] if len(starts) > 1 else None]
    if len(first) > ERROR_LINES:  # The chain of instantiations ends in the user's own file.
        first = [*first[: ERROR_LINES // 2], "…", *first[-ERROR_LINES // 2 :]]
    half = ERROR_WIDTH // 2
    return "\n".join(x if len(x) <= ERROR_WIDTH else f"{x[:half]} … {x[-half:]}" for x in first)


def _inside(package: str, path: str) -> Path | None:
    """A file of an installed package, found without importing it."""
    spec = importlib.util.find_spec(package)
    folders = (spec.submodule_search_locations or []) if spec else []
    return next((found for folder in folders if (found := Path(folder, path)).exists()), None)
