"""Lab 1.4: without the helpers."""

from cutecamp.checks.build import BuildCheck, Instruction
from cutecamp.checks.kernel import KernelCheck
from cutecamp.checks.speed import SpeedCheck
from cutecamp.core.exercise import Exercise, Study
from cutecamp.exercises import parts
from cutecamp.exercises.day1.without_helpers import contracts, problems
from cutecamp.exercises.day1.without_helpers.checks import OwnBuildCheck
from cutecamp.exercises.day1.without_helpers.problems import rope_case, scale_case
from cutecamp.worker.references import in_worker

with in_worker():
    from cutecamp.exercises.day1.without_helpers import baselines, studies

LAB = "1.4-without-the-helpers"
BUILD = "build(options)"
WIDE = r"\S*\.(v4\.[bf]32|v2\.b64)"
PROOF = (
    "The compiler must know that each vector begins on a 16-byte boundary. Print the tensors in "
    "`rope`: each needs `align<16>`, a last stride of 1, and other strides that are static or "
    "have `div=8`. Then move 8 neighbours at a time, with `.load()` and `.store()`."
)
IN_FP32 = Instruction(
    "pure FP32 arithmetic",
    r"(?s)\A(?!.*\b(add|sub|mul|fma)(\.\w+)*\.f16)",
    "Some products or sums are rounded to FP16. Convert what you load with `.to(Float32)`, and "
    "round once, at the end.",
)

EXERCISES = [
    Exercise(
        id="hunt-scale-columns",
        title="Bug hunt: it passed both of its tests",
        lab=LAB,
        language="cute",
        solution="answers.day1.hunt_scale_columns",
        defines=("scale_columns",),
        uses=(),
        checks=(
            KernelCheck(
                points=3,
                about="the author's two tests, the size that failed, and more",
                needs="sm80",
                entry="scale_columns",
                cases=problems.scale_cases,
                reference=problems.scale_reference,
            ),
            BuildCheck(
                points=1,
                about="compiles, and keeps its values in registers",
                entry="scale_columns",
                contract=contracts.scale_columns,
                case=scale_case("any shape", 8, 8),
                arch="sm_80",
                instructions=(
                    Instruction("stores to global memory", r"st\.global", "Write to `mOut`."),
                ),
            ),
            SpeedCheck(
                points=1,
                about="time beside `torch.mul` at 4096 × 4096",
                needs="sm80",
                entry="scale_columns",
                case=scale_case("FP32", 4096, 4096),
                reference=problems.scale_reference,
                baseline=baselines.scale_columns,
                baseline_name="PyTorch",
                goal=0.85,
                advice="The mend costs nothing. Keep the tile, the threads and the two loops.",
            ),
        ),
    ),
    Exercise(
        id="solo-rope",
        title="On your own: a rotary embedding",
        lab=LAB,
        language="cute",
        solution="answers.day1.solo_rope",
        defines=("rope", "build"),
        uses=(),
        forbidden=parts.THE_COURSE,
        checks=(
            KernelCheck(
                points=5,
                about="one compilation on tiny, odd, long and sliced tensors; the current stream",
                needs="sm80",
                entry=BUILD,
                cases=problems.rope_cases,
                reference=problems.rope_reference,
            ),
            OwnBuildCheck(
                points=2,
                about="`build` accepts the contract's tensors; only 128-bit loads and stores",
                entry=BUILD,
                contract=contracts.rope,
                case=rope_case("any shape", 2, 2),
                arch="sm_80",
                accepted=(
                    rope_case(
                        "contiguous tensors",
                        5,
                        3,
                        "a fake tensor is not the contract's (mind the order of its strides, and "
                        "which sizes are symbols), or the stream is still an argument: make it "
                        "with `use_tvm_ffi_env_stream=True`.",
                    ),
                    rope_case("other sizes", 2, 7, "tokens and heads must both be symbols."),
                    rope_case("one head", 1, 1, "the symbols may promise no divisibility."),
                    rope_case(
                        "tensors with gaps between their tokens",
                        3,
                        2,
                        "`mX` and `mOut` each need a symbol of their own for the token stride, "
                        "which is a multiple of 8 and no more.",
                        gaps=(8, 24),
                    ),
                ),
                instructions=(
                    Instruction("128-bit loads", rf"ld\.global{WIDE}", PROOF),
                    Instruction("128-bit stores", rf"st\.global{WIDE}", PROOF),
                    Instruction(
                        "full width in every access",
                        rf"(?s)\A(?!.*(ld|st)\.global(?!{WIDE}))",
                        f"Some loads or stores are narrower than 128 bits. {PROOF}",
                    ),
                    IN_FP32,
                ),
            ),
            SpeedCheck(
                points=3,
                about="time beside a plain copy of `mX`, at 8,192 tokens and 32 heads",
                needs="sm80",
                entry=BUILD,
                case=rope_case("FP16", 8192, 32),
                reference=problems.rope_reference,
                baseline=baselines.copy_heads,
                baseline_name="a plain copy",
                goal=0.85,
                advice="Neighbouring threads should take neighbouring vectors of one head, and a "
                "thread should write both of the vectors that it reads.",
            ),
        ),
    ),
]

STUDIES = [
    Study(name="promises", task=studies.promises, language="cute", needs="sm80"),
    Study(
        name="hunt-scale-columns-report",
        task=studies.memcheck,
        language="cute",
        needs="sm80",
        live=False,
    ),
]
