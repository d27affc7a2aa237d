"""Proving a piece of a K loop in the pipeline checker, at several sizes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from cutecamp.attempt import Attempt
from cutecamp.errors import Failure
from cutecamp.exercise import Check, Kind
from cutecamp_tools.pipeline_checker import Report, explore
from cutecamp_tools.pipeline_checker.tracing import Program

MAX_STATES = 20_000


@dataclass(frozen=True)
class Proof:
    model: str
    """`module:function`. Given the answer's `name` and `sizes`, it returns a `Kernel`."""
    name: str
    sizes: Mapping[str, Any]
    hints: Mapping[str, str] = field(default_factory=dict)
    """What to say for each outcome."""
    also: Callable[[Program], str | None] | None = None
    """Names what a sound protocol still lacks, such as overlap."""

    def __str__(self) -> str:
        sizes = "".join(f", {key}={value!r}" for key, value in self.sizes.items())
        return f"{self.model.removeprefix('cutecamp_tools.').replace(':', '.')}({self.name}{sizes})"


@dataclass(frozen=True, kw_only=True)
class ProofCheck(Check):
    kind: ClassVar[Kind] = "correct"
    proofs: tuple[Proof, ...]
    """Simplest first: the first that fails is the one reported."""

    def run(self, attempt: Attempt) -> str:
        with attempt.session() as session:
            for number, proof in enumerate(self.proofs, 1):
                attempt.progress(f"model {number} of {len(self.proofs)}")
                try:
                    program = session.call(
                        "cutecamp.worker.tasks.rings:program",
                        model=proof.model,
                        name=proof.name,
                        sizes=dict(proof.sizes),
                    )
                    _judge(proof, program)
                except Failure as failure:
                    raise Failure(f"In `{proof}`:\n{failure}", failure.picture) from None
        return f"No schedule fails, in any of the {len(self.proofs)} models."


def _judge(proof: Proof, program: Program) -> None:
    try:
        report: Report = explore(program, MAX_STATES)
    except ValueError as error:
        raise Failure(str(error)) from None
    if not report.passed:
        message = f"{report}\n{proof.hints.get(report.outcome, '')}".strip()
        raise Failure(message, report.draw if report.schedule else None)
    if proof.also and (lack := proof.also(program)):
        raise Failure(lack)


def does_the_work(program: Program, k_blocks: int, in_flight: int = 0) -> str | None:
    """Doing nothing is a sound protocol too, and so is waiting for everything."""
    for role in program["roles"]:
        if role["name"] != "consumer":
            continue
        found: list[str] = []
        committed = finished = 0
        for call in role["calls"]:
            if call["verb"] == "mma":
                if (pending := committed - finished) < min(in_flight, len(found)):
                    return (
                        f"This is safe, but slow. When K block {len(found)} is issued, {pending} "
                        f"earlier groups may still be running, and {min(in_flight, len(found))} "
                        "should be. A `wait_group` waits for too much."
                    )
                found.append(str(call["operands"][0][2]).removeprefix("A"))
            elif call["verb"] == "commit":
                committed += 1
            elif call["verb"] == "wait_group":
                finished = max(finished, committed - call["pending"])
        if found != [str(k) for k in range(k_blocks)]:
            return (
                f"The K blocks multiplied are [{', '.join(found)}]. Each of the {k_blocks} must be "
                "multiplied once, in order."
            )
    return None
