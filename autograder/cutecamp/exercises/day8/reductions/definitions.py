"""Lab 8.1: reductions at memory speed."""

from functools import partial

from cutecamp.checks.build import HOLD_LESS, BuildCheck, Instruction
from cutecamp.checks.function import FunctionCheck
from cutecamp.checks.kernel import KernelCheck
from cutecamp.checks.speed import SpeedCheck
from cutecamp.core.exercise import Exercise, Study
from cutecamp.exercises.day8.reductions import examples, losses, norms
from cutecamp.worker.references import in_worker

with in_worker():
    from cutecamp.exercises.day8.reductions import baselines, studies, tasks

LAB = "8.1-reductions-at-memory-speed"

_WIDE = r"\.global\S*\.(v4\.b32|v2\.b64)"
_SHUFFLE = r"shfl\.sync\.(bfly|down|up)"
_VECTORS = "Move a whole `vector_at(…)` at once, as `cute.autovec_copy` does."

_race_with_a_copy = partial(
    SpeedCheck,
    about="time beside a plain copy at 16384 × 4096",
    needs="sm80",
    entry="rms_norm",
    baseline=baselines.copy,
    baseline_name="a plain copy",
    goal=0.90,
)

EXERCISES = [
    Exercise(
        id="reduction-plan",
        title="Plan a reduction",
        lab=LAB,
        language="python",
        solution="answers.day8.reduction_plan",
        defines=("plan", "columns", "steps"),
        uses=(),
        checks=(
            FunctionCheck(
                points=5,
                about="rows for part of a warp, a block, a cluster, and too long for any",
                examples=examples.plans,
            ),
        ),
    ),
    Exercise(
        id="row-gradients",
        title="The gradients' formulas",
        lab=LAB,
        language="python",
        solution="answers.day8.row_gradients",
        defines=("rms_norm_gradients", "cross_entropy_gradient"),
        uses=(),
        forbidden=("torch",),
        checks=(
            FunctionCheck(
                points=6,
                about="weights, `eps`, huge logits and ignored rows, to six decimals",
                examples=examples.gradients,
                task=tasks.call_on_arrays,
            ),
        ),
    ),
    Exercise(
        id="rms-norm",
        title="RMSNorm in one pass",
        lab=LAB,
        language="cute",
        solution="answers.day8.rms_norm",
        defines=("rms_norm",),
        uses=(),
        checks=(
            KernelCheck(
                points=6,
                about="ragged and strided rows, large values, `eps`, FP16 and BF16",
                needs="sm80",
                entry="rms_norm",
                cases=norms.cute_cases,
                reference=norms.cute_forward,
            ),
            BuildCheck(
                points=2,
                about="128-bit loads and stores, shuffles, FP32 squares",
                entry="rms_norm",
                case=norms.forward_case("", (8, 8), names=norms.CUTE_NAMES),
                arch="sm_80",
                contract=norms.contract,
                advice=HOLD_LESS,
                instructions=(
                    Instruction("128-bit loads", f"ld{_WIDE}", _VECTORS),
                    Instruction("128-bit stores", f"st{_WIDE}", _VECTORS),
                    Instruction("shuffles", _SHUFFLE, "A warp adds up its sums by shuffles."),
                    Instruction(
                        "squares that are all in FP32",
                        rf"(?s)\A(?:(?!(?:mul|fma)\S*\.b?f16).)*?{_SHUFFLE}",
                        "Convert x to `Float32` before you square it: in FP16, 256² is infinite.",
                    ),
                ),
            ),
            _race_with_a_copy(
                points=3,
                case=norms.timed_case(norms.CUTE_NAMES),
                reference=norms.cute_forward,
                advice="Start all of a thread's loads of x before you use any, and keep the row "
                "in registers.",
            ),
        ),
    ),
    Exercise(
        id="triton-rms-norm",
        title="RMSNorm in Triton",
        lab=LAB,
        language="triton",
        solution="answers.day8.triton_rms_norm",
        defines=("rms_norm",),
        uses=(),
        checks=(
            KernelCheck(
                points=5,
                about="ragged and strided rows, large values, `eps`, FP16 and BF16",
                entry="rms_norm",
                cases=norms.triton_cases,
                reference=norms.forward,
            ),
            _race_with_a_copy(
                points=2,
                case=norms.timed_case(norms.TRITON_NAMES),
                reference=norms.forward,
                advice="Load x once, as one block, and leave each thread 16 to 32 elements of it.",
            ),
        ),
    ),
    Exercise(
        id="triton-rms-norm-backward",
        title="RMSNorm's backward pass",
        lab=LAB,
        language="triton",
        solution="answers.day8.triton_rms_norm_backward",
        defines=("rms_norm_backward",),
        uses=(),
        checks=(
            KernelCheck(
                points=8,
                about="dx and dweight: ragged sizes, many rows for each program, large values",
                entry="rms_norm_backward",
                cases=norms.backward_cases,
                reference=norms.backward,
            ),
        ),
    ),
    Exercise(
        id="triton-cross-entropy",
        title="Cross-entropy and its gradient",
        lab=LAB,
        language="triton",
        solution="answers.day8.triton_cross_entropy",
        defines=("cross_entropy", "cross_entropy_backward", "both_passes"),
        uses=(),
        checks=(
            KernelCheck(
                points=10,
                about="long and ragged rows, huge logits, −∞, ignored rows",
                entry="both_passes",
                cases=losses.cases,
                reference=losses.reference,
            ),
        ),
    ),
]

STUDIES = [
    Study(name="norm-steps", task=studies.norm_steps, language="cute", needs="sm80"),
    Study(name="norm-lengths", task=studies.norm_lengths, language="cute", needs="sm80"),
    Study(name="row-passes", task=studies.row_passes, language="cute", needs="sm80"),
]
