"""Checks of epilogue trees. An answer's nodes run in the DSL's host mode, on any machine."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from cutecamp.checks import rehearsing
from cutecamp.checks.build import BuildCheck, Instruction, MissingInstruction
from cutecamp.checks.compare import Expected, Mismatch, judge
from cutecamp.checks.kernel import KernelCheck
from cutecamp.checks.operands import Array, Call, Case, Operand
from cutecamp.core.attempt import Attempt
from cutecamp.core.exercise import Check, Kind
from cutecamp.errors import Failure
from cutecamp.worker.references import in_worker
from cutecamp.worker.session import Session

with in_worker():
    from cutecamp.exercises.day4 import host_tasks, tasks

M, N, K = 75, 168, 8
"""Two ragged tiles each way."""
WGMMA = Instruction("WGMMA", r"wgmma\.mma_async", "The mainloop must run, and be used.")
WIDE_LOADS = Instruction(
    "128-bit loads", r"ld\.global\S*\.(v4\.b32|v2\.b64)", "Load through `ctx.fetch`."
)


def early_loads(count: int, advice: str) -> Instruction:
    until_a_load = r"(?>(?:(?!wgmma\.mma|ld\.global).)*)ld\.global"
    name = "full set of loads before the mainloop"
    return Instruction(name, rf"(?s)\A(?:{until_a_load}){{{count}}}", advice)


def gelu_tanh(x: Array) -> Array:
    return np.asarray(0.5 * x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x * x * x))))


def silu(x: Array) -> Array:
    return np.asarray(0.5 * x * (1 + np.tanh(0.5 * x)))


@dataclass(frozen=True)
class Runs:
    """Run a tree on the product of two random matrices, and compare all that it writes."""

    tree: str
    """An expression over the answer's names, those of `evt`, `add`, `sub`, `mul` and `where`."""
    expected: Callable[..., Mapping[str, Array]]
    """From `acc` and each input by name, in float64, to each output by name. The main one is D."""
    suspect: str
    operands: tuple[Operand, ...] = ()
    numbers: Mapping[str, float] = field(default_factory=dict)
    slack: float = 1e-4
    walk: str = ""
    """The answer's function that calls the callbacks, if the library's is not to."""

    def verify(self, attempt: Attempt, session: Session) -> None:
        call = Call(tree_case(*self.operands), attempt.rng)
        changed = session.call(
            tasks.run,
            tree=self.tree,
            defines=attempt.exercise.defines,
            sent=call.message(),
            numbers=dict(self.numbers),
            walk=self.walk,
        )
        judge(call, self._reference, [changed])

    def _reference(self, a: Array, b: Array, *inputs: Array) -> dict[str, Expected]:
        names = [operand.name for operand in self.operands if operand.role != "out"]
        named = {name: x.astype(np.float64) for name, x in zip(names, inputs, strict=True)}
        outputs = self.expected(a.astype(np.float64) @ b.T, **named, **self.numbers)
        return {
            name: Expected(np.atleast_1d(x), self.slack + 1e-5 * np.abs(np.atleast_1d(x)))
            for name, x in outputs.items()
        }


@dataclass(frozen=True)
class Deduces:
    tree: str
    types: Mapping[str, str]
    """Of the arguments. A name that begins with a capital is a matrix, and any other a scalar."""
    expected: str
    """The name of a type, or "refused" for a `ValueError`."""
    suspect: str

    def verify(self, attempt: Attempt, session: Session) -> None:
        request: dict[str, Any] = {"tree": self.tree, "defines": attempt.exercise.defines}
        got = session.call(tasks.deduce, types=dict(self.types), **request)
        if got != self.expected:
            given = ", ".join(f"{name} in {dtype}" for name, dtype in self.types.items())
            raise Failure(f"With {given}, its type is {got} and should be {self.expected}.")


Trial = Runs | Deduces


@dataclass(frozen=True, kw_only=True)
class TreeCheck(Check):
    kind: ClassVar[Kind] = "correct"
    trials: Callable[[np.random.Generator], Iterable[Trial]]
    """Simplest first: the first that fails is the one reported."""

    def run(self, attempt: Attempt) -> str:
        trials = list(self.trials(attempt.rng))
        with attempt.session() as session:
            for number, trial in enumerate(trials, 1):
                attempt.progress(f"tree {number} of {len(trials)}")
                try:
                    trial.verify(attempt, session)
                except Failure as failure:
                    # The causes that a mismatch suggests are those of a whole kernel.
                    text = _facts(failure) if isinstance(failure, Mismatch) else str(failure)
                    heading = f"Tree {number} of {len(trials)}: `{trial.tree}`"
                    message = f"{heading}\n{text}\nLikely cause: {trial.suspect}"
                    raise Failure(message, failure.picture) from None
        return f"All {len(trials)} trees are right, in host mode."


@dataclass(frozen=True, kw_only=True)
class TreeBuildCheck(BuildCheck):
    """Compiles a tree into the Hopper GEMM: the answer's `entry`, or else the expression `tree`."""

    entry: str = ""
    tree: str = ""
    arch: str = "sm_90a"
    spill_limit: int = 0
    """Bytes. Beside 128 accumulators, a large tree may spill a few registers once per tile."""

    on_host: KernelCheck | None = None
    """The check that needs a GPU. Its small cases are run here on the answer's tree."""

    @property
    def description(self) -> str:
        return self.about + "; your tree's results in host mode" * bool(self.on_host)

    def run(self, attempt: Attempt) -> str:
        ran = ""
        if self.entry:
            try:
                super().run(attempt)
            except MissingInstruction:
                self._run_on_host(attempt)  # A wrong result is the better clue.
                raise
            ran = self._run_on_host(attempt)
        else:
            with attempt.session("cute") as session:
                attempt.progress(f"compiling for {self.arch}")
                kernel = session.call(
                    tasks.build,
                    tree=self.tree,
                    defines=attempt.exercise.defines,
                    sent=Call(self.case, attempt.rng).message(),
                    arch=self.arch,
                )
            if fault := self._fault([kernel]):
                raise Failure(f"In the GEMM with `{self.tree}`:\n{fault}")
        found = ", ".join(instruction.name for instruction in self.instructions)
        spills = f"at most {self.spill_limit} bytes spill" if self.spill_limit else "no spills"
        return f"{ran}\nThe {self.arch} code has {found}; {spills}.".lstrip()

    def _run_on_host(self, attempt: Attempt) -> str:
        if self.on_host is None or attempt.ran_right:
            return ""
        cases = list(self.on_host.cases(attempt.rng, False))
        # Away from the GPU the DSL targets Hopper, so this works beside any card.
        with Session("cute", False, attempt.pool) as session:
            session.load(attempt.answer.sources, attempt.exercise.defines)
            for case in cases:
                attempt.progress(f"the tree in host mode, {case.label}")
                call = Call(case, attempt.rng)
                try:
                    changed = session.call(host_tasks.run, entry=self.entry, sent=call.message())
                except Failure:
                    return "Not checked for slips: this tree does not run in host mode."
                try:
                    judge(call, self.on_host.reference, [changed])
                except Mismatch as mismatch:
                    cause = str(mismatch) if mismatch.conclusive else _facts(mismatch)
                    lines = [f"Your tree in host mode, on {case.label}:", cause]
                    lines += [] if mismatch.conclusive else [f"Likely cause: {case.suspect}"]
                    message = "\n".join([*lines, *_tree_lines(attempt)])
                    return rehearsing.object_to(attempt, Failure(message, mismatch.picture))
        return f"The tree is right on {len(cases)} cases in host mode."

    def _fault(self, kernels: list[Mapping[str, Any]]) -> str | None:
        if fault := super()._fault([{**kernel, "stack": 0} for kernel in kernels]):
            return fault
        if (stack := max(kernel["stack"] for kernel in kernels)) > self.spill_limit:
            return (
                f"Registers spill: each thread keeps {stack} bytes in local memory. Call "
                "`load` only in `visit`, and keep no fragment from one subtile to the next."
            )
        return None


def _tree_lines(attempt: Attempt) -> list[str]:
    given, source = rehearsing.given_lines(attempt.exercise), attempt.answer.sources[-1]
    lines = enumerate(map(str.strip, source.text.split("\n")), 1)
    own = [(number, line) for number, line in lines if line not in given and "(" in line]
    return [f"  line {number} of {source.label}: {line}" for number, line in own[:8]]


def tree_case(*operands: Operand, output: str = "float32") -> Case:
    a, b = Operand("A", (M, K)), Operand("B", (N, K))
    return Case("", (a, b, Operand("D", (M, N), output, "out"), *operands))


def matrix(name: str, dtype: str = "float16", **rest: Any) -> Operand:
    """An (M, N) operand whose rows have gaps between them."""
    return replace(Operand(name, (M, N), dtype, strides=(N + 24, 1)), **rest)


def totals(name: str, size: int, start: float = 0.0) -> Operand:
    """The output of a reduction."""
    return Operand(name, (size,), "float32", "inout", values=np.full(size, start))


def _facts(mismatch: Mismatch) -> str:
    text = str(mismatch)
    for advice in ("\nLikely cause:", " Does the grid cover", " The grader surrounds"):
        text = text.partition(advice)[0]
    return text
