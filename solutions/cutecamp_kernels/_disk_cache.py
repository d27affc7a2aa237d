"""The library's compiled kernels, kept on disk for the next process.

A file is named by a hash of all that went into it, appears whole or not at all, and begins with a
checksum. So processes can share the folder, and any of it can be deleted at any time.
"""

import hashlib
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import cutlass
import platformdirs
import torch
from cutlass.runtime import load_module

from cutecamp_kernels._compiling import architecture, compiler

_FORMAT = 1
_SYMBOL = "entry"
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


# Read on import: files that change later are not the code that this process runs.
_SOURCES = _digest(b"\0".join(map(Path.read_bytes, sorted(Path(__file__).parent.rglob("*.py")))))


def folder() -> Path:
    chosen = os.environ.get("CUTECAMP_CACHE_DIR")
    return Path(chosen or platformdirs.user_cache_path("cutecamp")) / f"kernels-{_FORMAT}"


def kernel(device: int, key: tuple[Any, ...], build: Callable[[str], Any]) -> Any:
    """What `build(options)` compiles for this GPU, with TVM FFI, or an earlier process's copy.

    The library's source and `repr(key)` must between them decide what `build` does.
    """
    path = folder() / _digest(repr((_SOURCES, _machine(device), key)).encode()).hex()
    with compiler(device):
        if code := _read(path):
            with tempfile.NamedTemporaryFile(suffix=".o") as file:
                Path(file.name).write_bytes(code)
                return load_module(file.name, enable_tvm_ffi=True)[_SYMBOL]
        compiled = build(f"--gpu-arch {architecture(device)}")
        with suppress(OSError):  # A full or read-only disk costs only time.
            _write(path, compiled)
        return compiled


@cache
def _machine(device: int) -> tuple[Any, ...]:
    """Grids are made for the very card, and the code that launches them for the processor."""
    gpu = torch.cuda.get_device_properties(device)
    lines = Path("/proc/cpuinfo").read_text(encoding="utf-8").splitlines()
    processor = next((line for line in lines if line.startswith(("flags", "Features"))), "")
    settings = sorted(item for item in os.environ.items() if item[0].startswith("CUTE_DSL_"))
    # Importing TVM FFI starts the CUDA driver, which a process that forks afterwards can't use.
    versions = cutlass.__version__, str(cutlass.CUDA_VERSION), metadata.version("apache-tvm-ffi")
    card = architecture(device), gpu.multi_processor_count, str(gpu.uuid)
    return card, processor, settings, versions


def _read(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    checksum, code = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return code if checksum == _digest(path.name.encode() + code) else None


def _write(path: Path, compiled: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as private:
        draft = Path(private, "kernel.o")
        compiled.export_to_c(str(draft), _SYMBOL)
        code = draft.read_bytes()
        draft.write_bytes(_digest(path.name.encode() + code) + code)
        draft.replace(path)
