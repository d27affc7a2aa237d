"""Lab 8.3: attention's backward pass."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from numpy.random import Generator

from cutecamp.checks.build import HOLD_LESS, BuildCheck, Instruction
from cutecamp.checks.function import FunctionCheck
from cutecamp.checks.kernel import KernelCheck
from cutecamp.checks.operands import Case
from cutecamp.checks.speed import SpeedCheck
from cutecamp.core.attempt import Attempt
from cutecamp.core.exercise import Exercise, Study
from cutecamp.exercises import parts
from cutecamp.exercises.day7.attention.cases import large_scores, negative_scores
from cutecamp.exercises.day7.attention.configurations import EveryConfiguration
from cutecamp.exercises.day7.attention.definitions import flagged
from cutecamp.exercises.day8.attention_checks import SDPA, ExplainedRun, RehearsedFirst
from cutecamp.exercises.day8.backward import examples
from cutecamp.exercises.day8.backward.cases import TIMED_FLOPS, Interface
from cutecamp.worker.references import address, in_worker
from cutecamp_tools.cards import CARDS

with in_worker():
    from cutecamp.exercises.day8.backward import baselines, contracts, studies, tasks

LAB = "8.3-attentions-backward-pass"
IN_TRITON = Interface(("q", "k", "v", "out", "d_out", "log_sums", "dq", "dk", "dv"), False)
IN_CUTE = Interface(("mQ", "mK", "mV", "mO", "mdO", "mLogSums", "mdQ", "mdK", "mdV"), True)
_LIBRARY_PARTS = (
    *(f"attention_gradients.{module}" for module in ("consumer", "loader", "rows", "schedule")),
    "fused_attention.visibility",
)

_FORMULAS = "the log-sum-exp and the mean belong to the query, whichever way the scores lie."
_PAST_THE_END = "every load needs a mask, those of the log-sum-exp and the means too."
_PADDING = "a key of zeros scores 0, which is far above this log-sum-exp. Its weight must be 0."
_GROUP = "a key head's gradients are sums over all the query heads that share it."
_DIAGONAL = "query i sees keys 0 to i, so key j is seen by the queries from j on."


def triton_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    def case(causal: bool, *described: Any, **options: Any) -> Case:
        return flagged(IN_TRITON.case(rng, causal, *described, **options), causal)

    one, odd = (1, 1, 128, 64), (1, 1, int(rng.integers(131, 158)), 64)
    yield case(False, "128 tokens", one, _FORMULAS)
    yield case(True, "causal", one, _DIAGONAL)
    yield case(False, "ragged", odd, _PAST_THE_END)
    yield case(False, "very negative scores", odd, _PADDING, given=negative_scores(rng, odd, 150))
    yield case(False, "three tokens", (1, 3, 3, 64), _PAST_THE_END)
    yield case(False, "shared keys", (2, 4, 48, 128), f"{_GROUP} Is the size `HEAD`?", group=2)
    hidden = "a hidden score may be far above the log-sum-exp."
    yield case(True, "causal, with large scores", odd, hidden, given=large_scores(rng, odd))
    if on_gpu:
        long = (2, 4, 512 + odd[2], 128)
        yield case(False, "one token", (1, 3, 1, 64), _PAST_THE_END)
        yield case(False, "long", long, _PAST_THE_END, group=2)
        yield case(True, "causal and long", long, _DIAGONAL, group=2)


def across_the_diagonal(rng: Generator) -> Case:
    shape = (1, 1, int(rng.integers(259, 272)), 64)
    crossed = "where one block is the larger, the diagonal crosses several of the others."
    return flagged(IN_TRITON.case(rng, True, "causal and ragged", shape, crossed), True)


def hopper_cases(causal: bool, rng: Generator, on_gpu: bool) -> Iterator[Case]:
    case, kind = partial(IN_CUTE.case, rng, causal), "causal" if causal else "plain"
    odd = (1, 2, int(rng.integers(387, 440)), 128)
    race = "a stage or a buffer of dS is reused while a WGMMA may still be reading it."
    yield case(f"{kind}, two steps", (1, 1, 128, 128), "check each product's operands.")
    yield case(f"{kind}, several laps", (1, 2, 640, 128), race)
    yield case(f"{kind}, ragged", odd, _PADDING, given=negative_scores(rng, odd, 150))
    yield case(f"{kind}, three tokens", (2, 3, 3, 128), "the padding before key 0 needs `mask`.")
    yield case(f"{kind}, shared keys", (2, 6, odd[2], 128), _GROUP, group=3)
    yield case(f"{kind}, two waves", (2, 35, odd[2] - 256, 128), race)
    if not causal:
        yield case("BF16", odd, "a type is assumed.", dtype="bfloat16")


@dataclass(frozen=True, kw_only=True)
class PlainAndCausal(ExplainedRun):
    def launch(self, attempt: Attempt) -> str:
        plain = super().launch(attempt)
        causal = KernelCheck(
            points=self.points,
            about=self.about,
            entry=address(tasks.causal_backward),
            cases=partial(hopper_cases, True),
            reference=partial(IN_CUTE.reference, causal=True),
        )
        return f"Plain: {plain} Causal: {causal.run(attempt)}"


HOPPER_BUILD = RehearsedFirst(
    points=2,
    about="your five products and their order, with overlap; no spills",
    entry="backward",
    case=IN_CUTE.blank("any shape", (1, 1, 8, 128)),
    arch="sm_90a",
    advice=HOLD_LESS,
    instructions=(
        Instruction(
            "WGMMA group in flight under the exponentials",
            r"(?s)wgmma\.wait_group\S*\s+[1-9](?:(?!wgmma\.wait_group).)*ex2\.approx",
            "Call `consumer.weights` between `wait_group(1)` and `wait_group(0)`.",
        ),
        Instruction(
            "bulk reduction of dQ",
            r"cp\.reduce\.async\.bulk",
            "`consumer.add_piece` adds dQ to the sums in global memory.",
        ),
    ),
    contract=contracts.contract,
)

EXERCISES = [
    Exercise(
        id="attention-gradient-blocks",
        title="The blockwise formulas",
        lab=LAB,
        language="python",
        solution="answers.day8.attention_gradient_blocks",
        defines=("block_weights", "row_means", "block_gradients"),
        uses=(),
        checks=(
            examples.MatrixCheck(
                points=6,
                about="blocks cut from a whole backward pass; the diagonal; huge hidden scores",
                examples=examples.block_examples,
                task=tasks.call_on_arrays,
            ),
        ),
    ),
    Exercise(
        id="attention-gradient-plan",
        title="What it takes to own some keys",
        lab=LAB,
        language="python",
        solution="answers.day8.attention_gradient_plan",
        defines=("query_blocks", "accumulator_registers", "added_bytes"),
        uses=(),
        checks=(
            FunctionCheck(
                points=4,
                about="random lengths and block sizes, against the full mask",
                examples=examples.plan_examples,
            ),
        ),
    ),
    Exercise(
        id="triton-attention-backward",
        title="The backward pass in Triton",
        lab=LAB,
        language="triton",
        solution="answers.day8.triton_attention_backward",
        defines=("attention_backward",),
        uses=(),
        forbidden=(SDPA,),
        checks=(
            EveryConfiguration(
                points=10,
                about="ragged and tiny lengths; shared keys; extreme scores; causal, with each "
                "configuration",
                entry="attention_backward",
                cases=triton_cases,
                with_each=across_the_diagonal,
                reference=IN_TRITON.reference,
            ),
            BuildCheck(
                points=1,
                about="on an H100, one configuration uses WGMMA, spills nothing and fits 99 KB",
                entry="attention_backward",
                case=flagged(IN_TRITON.blank("aligned", (1, 1, 256, 128)), False),
                arch="sm_90",
                instructions=(
                    Instruction(
                        "WGMMA", r"wgmma\.mma_async", "It takes OWN ≥ 64 and 4 or 8 warps."
                    ),
                ),
                shared_limit=CARDS["RTX 3090"]["shared_per_block"],
            ),
            SpeedCheck(
                points=3,
                about="time beside PyTorch's flash back end, at length 8192",
                needs="sm80",
                entry="attention_backward",
                case=flagged(IN_TRITON.timed, False),
                reference=IN_TRITON.reference,
                baseline=baselines.flash,
                baseline_name="PyTorch's flash back end",
                goal=1.0,
                flops=TIMED_FLOPS,
                advice="Offer 128 × 64 with 8 warps and 3 stages. In `keys_kernel` work out Sᵀ, so "
                "that no result of a `tl.dot` is transposed. Mask only where needed.",
            ),
        ),
    ),
    Exercise(
        id="attention-backward-warp-specialized",
        title="The warp-specialized backward pass",
        lab=LAB,
        language="cute",
        solution="answers.day8.attention_backward_warp_specialized",
        defines=("sum_over_queries", "backward"),
        uses=(*parts.HOPPER, *parts.ATTENTION, *_LIBRARY_PARTS),
        forbidden=(SDPA,),
        checks=(
            PlainAndCausal(
                points=7,
                about="plain and causal; ragged, tiny and two-wave shapes; shared keys; BF16",
                needs="sm90",
                entry="backward",
                cases=partial(hopper_cases, False),
                reference=IN_CUTE.reference,
                build=HOPPER_BUILD,
            ),
            HOPPER_BUILD,
            SpeedCheck(
                points=3,
                about="time beside cuDNN, at length 8192",
                needs="sm90",
                entry="backward",
                case=IN_CUTE.timed,
                reference=IN_CUTE.reference,
                baseline=baselines.cudnn,
                baseline_name="cuDNN",
                goal=0.9,
                flops=TIMED_FLOPS,
                advice="Issue dV before `consumer.share`, so that the tensor cores have work "
                "while the consumers meet. Issue dQ before dK.",
            ),
        ),
    ),
]

STUDIES = [Study(name="attention-backward", task=studies.compare, language="cute", needs="sm90")]
