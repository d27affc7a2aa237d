"""Lab 7.2: FP8 and grouped GEMM."""

from dataclasses import replace

from cutecamp.checks.build import BuildCheck, Instruction
from cutecamp.checks.function import FunctionCheck
from cutecamp.checks.mainloop import GuardedRun
from cutecamp.checks.speed import SpeedCheck
from cutecamp.core.exercise import Exercise, Study
from cutecamp.exercises import parts
from cutecamp.exercises.day7 import contracts
from cutecamp.exercises.day7.fp8_and_grouped import examples, experts, promotion
from cutecamp.worker.references import in_worker

with in_worker():
    from cutecamp.exercises.day7.fp8_and_grouped import fp8_studies, grouped_studies, tasks

LAB = "7.2-fp8-and-grouped-gemm"
SIDE = 8192
EXPERT_SIDE = 1024
RTX_SMEM = 99 * 1024

FP8_BUILD = promotion.PromotingBuild(
    points=2,
    about="FP8 WGMMA; promotion; waits and releases; no spills",
    entry="gemm",
    contract=contracts.fp8,
    case=promotion.fp8_case(
        "any shape", (8, 8, 16), types=(promotion.E5M2, promotion.E4M3, "float16")
    ),
    arch="sm_90a",
    instructions=(
        Instruction(
            "WGMMA of E5M2 by E4M3",
            r"wgmma\.mma_async\S*k32\.f32\.e5m2\.e4m3",
            "It was compiled for an A of E5M2 and a B of E4M3. Give `part_mma` both types.",
        ),
        Instruction(
            "wait for a full stage",
            r"(?s)mbarrier\.(try|test)_wait(?:(?!setmaxnreg|expect_tx).)*?wgmma\.mma_async",
            "Begin each K block with `pipeline.consumer_wait(step)`.",
        ),
        Instruction(
            "fence before the WGMMAs",
            r"(?s)wgmma\.fence.*wgmma\.mma_async",
            "Call `warpgroup.fence()` before each part's WGMMAs.",
        ),
        Instruction(
            "commit after the WGMMAs",
            r"(?s)wgmma\.mma_async.*wgmma\.commit_group",
            "A wait covers only what `warpgroup.commit_group()` has closed.",
        ),
        Instruction(
            "`wait_group(0)`",
            r"wgmma\.wait_group\S*\s+0",
            "The last part is complete only after `warpgroup.wait_group(0)`.",
        ),
        Instruction(
            "release of the stage",
            r"mbarrier\.arrive(?!\S*expect_tx)",
            "The producer would wait for ever. Call `pipeline.consumer_release(step)`.",
        ),
        Instruction(
            "load of both scales",
            r"(?s)ld\.global\S*\.[bf]32.*ld\.global\S*\.[bf]32",
            "A scale is missing. Multiply by `mScaleA[0]` and by `mScaleB[0]`.",
        ),
    ),
)

EXERCISES = [
    Exercise(
        id="fp8-rounding",
        title="Round to FP8",
        lab=LAB,
        language="python",
        solution="answers.day7.fp8_rounding",
        defines=("spacing", "to_fp8"),
        uses=(),
        forbidden=("torch", "ml_dtypes", "cutecamp_tools.fp8_model"),
        checks=(
            FunctionCheck(
                points=4,
                about="every number and every tie of both formats; subnormals; saturation",
                examples=examples.rounding,
                task=tasks.call_on_arrays,
            ),
        ),
    ),
    Exercise(
        id="quantization-error",
        title="Scales, and the error that they leave",
        lab=LAB,
        language="python",
        solution="answers.day7.quantization_error",
        defines=("quantize", "row_errors", "scaled_product"),
        uses=(),
        checks=(
            FunctionCheck(
                points=7,
                about="short blocks, blocks of zeros, lost rows; scales that change along K",
                examples=examples.quantization,
                task=tasks.call_on_arrays,
            ),
        ),
    ),
    Exercise(
        id="gemm-fp8",
        title="An FP8 GEMM that promotes its accumulator",
        lab=LAB,
        language="cute",
        solution="answers.day7.gemm_fp8",
        defines=("create_mainloop", "gemm"),
        uses=(*parts.HOPPER, *parts.ONE_TILE, "hopper.plug_in"),
        checks=(
            GuardedRun(
                points=7,
                about="a long positive sum; tiny, ragged and many-wave shapes; mixed formats",
                needs="sm90",
                entry="gemm",
                cases=promotion.cases,
                reference=promotion.reference,
                build=FP8_BUILD,
            ),
            FP8_BUILD,
            SpeedCheck(
                points=3,
                about="time beside `torch._scaled_mm` at 8192³, without fast accumulation",
                needs="sm90",
                entry="gemm",
                case=replace(promotion.fp8_case("", (SIDE, SIDE, SIDE)), label=f"{SIDE}³"),
                reference=promotion.reference,
                baseline=tasks.scaled_mm,
                baseline_name="torch._scaled_mm",
                goal=0.90,
                flops=2 * SIDE**3,
                advice="Issue both parts before the first wait, and add one while the other runs.",
            ),
        ),
    ),
    Exercise(
        id="triton-grouped",
        title="Many experts in one launch",
        lab=LAB,
        language="triton",
        solution="answers.day7.triton_grouped",
        defines=("grouped_gemm",),
        uses=(*parts.TRITON, "grouped_rules"),
        checks=(
            experts.GroupedCheck(
                points=9,
                about="one launch; uneven and empty experts; ragged and padded; β = 0; races",
                entry="grouped_gemm",
                cases=experts.cases,
                reference=experts.reference,
            ),
            BuildCheck(
                points=1,
                about="on an H100, WGMMA and TMA loads within 99 KB; no spills",
                entry="grouped_gemm",
                case=experts.experts_case("aligned", [32] * 16, (128, 128)),
                arch="sm_90",
                instructions=(
                    Instruction("WGMMA", r"wgmma\.mma_async", "Use `tl.dot`, on 64 rows or more."),
                    Instruction(
                        "TMA loads", r"cp\.async\.bulk\.tensor", "Load through the descriptors."
                    ),
                ),
                shared_limit=RTX_SMEM,
            ),
            SpeedCheck(
                points=3,
                about="time beside a loop of `addmm` over 64 small experts",
                needs="sm80",
                entry="grouped_gemm",
                case=replace(
                    experts.experts_case("", experts.TIMED_SIZES, (EXPERT_SIDE, EXPERT_SIDE)),
                    label=f"64 experts of {EXPERT_SIDE} × {EXPERT_SIDE}",
                ),
                reference=experts.reference,
                baseline=tasks.addmm_loop,
                baseline_name="a loop of addmm",
                goal=1.5,
                flops=2 * sum(experts.TIMED_SIZES) * EXPERT_SIDE**2,
                advice="Give each tile its own program, and let spare ones return before the loop.",
            ),
        ),
    ),
]

STUDIES = [
    Study(
        name="fp8-accumulation",
        task=fp8_studies.accumulation,
        language="cute",
        needs="sm90",
    ),
    Study(
        name="fp8-rates",
        task=fp8_studies.rates,
        language="cute",
        needs="sm90",
    ),
    Study(
        name="grouped-gemm",
        task=grouped_studies.compare,
        language="triton",
        needs="sm80",
    ),
]
