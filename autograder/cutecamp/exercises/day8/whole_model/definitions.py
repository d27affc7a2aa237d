"""Lab 8.4: the whole model."""

import math
from functools import partial

from cutecamp.checks.build import BuildCheck, Instruction
from cutecamp.checks.kernel import KernelCheck
from cutecamp.checks.speed import SpeedCheck
from cutecamp.core.exercise import Exercise, Study
from cutecamp.exercises import parts
from cutecamp.exercises.day8.whole_model import gating, registers
from cutecamp.exercises.day8.whole_model.model_check import ModelCheck
from cutecamp.worker.references import in_worker

with in_worker():
    from cutecamp.exercises.day8.whole_model import baselines, layer_studies, studies

LAB = "8.4-the-whole-model"

EXERCISES = [
    Exercise(
        id="gated-accumulator",
        title="SwiGLU in a thread's registers",
        lab=LAB,
        language="cute",
        solution="answers.day8.gated_accumulator",
        defines=("source", "gated"),
        uses=("evt.activations",),
        checks=(
            registers.RegistersCheck(
                points=6,
                about="four widths and groups, for all 128 threads, in host mode",
                examples=registers.sources,
            ),
        ),
    ),
    Exercise(
        id="gemm-swiglu",
        title="SwiGLU in one launch",
        lab=LAB,
        language="cute",
        solution="answers.day8.gemm_swiglu",
        defines=("swiglu",),
        uses=(*parts.HOPPER, "hopper.kernel", "hopper.ping_pong.PingPong", "evt.activations"),
        hints=(
            (
                "stores 64 × 96 sums at a time, and was given 12288",
                "Here `HALF` is right, but the store got all of `acc`. Is your `TmaStoreEpilogue` "
                "wrapped in a `GatedEpilogue`, and does `store` hand on only the gated half?",
            ),
            (
                "stores 64 × 192 sums at a time, and was given 6144",
                "Here the store sees only D's columns, so make it from `HALF`.",
            ),
        ),
        checks=(
            KernelCheck(
                points=6,
                about="ragged sizes and many waves, in FP16 and BF16",
                needs="sm90",
                entry="swiglu",
                cases=gating.cute_cases,
                reference=gating.cute_reference,
            ),
            BuildCheck(
                points=2,
                about="one wide WGMMA for both products, multicast loads, TMA stores",
                entry="swiglu",
                case=gating.cute_case("", (8, 8, 8)),
                arch="sm_90a",
                contract=gating.contract,
                advice="A thread holds 192 sums, which leaves no room for a new tensor in `store`. "
                "Write the results over one half of `acc`, and hand over a view of that half.",
                instructions=(
                    Instruction(
                        "WGMMA as wide as both products",
                        r"wgmma\.mma_async\S*m64n(192|256)k16",
                        "The mainloop keeps the `WIDE` configuration.",
                    ),
                    Instruction(
                        "multicast TMA loads",
                        r"cp\.async\.bulk\.tensor\S*multicast",
                        "Load both weights with `mcast_mask=both`.",
                    ),
                    Instruction(
                        "TMA stores",
                        r"cp\.async\.bulk\.tensor\.2d\.global",
                        "Hand the gated values to `self.plain.store`.",
                    ),
                ),
            ),
            SpeedCheck(
                points=3,
                about="time beside eager PyTorch at Llama 3 8B's size",
                needs="sm90",
                entry="swiglu",
                case=gating.timed_case(),
                reference=gating.cute_reference,
                baseline=baselines.eager,
                baseline_name="eager PyTorch",
                goal=1.25,
                flops=4 * math.prod(gating.TIMED),
                advice="Use the library's `silu`, and keep the K loop rolled with `unroll=1`.",
            ),
        ),
    ),
    Exercise(
        id="triton-swiglu",
        title="SwiGLU in Triton, for training",
        lab=LAB,
        language="triton",
        solution="answers.day8.triton_swiglu",
        defines=("swiglu",),
        uses=parts.TRITON,
        checks=(
            KernelCheck(
                points=6,
                about="the result and both products: ragged sizes, FP16 and BF16",
                entry="swiglu",
                cases=gating.triton_cases,
                reference=gating.triton_reference,
            ),
        ),
    ),
    Exercise(
        id="train-llama",
        title="Train a Llama",
        lab=LAB,
        language="triton",
        solution="answers.day8.train_llama",
        defines=("swiglu_backward", "use_kernels"),
        uses=(),
        checks=(
            ModelCheck(
                points=14,
                about="your new kernel; the model's loss and every gradient; twelve steps of Adam",
                entry="swiglu_backward",
                cases=gating.backward_cases,
                reference=gating.backward_reference,
            ),
        ),
    ),
]

_study = partial(Study, language="cute", needs="sm90", live=False)
STUDIES = [
    _study(name="swiglu-steps", task=studies.swiglu_steps),
    _study(name="layer-parts", task=studies.layer_parts),
    _study(name="layer-step", task=layer_studies.layer_step),
    _study(name="layer-bfloat16", task=layer_studies.library_step),
]
