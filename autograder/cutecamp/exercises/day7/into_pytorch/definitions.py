"""Lab 7.3: into PyTorch."""

from collections.abc import Iterator
from functools import partial

from numpy.random import Generator

from cutecamp.checks.function import FunctionCheck
from cutecamp.checks.operands import Case
from cutecamp.core.exercise import Exercise, Study
from cutecamp.exercises import parts
from cutecamp.exercises.day7.into_pytorch import examples
from cutecamp.exercises.day7.into_pytorch.checks import OperatorCheck, StepSpeedCheck
from cutecamp.exercises.day7.into_pytorch.linear_gelu import layer_case, reference
from cutecamp.worker.references import in_worker

with in_worker():
    from cutecamp.exercises.day7.into_pytorch import (
        compile_studies,
        programs,
        studies,
        tasks,
        trace_studies,
    )

LAB = "7.3-into-pytorch"
TIMED = (8192, 8192, 512)
KEPT_ROWS = 64

_FIRST = "a product has the wrong operands, or the gradients are returned in the wrong order."
_EDGES = "a mask is missing, or the grid is rounded down."
_DY = "dy is not contiguous. Autograd passes on whatever the next layer gave it."
_WRONG_K = ("an x and a weight whose K differ", (16, 16, 16, 24))


def triton_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    m, n, k = (2 * int(half) + 1 for half in rng.choice(range(33, 45), 3, replace=False))
    yield layer_case("one tile", (32, 48, 64), _FIRST)
    yield layer_case("ragged", (m, n, k), _EDGES)
    yield layer_case(
        "square", (32, 32, 32), "a product lacks a transpose, which no shape shows here."
    )
    yield layer_case("one row", (1, 5, 3), _EDGES)
    yield layer_case("dy transposed", (16, 48, 32), _DY, {"dy": (1, 16)})
    yield layer_case("dy from `y.sum()`, with strides of 0", (16, 48, 32), _DY, {"dy": (0, 0)})
    yield layer_case(
        "strided inputs",
        (16, 48, 32),
        "the strides of x and weight must reach the kernel, and `bias` must be made contiguous.",
        {"x": (1, 19), "weight": (35, 1), "bias": (3,)},
    )
    if on_gpu:
        yield layer_case("large", (500 + m, 500 + n, k), _EDGES)


def hopper_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    m, n, k = (8 * (2 * int(half) + 1) for half in rng.choice(range(16, 22), 3, replace=False))
    yield layer_case("one tile", (32, 96, 64), _FIRST)
    yield layer_case("ragged", (m, n, k), "a size is assumed.")
    yield layer_case(
        "square", (32, 32, 32), "a product lacks a transpose, which no shape shows here."
    )
    yield layer_case("dy transposed", (16, 48, 32), _DY, {"dy": (1, 16)})
    yield layer_case("dy from `y.sum()`, with strides of 0", (16, 48, 32), _DY, {"dy": (0, 0)})
    yield layer_case("BF16", (16, 48, 32), "a type is assumed.", dtype="bfloat16")
    if on_gpu:
        yield layer_case("many waves", (2048 + m, 2048 + n, 40), "a size is assumed.")


EXERCISES = [
    Exercise(
        id="dispatch-route",
        title="Trace a dispatch by its rules",
        lab=LAB,
        language="python",
        solution="answers.day7.dispatch_route",
        defines=("route",),
        uses=(),
        checks=(
            FunctionCheck(
                points=6,
                about="mixed devices, included and excluded keys, both composite kernels",
                examples=examples.routes,
            ),
        ),
    ),
    Exercise(
        id="dispatch-bill",
        title="Trace the real dispatcher",
        lab=LAB,
        language="python",
        solution="answers.day7.dispatch_bill",
        defines=("bill",),
        uses=(),
        checks=(
            examples.TracerCheck(
                points=6,
                about="views, in-place and `out=` operators, broadcasts, a backward pass",
                examples=examples.bills,
                task=programs.call,
            ),
        ),
    ),
    Exercise(
        id="triton-linear-gelu",
        title="A linear + GELU operator in Triton",
        lab=LAB,
        language="triton",
        solution="answers.day7.triton_linear_gelu",
        defines=("linear_gelu",),
        uses=(*parts.TRITON, "triton_strided"),
        checks=(
            OperatorCheck(
                points=14,
                about="y and three gradients; `opcheck`; `fullgraph=True`; training an MLP",
                runs_on="sm80",
                entry="linear_gelu",
                cases=triton_cases,
                reference=reference,
                refused=(_WRONG_K,),
                library=("sum",),
            ),
        ),
    ),
    Exercise(
        id="hopper-linear-gelu",
        title="The same operator on the Hopper GEMM",
        lab=LAB,
        language="cute",
        solution="answers.day7.hopper_linear_gelu",
        defines=("linear_gelu",),
        uses=(*parts.evt(), "evt.gemm", "triton_strided.check_operands", "_operands"),
        checks=(
            OperatorCheck(
                points=10,
                about="as exercise 3, in FP16 and BF16; nothing saved but the inputs",
                runs_on="sm90",
                entry="linear_gelu",
                cases=hopper_cases,
                reference=reference,
                refused=(_WRONG_K, ("an M that is not a multiple of 8", (12, 16, 16, 16))),
                keeps_inputs_only=True,
            ),
            StepSpeedCheck(
                points=3,
                about="both passes beside eager PyTorch at 8192 × 8192 × 512",
                needs="sm90",
                entry="linear_gelu",
                case=Case(
                    "8192 × 8192 × 512",
                    layer_case("", TIMED, kept=KEPT_ROWS).arguments,
                ),
                reference=partial(reference, kept=KEPT_ROWS),
                bind=tasks.bind,
                baseline=tasks.eager,
                baseline_name="eager PyTorch",
                goal=0.95,
                advice="Copy no matrix: give `evt.gemm` the transposed views as they are.",
            ),
        ),
    ),
]

_study = partial(Study, language="triton", needs="sm80", live=False)
STUDIES = [
    _study(name="call-trace", task=trace_studies.trace),
    _study(name="compiled-step", task=compile_studies.passes),
    _study(
        name="operator-costs",
        task=studies.costs,
        language="cute",
        needs="sm90",
    ),
]
