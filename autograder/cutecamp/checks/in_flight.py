"""For kernels whose code may be arranged in any way: a WGMMA group really stays in flight."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from cutecamp.checks.build import Instruction
from cutecamp.checks.mainloop import InspectedBuild

TMA_LOAD = Instruction(
    "TMA load", r"cp\.async\.bulk\.tensor\.\dd\.shared", "Load the tiles with a TMA atom."
)
WGMMA = Instruction("WGMMA", r"wgmma\.mma_async", "Multiply with a `warpgroup` atom.")
IN_FLIGHT = Instruction(
    "WGMMA group left in flight",
    r"wgmma\.wait_group\S*\s+[1-9]",
    "Inside the K loop, wait with `warpgroup.wait_group(1)`.",
)
SPECIALIZED = (
    TMA_LOAD,
    WGMMA,
    Instruction("`setmaxnreg.dec`", r"setmaxnreg\.dec", "The producer must give up registers."),
    Instruction("`setmaxnreg.inc`", r"setmaxnreg\.inc", "Consumers must claim registers."),
    IN_FLIGHT,
)

_LEAVES_A_GROUP = r"WARPGROUP\.DEPBAR\.LE gsb0, 0x[1-9]"


@dataclass(frozen=True, kw_only=True)
class KeepsInFlight(InspectedBuild):
    """Also reads the machine code: the assembler may add waits that the PTX does not have."""

    reads_sass: ClassVar[bool] = True
    advice: str
    """Where to look if it has."""

    def _fault(self, kernels: list[Mapping[str, Any]]) -> str | None:
        for kernel in kernels:
            if fault := serialized(kernel["ptx"], kernel["sass"]):
                return f"{fault} {self.advice}"
        return super()._fault(kernels)


def serialized(ptx: str, sass: str) -> str | None:
    if not re.search(IN_FLIGHT.pattern, ptx) or re.search(_LEAVES_A_GROUP, sass):
        return None
    return (
        "The assembler has serialized the WGMMAs. The PTX leaves a group in flight, but the SASS "
        f"has {sass.count('HGMMA')} `HGMMA` and {sass.count('WARPGROUP.DEPBAR')} "
        "`WARPGROUP.DEPBAR`, each of which waits for everything."
    )


CAUSES = (
    "It does that if anything touches the accumulator while a group is in flight, or if the "
    "kernel calls a function, as `cute.printf` does."
)
