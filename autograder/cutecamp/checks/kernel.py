"""The correctness check of a kernel: run it on each case, and compare what it left in memory."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from cutecamp.checks import interpreted
from cutecamp.checks.compare import Mismatch, Reference, judge
from cutecamp.checks.operands import Call, Case
from cutecamp.core.attempt import Attempt
from cutecamp.core.exercise import Check, Kind
from cutecamp.errors import Failure
from cutecamp.gpu import lock
from cutecamp.gpu.machine import Needs
from cutecamp.worker.references import Task, address, in_worker
from cutecamp.worker.session import Session

with in_worker():
    from cutecamp.worker.tasks import kernels


@dataclass(frozen=True, kw_only=True)
class KernelCheck(Check):
    """A Triton answer runs on the GPU if there is one, and else is compiled and interpreted."""

    kind: ClassVar[Kind] = "correct"
    entry: str
    cases: Callable[[np.random.Generator, bool], Iterable[Case]]
    """Given whether there is a GPU: the interpreter is too slow for large cases."""
    reference: Reference
    bind: Task | None = None
    """Makes the entry a function of the operands, if the language's own `bind` does not."""

    @property
    def best_on(self) -> Needs:
        return "sm80" if self.needs == "cpu" else self.needs

    def labels(self, rng: np.random.Generator, on_gpu: bool) -> list[str]:
        return [case.label for case in self.cases(rng, on_gpu)]

    def run(self, attempt: Attempt) -> str:
        attempt.gpu = attempt.machine.gpu
        cases = list(self.cases(attempt.rng, attempt.gpu is not None))
        with attempt.session() as session:
            for number, case in enumerate(cases, 1):
                attempt.progress(f"case {number} of {len(cases)}, {case.label}")
                try:
                    self._try(Call(case, attempt.rng), attempt, session)
                except Failure as failure:
                    before = " The earlier ones passed." if number > 1 else ""
                    heading = f"Case {number} of {len(cases)}: {case.label}.{before}"
                    raise Failure(f"{heading}\n{failure}", failure.picture) from None
            if not attempt.gpu:
                attempt.progress("compiling for an H100")
                session.call(kernels.finish_compiling)
        where = f"on the {attempt.gpu.name}" if attempt.gpu else "in Triton's interpreter"
        return f"All {len(cases)} cases are right, {where}."

    def _try(self, call: Call, attempt: Attempt, session: Session) -> None:
        request: dict[str, Any] = {"entry": self.entry, "sent": call.message()}
        suspect = [f"Likely cause: {call.case.suspect}"] if call.case.suspect else []
        if attempt.gpu:
            request["bind"] = address(self.bind) if self.bind else None
            with session.during(lock.shared(attempt.gpu, attempt.progress)):
                reply = session.call(kernels.run, language=attempt.exercise.language, **request)
        else:
            run = partial(session.call, kernels.interpret, **request)
            reply = interpreted.examine(run, partial(judge, call, self.reference))
        try:
            judge(call, self.reference, reply.get("runs"))
        except Mismatch as mismatch:
            note = [reply["note"]] if reply.get("note") else []
            lines = [str(mismatch), *note, *([] if mismatch.conclusive else suspect)]
            raise Failure("\n".join(lines), mismatch.picture) from None
        if reply.get("on_stream") is False:
            raise Failure(
                "The result is right, but the kernel did not run on the stream that it was given. "
                "Pass `stream=stream` to `launch`."
            )
