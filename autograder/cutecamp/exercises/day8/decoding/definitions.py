"""Lab 8.2: decoding."""

from collections.abc import Iterator
from functools import partial

from numpy.random import Generator

from cutecamp.checks.build import HOLD_LESS, BuildCheck, Instruction
from cutecamp.checks.function import FunctionCheck
from cutecamp.checks.operands import Case
from cutecamp.checks.speed import SpeedCheck
from cutecamp.core.exercise import Exercise, Study
from cutecamp.exercises import parts
from cutecamp.exercises.day7.attention.configurations import EveryConfiguration
from cutecamp.exercises.day8.attention_checks import SDPA, ExplainedRun, RehearsedFirst
from cutecamp.exercises.day8.decoding import cases, examples
from cutecamp.worker.references import in_worker
from cutecamp_tools.cards import CARDS

with in_worker():
    from cutecamp.exercises.day8.decoding import baselines, contracts, studies

LAB = "8.2-decoding"

_SHARES = (
    "every key belongs to exactly one split, and the merge weighs a split by exp(its log-sum-exp). "
    "That is the maximum plus the log of the total, to the same base in both kernels."
)
_EMPTY = "a split with no key has a log-sum-exp of -∞, and its result must not be NaN."
_LARGE = "subtract the largest log-sum-exp in the merge, as you do the maximum in a split."
_NEGATIVE = "every score here is far below 0: no maximum may start at 0, nor a masked split have 0."


def paged_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    case, odd = partial(cases.paged, rng), int(16 * rng.integers(16, 20) + rng.integers(3, 16))
    running = "when a row's maximum grows, both its accumulator and its sum must shrink."
    yield case("pages in order", [256], 1, running, shuffled=False)
    yield case(
        "scattered pages", [128, 128], 1, "a block spans several pages: look up each key's own."
    )
    ragged = "keys past the length need masked loads of both K and V, and a score of -∞."
    yield case("ragged", [odd, 5], 1, ragged, level=-3)
    yield case("split", [512], 4, _SHARES)
    yield case("ragged splits", [odd + 128], 3, _SHARES)
    yield case("empty splits", [odd, 1], 4, _EMPTY)
    yield case("large scores", [odd], 3, _LARGE, level=150)
    yield case("very negative scores", [odd], 3, _NEGATIVE, level=-150)
    yield case("an empty sequence", [0, 40], 3, "a sequence with no key must give zeros.")
    layout = "a slot of a page holds one token's row of every key head."
    heads = 2 * int(rng.choice([3, 5, 6, 7])), 2, 128
    yield case("several key heads", [odd - 128, 70], 2, layout, heads, page=48)
    if on_gpu:
        others = rng.integers(500, 2000, rng.integers(1, 4)).tolist()
        yield case("long", [4096 + odd, 2048, *others], 7, _SHARES, cases.LLAMA)


def with_each(rng: Generator) -> Case:
    lengths = [int(rng.integers(387, 400)), 9]
    return cases.paged(rng, "ragged splits", lengths, 3, "the block size is `BLOCK`.", level=-3)


def hopper_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    case, odd = partial(cases.plain, rng=rng), int(rng.integers(899, 960))
    front = "the final block reaches back before key 0, and needs `consumer.mask_front`."
    yield case("one block", [128], 1, "a key head's group is a run of neighbouring heads.")
    yield case("several laps", [1024], 1, "when a row's maximum grows, `out` must be rescaled.")
    yield case("ragged", [odd, 5], 1, front, level=-3)
    yield case("split", [odd, 1024], 3, _SHARES)
    yield case("empty splits", [odd, 1, 0], 5, _EMPTY)
    yield case("large scores", [odd], 3, _LARGE, level=150)
    yield case("very negative scores", [odd], 3, _NEGATIVE, level=-150)
    yield case("spaced heads", [odd, 200], 2, "Q has strides of its own.", (21, 3, 128), spacing=2)
    steps = "steps go on from split to split."
    yield case("two waves", [odd + 2048, 700, odd], 9, steps, cases.LLAMA)
    yield case("BF16", [odd], 3, "a type is assumed.", dtype="bfloat16")


HOPPER_BUILD = RehearsedFirst(
    points=2,
    about="your view, the order of your calls and your merge; no spills",
    entry="decode",
    case=cases.plain("any shape", [8], 2),
    arch="sm_90a",
    advice=HOLD_LESS,
    instructions=(
        Instruction(
            "WGMMA with A in registers",
            r"wgmma\.mma_async\S*\s+\{[^}]*\},\s*\{",
            "`consumer.issue_output` multiplies the weights by V.",
        ),
    ),
    contract=contracts.contract,
)

EXERCISES = [
    Exercise(
        id="decode-merge",
        title="Merging partial results",
        lab=LAB,
        language="python",
        solution="answers.day8.decode_merge",
        defines=("partial_result", "merge"),
        uses=(),
        checks=(
            FunctionCheck(
                points=5,
                about="one to five splits; scores of ±1000; empty splits that hold NaN",
                examples=examples.merge_examples,
            ),
        ),
    ),
    Exercise(
        id="decode-plan",
        title="Which keys, and where they lie",
        lab=LAB,
        language="python",
        solution="answers.day8.decode_plan",
        defines=("keys_seen", "split_range", "key_offset"),
        uses=(),
        checks=(
            FunctionCheck(
                points=4,
                about="random lengths, blocks, splits and pages, against the full mask and pool",
                examples=examples.plan_examples,
            ),
        ),
    ),
    Exercise(
        id="triton-decode",
        title="Decoding on a paged cache",
        lab=LAB,
        language="triton",
        solution="answers.day8.triton_decode",
        defines=("decode",),
        uses=(),
        forbidden=(SDPA,),
        checks=(
            EveryConfiguration(
                points=9,
                about="scattered pages; ragged lengths; empty splits; extreme scores; each "
                "configuration",
                entry="decode",
                cases=paged_cases,
                with_each=with_each,
                reference=cases.paged_reference,
            ),
            BuildCheck(
                points=1,
                about="on an H100, one configuration uses the tensor cores, loads ahead, spills "
                "nothing and fits 99 KB",
                entry="decode",
                case=cases.paged_timed(1, 256, 2),
                arch="sm_90",
                instructions=(
                    Instruction(
                        "tensor-core product", r"mma\.sync|wgmma\.mma_async", "Use `tl.dot`."
                    ),
                    Instruction(
                        "16-byte `cp.async`",
                        r"cp\.async\.cg\.shared\.global",
                        "Offer at least 3 stages, and keep a key's row contiguous in each load.",
                    ),
                ),
                shared_limit=CARDS["RTX 3090"]["shared_per_block"],
            ),
            SpeedCheck(
                points=3,
                about="time beside a plain copy of as many bytes, on 8 sequences of 8,192 keys",
                needs="sm80",
                entry="decode",
                case=cases.paged_timed(8, 8192, 8),
                reference=cases.paged_reference,
                baseline=baselines.plain_copy,
                baseline_name="a plain copy",
                goal=0.8,
                advice="Keep more loads in flight: offer blocks of 32 and 64 keys with 3 to 7 "
                "stages. Read each key once, for the whole group.",
            ),
        ),
    ),
    Exercise(
        id="decode-split-keys",
        title="Decoding on Hopper",
        lab=LAB,
        language="cute",
        solution="answers.day8.decode_split_keys",
        defines=("heads_as_rows", "attend", "merge", "decode"),
        uses=(*parts.HOPPER, *parts.ATTENTION),
        forbidden=(SDPA,),
        checks=(
            ExplainedRun(
                points=7,
                about="ragged and empty sequences and splits; extreme scores; strided heads; BF16",
                needs="sm90",
                entry="decode",
                cases=hopper_cases,
                reference=cases.plain_reference,
                build=HOPPER_BUILD,
            ),
            HOPPER_BUILD,
            SpeedCheck(
                points=3,
                about="time beside cuDNN, on one sequence of 32,768 keys",
                needs="sm90",
                entry="decode",
                case=cases.plain("a full cache", [32768], 16, heads=cases.LLAMA),
                reference=cases.plain_reference,
                baseline=baselines.cudnn,
                baseline_name="cuDNN",
                goal=0.9,
                advice="Release each stage as soon as its product is done, and unroll the merge's "
                "loop, so that several splits' loads are in flight.",
            ),
        ),
    ),
]

STUDIES = [
    Study(name="decode-splits", task=studies.by_splits, language="triton", needs="sm80"),
    Study(name="decode-steps", task=studies.steps, language="cute", needs="sm90"),
]
