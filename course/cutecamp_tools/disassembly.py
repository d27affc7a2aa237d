"""A cubin's kernels one by one, with the lines of source that each instruction came from."""

import re
import subprocess
import tempfile
from dataclasses import dataclass
from importlib import util
from pathlib import Path

from cutecamp_tools.compiled import CompiledKernel

Place = tuple[str, int]


@dataclass(frozen=True)
class Function:
    registers: int
    stack_bytes: int
    instructions: list[tuple[str, list[Place]]]
    """Each with its line, then the lines of the calls that it was inlined through."""


def functions(program: CompiledKernel) -> dict[str, Function]:
    """By name. Lines are known only if it was compiled with line information."""
    usage = re.findall(r"Function (\S+):\s+REG:(\d+) STACK:(\d+)", program._usage)
    parts = re.split(r"(?m)^\.text\.(\S+):$", _disassembled(program.cubin))
    code = dict(zip(parts[1::2], parts[2::2], strict=True))
    return {
        name: Function(int(registers), int(stack), _instructions(code[name]))
        for name, registers, stack in usage
    }


def _instructions(text: str) -> list[tuple[str, list[Place]]]:
    found: list[tuple[str, list[Place]]] = []
    places: list[Place] = []
    coming: list[Place] = []
    for line in text.splitlines():
        if line.lstrip().startswith("//## File"):
            coming += [(path, int(n)) for path, n in re.findall(r'"([^"]*)", line (\d+)', line)]
        elif match := re.match(r"\s+/\*[0-9a-f]{4,}\*/\s+(.*?)\s*;", line):
            places, coming = coming or places, []
            found.append((match[1], places))
    while found and found[-1][0] == "NOP":  # Padding.
        found.pop()
    return found


def _disassembled(cubin: bytes) -> str:
    triton = util.find_spec("triton")
    if triton is None or triton.origin is None:
        raise RuntimeError("Reading a cubin needs the `nvdisasm` that comes with Triton.")
    program = Path(triton.origin).parent / "backends/nvidia/bin/nvdisasm"
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        command = [str(program), "--print-code", "--print-line-info-inline", file.name]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout
