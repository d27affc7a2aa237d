"""Lab 7.1: fused attention."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from numpy.random import Generator

from cutecamp.checks.build import BuildCheck, Instruction
from cutecamp.checks.function import FunctionCheck
from cutecamp.checks.kernel import KernelCheck
from cutecamp.checks.mainloop import GuardedRun, InspectedBuild
from cutecamp.checks.operands import Case
from cutecamp.checks.speed import SpeedCheck
from cutecamp.core.attempt import Attempt
from cutecamp.core.exercise import Exercise, Study
from cutecamp.exercises import parts
from cutecamp.exercises.day7.attention import examples
from cutecamp.exercises.day7.attention.cases import (
    TIMED,
    TIMED_FLOPS,
    TIMED_LABEL,
    Interface,
    large_scores,
    negative_scores,
)
from cutecamp.exercises.day7.attention.configurations import EveryConfiguration
from cutecamp.exercises.day7.attention.register_views import ViewCheck
from cutecamp.worker.references import in_worker
from cutecamp_tools.cards import CARDS

with in_worker():
    from cutecamp.exercises.day7.attention import baselines, order_tasks, studies, unfused_studies

LAB = "7.1-fused-attention"
IN_TRITON = Interface(("q", "k", "v", "out"))
IN_CUTE = Interface(("mQ", "mK", "mV", "mO"))

_RUNNING = "when a row's maximum grows, both its accumulator and its sum must shrink."
_PAST_THE_END = "keys past the end need a score of -∞, and their loads need a mask."
_DIAGONAL = "query i sees keys 0 to i, counted from the start of the sequence, not of the block."
_LARGE = "subtract the running maximum before the exponential, and scale the two alike."
_NEGATIVE = "every score here is far below 0, so the running maximum must start at -∞."


def flagged(case: Case, causal: bool) -> Case:
    return replace(case, arguments=(*case.arguments, causal))


def triton_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    case, ragged = IN_TRITON.case, int(rng.integers(131, 158))
    one, odd = (1, 1, 256, 64), (1, 1, ragged, 64)
    plain = [
        case("256 keys", one, f"{_RUNNING} Is the factor spread along the row, with `[:, None]`?"),
        case("several heads of 128", (2, 2, 128, 128), "the head size is `HEAD`, not always 64."),
        case("ragged", odd, _PAST_THE_END, given=negative_scores(rng, odd, 3)),
        case("one key", (1, 3, 1, 64), _PAST_THE_END),
        case("large scores", one, _LARGE, given=large_scores(rng, one)),
        case("very negative scores", odd, _NEGATIVE, given=negative_scores(rng, odd, 150)),
    ]
    causal = [
        case("causal", one, _DIAGONAL),
        case("causal and ragged", (1, 2, ragged, 128), _PAST_THE_END),
        case("causal, with large scores", odd, _LARGE, given=large_scores(rng, odd)),
    ]
    if on_gpu:
        plain.append(case("long", (2, 3, 1024 + ragged, 128), _RUNNING))
        causal.append(case("causal and long", (2, 3, 1024 + ragged, 64), _DIAGONAL))
    yield from (flagged(each, False) for each in plain)
    yield from (flagged(each, True) for each in causal)


def across_the_diagonal(rng: Generator) -> Case:
    shape = (1, 1, int(rng.integers(259, 272)), 64)
    crossed = "if BLOCK_M is the larger, the diagonal crosses several blocks of keys."
    return flagged(IN_TRITON.case("causal and ragged", shape, crossed), True)


def hopper_cases(kind: str, rng: Generator, on_gpu: bool) -> Iterator[Case]:
    case, ragged = IN_CUTE.case, int(rng.integers(387, 440))
    odd = (1, 2, ragged, 128)
    mask = "the tile's first block needs the mask, before `softmax.update`."
    yield case(f"{kind}, one block", (1, 1, 128, 128), "with one block, the loop must not run.")
    yield case(f"{kind}, several laps", (1, 2, 640, 128), _RUNNING)
    yield case(f"{kind}, ragged", odd, mask, given=negative_scores(rng, odd, 3))
    yield case(f"{kind}, one key", (2, 3, 1, 128), mask)
    yield case(f"{kind}, large scores", odd, _RUNNING, given=large_scores(rng, odd))
    yield case(f"{kind}, two waves", (2, 35, ragged - 128, 128), "steps go on from tile to tile.")
    if kind == "plain":
        yield case("BF16", odd, "a type is assumed.", "bfloat16")


@dataclass(frozen=True, kw_only=True)
class PlainAndCausal(GuardedRun):
    """Runs `entry`, and then the answer's `causal_attention`."""

    def run(self, attempt: Attempt) -> str:
        plain = super().run(attempt)
        causal = KernelCheck(
            points=self.points,
            about=self.about,
            entry="causal_attention",
            cases=partial(hopper_cases, "causal"),
            reference=partial(IN_CUTE.reference, causal=True),
        )
        return f"Plain: {plain} Causal: {causal.run(attempt)}"


HOPPER_BUILD = InspectedBuild(
    points=3,
    about="the order of your calls: turns and overlap; no spills",
    entry="attention",
    case=IN_CUTE.case("any shape", (1, 1, 8, 128)),
    arch="sm_90a",
    instructions=(
        Instruction(
            "WGMMA with A in registers",
            r"wgmma\.mma_async\S*\s+\{[^}]*\},\s*\{",
            "`consumer.issue_output` multiplies the weights by V.",
        ),
        Instruction(
            "WGMMA group in flight under the exponentials",
            r"(?s)wgmma\.wait_group\S*\s+1(?:(?!wgmma\.wait_group).)*ex2\.approx",
            "Call `softmax.update` between `wait_group(1)` and `wait_group(0)`.",
        ),
        Instruction(
            "barrier between the consumers",
            r"\bbar(rier)?\S*\.sync\S*\s+%r\d+, 256",
            "Keep `ping_pong` on in the configuration.",
        ),
    ),
    contract=order_tasks.contract,
)

EXERCISES = [
    Exercise(
        id="online-softmax",
        title="Online softmax",
        lab=LAB,
        language="python",
        solution="answers.day7.online_softmax",
        defines=("absorb", "merge", "finish"),
        uses=(),
        checks=(
            FunctionCheck(
                points=5,
                about="rising and falling maxima; scores of ±1000; hidden keys; empty states",
                examples=examples.softmax_examples,
            ),
        ),
    ),
    Exercise(
        id="attention-key-blocks",
        title="Which blocks need a mask?",
        lab=LAB,
        language="python",
        solution="answers.day7.key_blocks",
        defines=("key_blocks",),
        uses=(),
        checks=(
            FunctionCheck(
                points=3,
                about="random lengths and block sizes, plain and causal, against the full mask",
                examples=examples.block_examples,
            ),
        ),
    ),
    Exercise(
        id="triton-attention",
        title="Attention in Triton",
        lab=LAB,
        language="triton",
        solution="answers.day7.triton_attention",
        defines=("attention",),
        uses=(),
        forbidden=("torch.nn.functional.scaled_dot_product_attention",),
        checks=(
            EveryConfiguration(
                points=8,
                about="ragged and tiny lengths; extreme scores; causal, with each configuration",
                entry="attention",
                cases=triton_cases,
                with_each=across_the_diagonal,
                reference=IN_TRITON.reference,
            ),
            BuildCheck(
                points=1,
                about="on an H100, one configuration uses WGMMA, spills nothing and fits 99 KB",
                entry="attention",
                case=flagged(IN_TRITON.case("aligned", (1, 1, 256, 128)), True),
                arch="sm_90",
                instructions=(
                    Instruction(
                        "WGMMA", r"wgmma\.mma_async", "It takes BLOCK_M ≥ 64 and 4 or 8 warps."
                    ),
                ),
                shared_limit=CARDS["RTX 3090"]["shared_per_block"],
            ),
            SpeedCheck(
                points=3,
                about="time beside PyTorch's flash back end, at length 8192",
                needs="sm80",
                entry="attention",
                case=flagged(Case(TIMED_LABEL, IN_TRITON.case("", TIMED).arguments), False),
                reference=IN_TRITON.reference,
                baseline=baselines.flash,
                baseline_name="PyTorch's flash back end",
                goal=1.3,
                flops=TIMED_FLOPS,
                advice="Offer 64 × 64 and 128 × 128, each with 3 stages. Mask only where "
                "needed, use `tl.exp2`, and divide once, after the loop.",
            ),
        ),
    ),
    Exercise(
        id="accumulator-views",
        title="The accumulator as rows, and as operand A",
        lab=LAB,
        language="cute",
        solution="answers.day7.accumulator_views",
        defines=("as_rows", "as_operand_a"),
        uses=parts.SMALL,
        checks=(
            ViewCheck(
                points=4,
                about="every register, for several widths and one or two bands of 64 rows",
            ),
        ),
    ),
    Exercise(
        id="attention-warp-specialized",
        title="Warp-specialized attention",
        lab=LAB,
        language="cute",
        solution="answers.day7.attention_warp_specialized",
        defines=("attend", "attention", "causal_attention"),
        uses=(*parts.HOPPER, *parts.ATTENTION),
        forbidden=("torch.nn.functional.scaled_dot_product_attention",),
        checks=(
            PlainAndCausal(
                points=8,
                about="plain and causal; ragged, tiny and two-wave shapes; large scores; BF16",
                needs="sm90",
                entry="attention",
                cases=partial(hopper_cases, "plain"),
                reference=IN_CUTE.reference,
                build=HOPPER_BUILD,
            ),
            HOPPER_BUILD,
            SpeedCheck(
                points=4,
                about="time beside cuDNN, at length 8192",
                needs="sm90",
                entry="attention",
                case=Case(TIMED_LABEL, IN_CUTE.case("", TIMED).arguments),
                reference=IN_CUTE.reference,
                baseline=baselines.cudnn,
                baseline_name="cuDNN",
                goal=0.95,
                flops=TIMED_FLOPS,
                advice="Release each stage as soon as its product is done, and keep `unroll=1`.",
            ),
        ),
    ),
]

STUDIES = [
    Study(
        name="attention-unfused",
        task=unfused_studies.by_length,
        language="triton",
        needs="sm80",
    ),
    Study(
        name="attention-steps",
        task=studies.steps,
        language="cute",
        needs="sm90",
        live=False,
    ),
]
