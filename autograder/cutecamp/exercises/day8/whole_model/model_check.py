"""The check of a Llama on the answer's kernels: one step in detail, and then training."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from cutecamp.checks.kernel import KernelCheck
from cutecamp.core.attempt import Attempt
from cutecamp.errors import Failure
from cutecamp.gpu import lock
from cutecamp.worker.references import in_worker
from cutecamp.worker.session import Session

with in_worker():
    from cutecamp.exercises.day8.whole_model import tasks

STEPS = 12
FIRST_LOSS_TOLERANCE, GRADIENT_TOLERANCE, LOSS_TOLERANCE = 0.001, 0.02, 0.01

_CALLS = {
    "rms_norm": (5, "Each of the two layers has two norms, and one more follows the last."),
    "swiglu": (2, "Each of the two layers has a `LlamaMLP`."),
    "attention": (2, "Call `use_attention`."),
    "cross_entropy": (1, "Set `model.loss_function`."),
}
_WRONG_LOSS = (
    "Is each position scored against the next label? Is the mean over the rows that count? Does "
    "each norm use its own weight and `variance_epsilon`, and does SiLU get the gate's product?"
)
_BACKWARD_ORDER = {
    "lm_head": "the loss's backward pass. It must use the gradient that autograd gives it.",
    "model.norm": "RMSNorm's dweight. Does its backward pass get the same x and `eps`?",
    "1.mlp.down_proj": "RMSNorm's dx.",
    "1.mlp.up_proj": "SwiGLU's backward pass. The gradient of `up` is dupsᵀ·x.",
    "1.mlp.gate_proj": "SwiGLU's backward pass. The gradient of `gate` is dgatesᵀ·x.",
    "1.post_attention": "SwiGLU's dx. x feeds both products, so it is dgates·gate + dups·up.",
    "": "something that two calls share. Keep what a backward pass needs in `ctx`.",
}
"""Parameters in the order that the backward pass reaches them, with what each is first to show."""


@dataclass(frozen=True, kw_only=True)
class ModelCheck(KernelCheck):
    """`cases` are for the answer's own kernel. The model's others are stand-ins."""

    def run(self, attempt: Attempt) -> str:
        said = super().run(attempt)
        seed = int(attempt.rng.integers(2**31))
        with attempt.session() as session:
            with _stage(attempt, session, "Making the model"):
                session.call(tasks.start)
            with _stage(attempt, session, "One step of the model"):
                right = session.call(tasks.one_step, seed=seed, with_kernels=False)
                _judge_step(session.call(tasks.one_step, seed=seed, with_kernels=True), right)
            with _stage(attempt, session, "Training"):
                theirs, ours = (
                    np.array(session.call(tasks.train, seed=seed, steps=STEPS, with_kernels=mine))
                    for mine in (False, True)
                )
                _judge_training(ours, theirs)
        return (
            f"{said} The model has PyTorch's gradients, and in {STEPS} steps its loss falls from "
            f"{ours[0]:.2f} to {ours[-1]:.2f}, where PyTorch's own reaches {theirs[-1]:.2f}."
        )


@contextmanager
def _stage(attempt: Attempt, session: Session, name: str) -> Iterator[None]:
    attempt.progress(name)
    gpu = attempt.gpu
    try:
        with session.during(lock.shared(gpu, attempt.progress)) if gpu else nullcontext():
            yield
    except Failure as failure:
        raise Failure(f"{name}. All before it passed.\n{failure}") from None


def _judge_step(got: Mapping[str, Any], right: Mapping[str, Any]) -> None:
    _judge_calls(got["calls"], "")
    if not abs(got["loss"] / right["loss"] - 1) < FIRST_LOSS_TOLERANCE:
        raise Failure(
            f"The loss is {got['loss']:.4f}, and PyTorch's is {right['loss']:.4f}. {_WRONG_LOSS}"
        )
    for part, suspect in _BACKWARD_ORDER.items():
        for name in (name for name in right["gradients"] if part in name):
            ours, theirs = got["gradients"].get(name), right["gradients"][name]
            if ours is None:
                raise Failure(
                    f"`{name}` got no gradient. Autograd sees only the tensors that are passed to "
                    "`apply`, and `backward` must return a gradient for each."
                )
            error = np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
            if not error < GRADIENT_TOLERANCE:
                raise Failure(
                    f"The loss is right, but the gradient of `{name}` is off by {error:.0%} of its "
                    f"norm. Those that the backward pass reaches earlier are right.\n"
                    f"Likely cause: {suspect}"
                )
    _judge_calls(got["calls"], "_backward")


def _judge_calls(calls: Mapping[str, int], suffix: str) -> None:
    for launcher, (wanted, advice) in _CALLS.items():
        if (count := calls.get(name := launcher + suffix, 0)) != wanted:
            why = "The backward pass must use the kernels too." if suffix else advice
            raise Failure(
                f"Calls of `{name}` in a step: {count}, and there should be {wanted}. {why}"
            )


def _judge_training(ours: Any, theirs: Any) -> None:
    if ours.shape != theirs.shape or not np.allclose(ours, theirs, rtol=LOSS_TOLERANCE, atol=0):
        raise Failure(
            f"The losses are {np.round(ours, 2).tolist()},\nand PyTorch's are "
            f"{np.round(theirs, 2).tolist()}.\nOne step was right, so something is kept from "
            "before. Read each weight from its module at every call: a copy misses the updates."
        )
