"""One compiled kernel, as `inspect` reports it."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import groupby

_ACCESSES = {
    "LDG": "global load",
    "STG": "global store",
    "LDGSTS": "global to shared, cp.async",
    "UTMALDG": "TMA load",
    "UTMASTG": "TMA store",
    "UTMAREDG": "TMA reduction",
    "UBLKCP": "bulk copy",
    "ATOMG": "global atomic",
    "REDG": "global atomic",
    "RED": "global atomic",
    "ATOM": "generic atomic",
    "LD": "generic load",
    "ST": "generic store",
    "LDS": "shared load",
    "STS": "shared store",
    "LDSM": "shared load, ldmatrix",
    "STSM": "shared store, stmatrix",
    "ATOMS": "shared atomic",
    "LDL": "local load",
    "STL": "local store",
}


@dataclass(frozen=True)
class Access:
    """The instructions of one kind that one line of source became."""

    kind: str
    opcode: str
    bytes: int | None
    """For each thread. None for TMA, which moves a whole tile."""
    count: int
    """In the code, not at run time: a loop's body counts once."""
    line: str


@dataclass(frozen=True)
class Kernel:
    name: str
    configuration: str
    """The choice of `triton.autotune` that this is, if any."""
    threads: int | None
    """In a block. None if that is decided only at the launch, as `shared_bytes` may be."""
    registers: int
    spilled_bytes: int
    """Local memory for each thread."""
    shared_bytes: int | None
    instructions: list[tuple[str, str]]
    """Each one's SASS, and the line of source that it came from."""
    ptx_lines: list[str]

    def __repr__(self) -> str:
        return f"<Kernel {self.name}: {self.resources()}>"

    @property
    def sass(self) -> str:
        return "\n".join(text for text, _ in self.instructions)

    @property
    def ptx(self) -> str:
        return "\n".join(self.ptx_lines)

    @property
    def accesses(self) -> list[Access]:
        found = Counter(
            (opcode, line)
            for text, line in self.instructions
            # The assembler pads with loads whose predicate is never true.
            if (opcode := _opcode(text)).split(".")[0] in _ACCESSES and text[:4] != "@!PT"
        )
        ordered = sorted(found, key=lambda key: list(_ACCESSES).index(key[0].split(".")[0]))
        return [
            Access(
                _ACCESSES[opcode.split(".")[0]], opcode, _width(opcode), found[opcode, line], line
            )
            for opcode, line in ordered
        ]

    def count(self, opcode: str) -> int:
        """`LDG` counts `LDG.E` and `LDG.E.128`, but not `LDGSTS`."""
        return sum(f"{_opcode(text)}.".startswith(f"{opcode}.") for text, _ in self.instructions)

    def listing(self, containing: str = "") -> str:
        """The SASS under its lines of source; or under just those with this text in them."""
        parts = []
        for line, group in groupby(self.instructions, key=lambda instruction: instruction[1]):
            if containing in line:
                parts += [line, *(f"    {text}" for text, _ in group)]
        return "\n".join(parts)

    def resources(self) -> str:
        shared = "shared memory sized at the launch"
        if self.shared_bytes is not None:
            shared = f"{self.shared_bytes:,} bytes of shared memory"
        spills = f"{self.spilled_bytes:,} bytes spilled" if self.spilled_bytes else "no spills"
        threads = [f"{self.threads} threads"] * bool(self.threads)
        return ", ".join([*threads, f"{self.registers} registers each", spills, shared])

    def tensor_core_instructions(self) -> dict[str, int]:
        opcodes = (_opcode(text) for text, _ in self.instructions)
        return dict(Counter(opcode for opcode in opcodes if re.match(r"\w+MMA\b", opcode)))


def _opcode(instruction: str) -> str:
    return re.sub(r"^@\S+\s+", "", instruction).split()[0]


def _width(opcode: str) -> int | None:
    base, *flags = opcode.split(".")
    if base.startswith("U"):
        return None
    if base in ("LDSM", "STSM"):
        return 4 * (int(flags[-1]) if flags[-1] in ("2", "4") else 1)
    for flag in flags:
        if found := re.fullmatch(r"(?:[USF]|BF)?(8|16|32|64|128|256)(?:x(\d))?", flag):
            return int(found[1]) // 8 * int(found[2] or 1)
    return 4
