"""Checks of a registered PyTorch operator, linear + GELU, with its backward pass."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from cutecamp.checks import interpreted
from cutecamp.checks.compare import Mismatch, judge
from cutecamp.checks.kernel import KernelCheck
from cutecamp.checks.operands import Call, Case, Operand
from cutecamp.checks.speed import SpeedCheck
from cutecamp.core.attempt import Attempt
from cutecamp.errors import Failure
from cutecamp.exercises.day7.into_pytorch import linear_gelu
from cutecamp.gpu import lock
from cutecamp.gpu.machine import Needs
from cutecamp.worker.references import Task, in_worker
from cutecamp.worker.session import Session

with in_worker():
    from cutecamp.exercises.day7.into_pytorch import tasks
    from cutecamp.worker.tasks import kernels

STEPS, RATE, LOSS_SCALE = 12, 0.1, 256.0
LOSS_TOLERANCE = 0.01

_BOOKKEEPING = {"clone", "copy_", "_to_copy", "type_as", "_unsafe_view", "zero_", "fill_"}
_ALLOCATORS = ("empty", "zeros", "ones", "full", "new_")
_NANS = "The grader fills each `empty` tensor with NaN, and the memory round each input too."
_OPCHECK_ADVICE = {
    "test_schema": "An operator may write only to the inputs named in `mutates_args`, and no "
    "output may share memory with an input or another output.",
    "test_autograd_registration": "Give the operator its backward pass with `register_autograd`.",
    "test_faketensor": "Each operator needs `register_fake`, whose outputs must have the real "
    "ones' shapes, types and strides.",
    "test_aot_dispatch_dynamic": "Both passes are traced on fake tensors, with symbolic sizes. "
    "Only an operator's body may read data, and a fake may not turn a size into a plain `int`.",
}


@dataclass(frozen=True, kw_only=True)
class OperatorCheck(KernelCheck):
    """`cases` come from `linear_gelu.layer_case`. The first two differ only in their sizes."""

    runs_on: Needs
    """With any lesser GPU, as with none, the answer runs on the CPU."""
    refused: tuple[tuple[str, tuple[int, int, int, int]], ...]
    """Bad input: a description, then the M and K of x, and the N and K of weight."""
    library: tuple[str, ...] = ()
    """ATen operators that the backward pass may leave to PyTorch."""
    keeps_inputs_only: bool = False

    @property
    def best_on(self) -> Needs:
        return self.runs_on

    def run(self, attempt: Attempt) -> str:
        gpu = attempt.gpu = attempt.machine.gpu if attempt.machine.can_run(self.runs_on) else None
        drawn = self.cases(attempt.rng, gpu is not None)
        cases = [linear_gelu.with_weights(case, attempt.rng) for case in drawn]
        language = attempt.exercise.language
        with attempt.session() as session:
            session.call(tasks.start, language=language, device="cuda" if gpu else "cpu")
            trial = _Trial(self, attempt, session)
            for number, case in enumerate(cases, 1):
                with trial.stage(f"Case {number} of {len(cases)}: {case.label}"):
                    trial.eager(case)
                    if language == "cute" and number == 1:
                        trial.compiles_once(case)
            with trial.stage("Inputs that need no gradient"):
                trial.frozen(cases[0])
            with trial.stage("Bad input"):
                trial.refusals()
            with trial.stage("`opcheck`"):
                trial.opcheck(cases[0])
            for case in cases:
                if any(getattr(operand, "strides", None) for operand in case.arguments):
                    with trial.stage(f"The fakes' strides: {case.label}"):
                        trial.strides(case)
            with trial.stage("`torch.compile(fullgraph=True, dynamic=True)`"):
                trial.compiled(cases[:2])
            if gpu:
                with trial.stage("Replay in a CUDA graph"):
                    trial.judged(tasks.run_replayed, cases[1])
            with trial.stage("Training an MLP of two such layers"):
                first, last = trial.train()
            if language == "triton" and not gpu:
                with trial.stage("Compiling for an H100"):
                    session.call(kernels.finish_compiling)
        host = "in Triton's interpreter" if language == "triton" else "in the DSL's host mode"
        return (
            f"All {len(cases)} cases are right, {f'on the {gpu.name}' if gpu else host}. It passes "
            f"`opcheck`, compiles as one graph{', replays in a CUDA graph' if gpu else ''} and "
            f"trains an MLP from a loss of {first:.2f} to {last:.2f}."
        )


@dataclass
class _Trial:
    check: OperatorCheck
    attempt: Attempt
    session: Session
    passed: str = ""

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self.attempt.progress(name)
        gpu, progress = self.attempt.gpu, self.attempt.progress
        try:
            with self.session.during(lock.shared(gpu, progress)) if gpu else nullcontext():
                yield
        except Failure as failure:
            raise Failure(f"{name}.{self.passed}\n{failure}", failure.picture) from None
        self.passed = " All before it passed."

    def ask(self, task: Task, **arguments: Any) -> Any:
        return self.session.call(task, entry=self.check.entry, **arguments)

    def judged(self, task: Task, case: Case) -> Any:
        call = Call(case, self.attempt.rng)
        reply = self.ask(task, sent=call.message())
        self.judge(call, reply)
        return reply

    def _compare(self, call: Call, runs: Any) -> None:
        judge(call, partial(self.check.reference, dtype=call.tensors[0].operand.dtype), runs)

    def judge(self, call: Call, reply: Any) -> None:
        try:
            self._compare(call, reply.get("runs"))
        except Mismatch as mismatch:
            stored = reply["runs"][0]
            got = {
                t.operand.name: t.values(stored.get(t.operand.name, t.storage))
                for t in call.tensors
            }
            cause = linear_gelu.diagnose(call.inputs(), got) or call.case.suspect
            headline = re.sub(r"The grader surrounds.*", _NANS, str(mismatch).partition("\n")[0])
            lines = [headline, reply.get("note")]
            lines.append(cause and f"Likely cause: {cause}")
            raise Failure("\n".join(filter(None, lines)), mismatch.picture) from None

    def eager(self, case: Case) -> None:
        call = Call(case, self.attempt.rng)
        run = partial(self.ask, tasks.run, sent=call.message())
        reply = interpreted.examine(run, partial(self._compare, call))
        self._own_work(reply["events"])
        self.judge(call, reply)
        if reply["differentiable"] > 1:
            raise Failure(
                "Besides y, another output requires a gradient. A loss that used it would get a "
                "wrong one, in silence: pass it to `ctx.mark_non_differentiable`."
            )
        if self.check.keeps_inputs_only and reply["saves_more"]:
            raise Failure(
                "The forward pass saves a tensor that is not one of its inputs. Work z out again "
                "in the backward pass."
            )

    def _own_work(self, events: Sequence[tuple[str, str, str]]) -> None:
        for phase, name, operator in events:
            if name == "launch" and not operator:
                raise Failure(
                    f"The {phase} pass launches a kernel outside any operator. `torch.compile` "
                    "traces both passes on fake tensors, which have no memory to launch on: put "
                    "each launch inside a `custom_op`."
                )
            spared = ("launch", *_BOOKKEEPING, *(self.check.library if phase == "backward" else ()))
            if name not in spared and not name.startswith(_ALLOCATORS):
                raise Failure(
                    f"The {phase} pass has PyTorch compute `aten::{name}`. The work must be done "
                    "by your own kernels, not by a library call."
                )
        if (count := _launches(events, "forward")) != 1:
            raise Failure(f"The forward pass launches {count} kernels. Fuse it into exactly one.")

    def compiles_once(self, case: Case) -> None:
        before = self.session.call(tasks.compilations)
        self.ask(tasks.run, sent=Call(case, self.attempt.rng).message())
        if self.session.call(tasks.compilations) > before:
            raise Failure(
                "A second call with the same types compiled again. A tree that holds a new "
                "function is a new kernel, so build each tree once."
            )

    def frozen(self, case: Case) -> None:
        call = Call(case, self.attempt.rng)
        whole = _launches(self.ask(tasks.run, sent=call.message())["events"], "backward")
        for index, name in enumerate(("x", "weight")):
            others = [item for item in case.arguments if getattr(item, "name", "") != f"d{name}"]
            reply = self.ask(tasks.run, sent=call.message(), frozen=[index])
            if _launches(reply["events"], "backward") >= whole:
                raise Failure(
                    f"`{name}` needs no gradient here, and the backward pass launches as many "
                    "kernels as ever. Ask `ctx.needs_input_grad`, and skip that product."
                )
            rest = Call(replace(case, arguments=tuple(others)), self.attempt.rng)
            for ours, sent in zip(rest.tensors[:4], call.tensors, strict=False):
                ours.storage = sent.storage
            self.judge(rest, reply)

    def refusals(self) -> None:
        for label, (m, k, n, weight_k) in self.check.refused:
            shapes = {"x": (m, k), "weight": (n, weight_k), "bias": (n,)}
            case = Case(label, tuple(Operand(name, shape) for name, shape in shapes.items()))
            if not self.ask(tasks.refuses, sent=Call(case, self.attempt.rng).message()):
                raise Failure(f"`{self.check.entry}` raised no `ValueError` for {label}.")

    def opcheck(self, case: Case) -> None:
        if faults := self.ask(tasks.opcheck, sent=Call(case, self.attempt.rng).message()):
            operator, test, error = faults[0]
            advice = _OPCHECK_ADVICE.get(test, "")
            raise Failure(f"`{operator}` fails `{test}`. {advice}\n{error}")

    def strides(self, case: Case) -> None:
        sent = Call(case, self.attempt.rng).message()
        for operator, real, fake in self.ask(tasks.strides, sent=sent):
            if real != fake:
                raise Failure(
                    f"`{operator}` returns strides {real}, and its fake promises {fake}. "
                    "`empty_like` copies its argument's order, and `new_empty` is row-major."
                )

    def compiled(self, cases: Sequence[Case]) -> None:
        for case in cases:
            if self.judged(tasks.run_compiled, case)["graphs"] > 1:
                raise Failure(
                    "New sizes were compiled again, so the first graph holds only for its own. "
                    "`len(x)` and `int(...)` fix a symbolic size: use `x.shape[0]` as it is."
                )

    def train(self) -> tuple[float, float]:
        arrays = linear_gelu.small_mlp(self.attempt.rng)
        right = linear_gelu.descend(arrays, STEPS, RATE)
        got = np.array(
            self.ask(tasks.train, arrays=arrays, steps=STEPS, rate=RATE, scale=LOSS_SCALE)
        )
        if got.shape != right.shape or not np.allclose(got, right, rtol=LOSS_TOLERANCE, atol=0):
            raise Failure(
                f"The losses are {np.round(got, 3).tolist()},\nand should be "
                f"{np.round(right, 3).tolist()}.\nOne layer alone was right, so two calls share "
                "something. Keep what the backward pass needs in `ctx`, and return new tensors."
            )
        return float(got[0]), float(got[-1])


def _launches(events: Sequence[tuple[str, str, str]], phase: str) -> int:
    return sum(event[:2] == (phase, "launch") for event in events)


@dataclass(frozen=True, kw_only=True)
class StepSpeedCheck(SpeedCheck):
    """Times a forward and a backward pass together, through autograd."""

    def measure(self, attempt: Attempt, mark: float | None = None) -> float:
        drawn = replace(self, case=linear_gelu.with_weights(self.case, attempt.rng))
        return SpeedCheck.measure(drawn, attempt, mark)
