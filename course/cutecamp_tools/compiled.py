"""What a compiler made of a kernel. Reading it needs no GPU."""

import re
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cached_property
from importlib import util
from pathlib import Path


@dataclass(frozen=True)
class CompiledKernel:
    ptx: str
    cubin: bytes
    shared_bytes: int | None = None
    """Shared memory for one block, where the compiler reports it: Triton does."""

    @cached_property
    def sass(self) -> str:
        """The machine code, one instruction to a line."""
        lines = re.findall(r"^\s+/\*[0-9a-f]{4,}\*/\s+(.*?)\s*;", self._dump("-sass"), re.MULTILINE)
        return "\n".join(lines)

    @property
    def registers(self) -> int:
        """For each thread."""
        return self._resource("REG")

    @property
    def stack_bytes(self) -> int:
        """Local memory for each thread. Anything above 0 means that registers spilled."""
        return self._resource("STACK")

    @cached_property
    def _usage(self) -> str:
        return self._dump("-res-usage")

    def _resource(self, name: str) -> int:
        return max(map(int, re.findall(rf"\b{name}:(\d+)", self._usage)))

    def _dump(self, flag: str) -> str:
        triton = util.find_spec("triton")
        if triton is None or triton.origin is None:
            raise RuntimeError("Reading a cubin needs the `cuobjdump` that comes with Triton.")
        tools = Path(triton.origin).parent / "backends/nvidia/bin"
        with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
            file.write(self.cubin)
            file.flush()
            return subprocess.run(
                [tools / "cuobjdump", flag, file.name],
                env={"PATH": str(tools)},  # It runs `nvdisasm`.
                capture_output=True,
                text=True,
                check=True,
            ).stdout
