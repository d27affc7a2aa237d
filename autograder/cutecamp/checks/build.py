"""The build check: compile for the target card, on any machine, rehearse, and read the code."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from cutecamp.checks import rehearsing
from cutecamp.checks.operands import Call, Case
from cutecamp.core.attempt import Attempt
from cutecamp.core.exercise import Check, Kind
from cutecamp.errors import Failure
from cutecamp.worker.forks import runtime_for
from cutecamp.worker.references import Task, in_worker

with in_worker():
    from cutecamp.worker.tasks import kernels as kernel_tasks

MAX_CONFIGURATIONS = 12
_TOO_MUCH = "Give each thread less to hold, with a smaller tile or more warps, or more registers."
HOLD_LESS = (
    "The starter fixes the tiles and the warps, so hold fewer values at once: write a result over "
    "a tensor that is no longer needed, and not into a new one."
)
_INDEXED = (
    "It is not for lack of room. Is a tensor in registers indexed by a value that is known only "
    "at run time?"
)


class MissingInstruction(Failure):
    """The answer compiles, but not to the code that the exercise asks for."""


@dataclass(frozen=True)
class Instruction:
    name: str
    pattern: str
    """A regular expression over PTX."""
    advice: str
    """What to try if it is missing."""


@dataclass(frozen=True, kw_only=True)
class BuildCheck(Check):
    """Passes if one configuration has every instruction, spills nothing and fits."""

    kind: ClassVar[Kind] = "build"
    reads_sass: ClassVar[bool] = False
    entry: str
    case: Case
    """Only types and alignments matter, so keep it small."""
    arch: str
    instructions: tuple[Instruction, ...]
    shared_limit: int | None = None
    """Bytes. For Triton answers only."""
    contract: Task | None = None
    """For CuTe kernels: a function that returns what the rehearsal holds the answer to."""
    only_hangs: bool = False
    """Whether a GPU is about to judge it, so that only a slip that would hang need stop it."""
    advice: str = _TOO_MUCH
    """What to try if registers spill for lack of room."""

    @property
    def description(self) -> str:
        return self.about + "; no slip in a rehearsal of your source" * bool(self.contract)

    def run(self, attempt: Attempt) -> str:
        language = attempt.exercise.language
        faults: list[str] = []
        rehearsed = ""
        with attempt.session(runtime_for(language, on_gpu=False)) as session:
            sent = Call(self.case, attempt.rng).message()
            session.call(
                kernel_tasks.start_build,
                language=language,
                entry=self.entry,
                sent=sent,
                arch=self.arch,
            )
            while len(faults) < MAX_CONFIGURATIONS:
                attempt.progress(f"compiling for {self.arch}")
                if (kernels := session.call(kernel_tasks.next_build, sass=self.reads_sass)) is None:
                    break
                if self.contract:  # First, for it knows the cause of what a pattern only notices.
                    rehearsed = rehearsing.rehearse(
                        self.contract, attempt, session, self.only_hangs
                    )
                if (fault := self._fault(kernels)) is None:
                    found = ", ".join(instruction.name for instruction in self.instructions)
                    return f"{rehearsed}\nThe {self.arch} code has {found}; no spills.".lstrip()
                faults.append(fault)
        if len(faults) > 1:
            faults = [f"Configuration {number}: {fault}" for number, fault in enumerate(faults, 1)]
        raise MissingInstruction("\n".join(faults))

    def _fault(self, kernels: list[Mapping[str, Any]]) -> str | None:
        if not kernels:
            return "No kernel was launched."
        ptx = "\n".join(re.sub(r"//.*", "", kernel["ptx"]) for kernel in kernels)
        for instruction in self.instructions:
            if not re.search(instruction.pattern, ptx):
                return f"The {self.arch} code has no {instruction.name}. {instruction.advice}"
        if stack := max(kernel["stack"] for kernel in kernels):
            # What does not fit is spilled by the assembler, so the PTX does not show it.
            cure = _INDEXED if "st.local" in ptx else self.advice
            return f"Registers spill: each thread keeps {stack} bytes in local memory. {cure}"
        if self.shared_limit and (need := max(k["shared"] for k in kernels)) > self.shared_limit:
            return (
                f"It needs {need / 1024:.0f} KB of shared memory, and the limit is "
                f"{self.shared_limit // 1024} KB. Offer smaller blocks or fewer stages as well."
            )
        return None
