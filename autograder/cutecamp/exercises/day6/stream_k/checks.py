"""What the Stream-K kernels share: the entry `gemm(A, B, D, partials, counters)`."""

from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np

from cutecamp.checks.compare import Expected
from cutecamp.checks.gemm import gemm_case
from cutecamp.checks.kernel import KernelCheck
from cutecamp.checks.matmul import product
from cutecamp.checks.operands import Array, Call, Case, Operand
from cutecamp.core.attempt import Attempt
from cutecamp.errors import Failure
from cutecamp.gpu import lock
from cutecamp.worker.references import in_worker

with in_worker():
    from cutecamp.exercises.day6.stream_k import tasks

LAUNCHES = 4
STALE = 1000.0
"""What the partials hold before a launch."""
_NOT_RESET = "the last to arrive must leave the tile's counter at zero, for the next launch."


@dataclass(frozen=True)
class Entry:
    names: tuple[str, str, str, str, str]
    slot: int
    """FP32 values in a slot. A block has two."""
    counters: int
    """For each block."""

    def case(
        self,
        label: str,
        size: tuple[int, int, int],
        blocks: int,
        suspect: str = "",
        dtype: str = "float16",
    ) -> Case:
        plain = gemm_case(label, size, suspect, dtype)
        named = zip(plain.arguments, self.names, strict=False)
        matrices = (replace(operand, name=name) for operand, name in named)  # type: ignore[type-var]
        partials, counters = (
            Operand(name, (count,), kind, "inout", alignment=16, values=np.array(value))
            for name, count, kind, value in (
                (self.names[3], 2 * blocks * self.slot, "float32", STALE),
                (self.names[4], blocks * self.counters, "int32", 0),
            )
        )
        label = f"{plain.label} on {blocks} block{'s' * (blocks > 1)}"
        return Case(label, (*matrices, partials, counters), suspect)

    def reference(self, a: Array, b: Array, partials: Array, _: Array) -> dict[str, Expected]:
        counters = np.zeros(len(partials) // (2 * self.slot) * self.counters, np.int32)
        return {
            self.names[2]: replace(product(a, b.T), explain=_explain),
            self.names[3]: Expected(partials, np.inf),
            self.names[4]: Expected(counters, explain=lambda *_: _NOT_RESET),
        }


@dataclass(frozen=True, kw_only=True)
class StreamKCheck(KernelCheck):
    """After the cases, launches with the workers in other orders must give the same bits."""

    repeated: Case
    """Each tile has several peers. For a CuTe answer, there are more blocks than SMs."""

    def run(self, attempt: Attempt) -> str:
        passed = super().run(attempt)
        attempt.progress(f"{LAUNCHES} launches on one workspace")
        # A GPU may well run the blocks in one order every time. The interpreter shuffles them.
        gpu = attempt.gpu if attempt.exercise.language == "cute" else None
        case = _cancelling(self.repeated, attempt.rng)
        with (
            attempt.session("cute" if gpu else "interpreter") as session,
            session.during(lock.shared(gpu, attempt.progress)) if gpu else nullcontext(),
        ):
            first, *others = session.call(
                tasks.repeat_cute if attempt.exercise.language == "cute" else tasks.repeat_triton,
                entry=self.entry,
                sent=Call(case, attempt.rng).message(),
                times=LAUNCHES,
            )
        where = f"{LAUNCHES} launches on one workspace, {case.label}"
        if not all(np.all(np.abs(bits.view(np.float16)) < 0.1) for bits in (first, *others)):
            raise Failure(
                f"In {where}, D was wrong. Workers may arrive in any order: only the counter can "
                "tell which is the last, and each must save before it arrives."
            )
        if differing := max(np.count_nonzero(bits != first) for bits in others):
            raise Failure(
                f"In {where}, {differing:,} elements of D did not have the same bits each time. "
                "Sum the partials in an order that does not depend on who arrives last."
            )
        return f"{passed} {LAUNCHES} launches on one workspace gave the same bits."


def _explain(got: Array, index: tuple[int, ...]) -> str | None:
    if got[index] > 0.7 * STALE:
        return (
            "a slot was read before its peer had saved. Each peer must save before it arrives. "
            "They arrive in any order, and only the counter can tell which is the last."
        )
    return None


def _cancelling(case: Case, rng: np.random.Generator) -> Case:
    """The second half of K undoes the first, so D is nothing but rounding error."""
    a, b, *rest = case.arguments
    assert isinstance(a, Operand) and isinstance(b, Operand)
    x, y = (rng.standard_normal((one.shape[0], one.shape[1] // 2)) for one in (a, b))
    halves = replace(a, values=np.hstack([x, -x])), replace(b, values=np.hstack([y, y]))
    return replace(case, arguments=(*halves, *rest))
