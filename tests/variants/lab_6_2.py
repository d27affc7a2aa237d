"""No wrong answer here waits for another block, so each ends by itself."""

from functools import partial

from cutecamp.core import catalog
from cutecamp.core.answer import reference_text
from variants import Variant

partition = partial(Variant, "stream-k-partition")
workspace = partial(Variant, "workspace-size")
in_triton = partial(Variant, "triton-stream-k")
hopper = partial(Variant, "gemm-stream-k")

FROM_ZERO = (
    "                acc = tl.zeros((TILE, TILE), dtype=tl.float32)\n"
    "                for worker in range(first, last + 1):\n"
    "                    acc +="
)
FROM_OWN = (
    "                for worker in range(first, last + 1):\n"
    "                    if worker != own:\n"
    "                        acc +="
)
LAB_6_1_WITH_A_WORKSPACE = f"""{reference_text(catalog.exercise("gemm-persistent"))}
whole_tiles = gemm

@cute.jit
def gemm(mA, mB, mD, mPartials, mCounters, stream):
    whole_tiles(mA, mB, mD, stream)
"""
PLAIN_FIX_UP = """
@cute.jit
def fix_up(meeting, acc):
    first, last, own = meeting.peers
    meeting.save(acc)
    arrived = meeting.count(Int32(1))
    if arrived == last - first:
        meeting.load(acc, first)
        for worker in cutlass.range(first + 1, last + 1, unroll=1):
            meeting.add(acc, worker)
        meeting.count(first - last - 1)
    return arrived == last - first
"""

VARIANTS = [
    partition("leftovers dropped", {" + cute.math.min(worker, longer)": ""}, "leftover"),
    partition(
        "one length of share", {"(iteration - longer) // short": "among_longer"}, "two cases"
    ),
    partition(
        "an empty piece", {"end + self.k_blocks - 1": "end + self.k_blocks"}, "empty|no tile"
    ),
    partition("forwards", {"past - 1 - number": "past - touched + number"}, "another order"),
    partition("no clipping", {"k_blocks, Int32(0))": "k_blocks, Int32(-99))"}, "outside its tile"),
    partition("one tile too many", {"tile < self.tiles": "tile <= self.tiles"}, "no tile"),
    partition("whole tiles skipped", {"tile < self.tiles": "number < touched"}, "summed 0 times"),
    partition(
        "the owner as a maximum",
        {
            "cutlass.select_(among_longer < longer, among_longer, among_shorter)": (
                "cute.math.max(among_longer, among_shorter)"
            )
        },
    ),
    workspace("a share's end touches", {"(end - 1) //": "end //"}, "tile's edge"),
    workspace("two pieces a tile", {"sum(split)": "2 * len(split)"}, "more than two"),
    workspace("FP16 partials", {"tile[1] * 4": "tile[1] * 2"}, "FP32"),
    workspace("no padding", {"-(-4 * tiles // ALIGNMENT) * ALIGNMENT": "4 * tiles"}, "multiple"),
    workspace("two for each worker", {"2 * (workers - 1)": "2 * workers"}, "one cut end"),
    workspace(
        "by counting cuts",
        append="def count_splits(starts, k_blocks):\n"
        "    cuts = [start // k_blocks for start in starts if start % k_blocks]\n"
        "    return len(set(cuts)), len(set(cuts)) + len(cuts)",
    ),
    in_triton("no reset", {"tl.store(counters + first, 0)": "pass"}, "counter at zero"),
    in_triton("own partial first", {FROM_ZERO: FROM_OWN}, "same bits"),
    in_triton("a peer left out", {"range(first, last + 1)": "range(first, last)"}, "exactly once"),
    in_triton(
        "the last worker finishes",
        {
            'tl.atomic_add(counters + first, 1, sem="acq_rel") == last - first': "own == last",
        },
        "any order|race|exactly once|any number of peers",
    ),
    in_triton("all of K", {"range(k_begin, k_end)": "range(k_blocks)"}, "between `begin`"),
    in_triton("a relaxed atomic", {'"acq_rel"': '"relaxed"'}, "acq_rel|race", "any"),
    in_triton(
        "summed downwards",
        {"slot(partials, worker, first)": "slot(partials, first + last - worker, first)"},
    ),
    hopper("lab 6.1's kernel", append=LAB_6_1_WITH_A_WORKSPACE, hint="meeting.save", kind="build"),
    hopper("no reset", {"meeting.count(-counted)": "pass"}, "counter at zero"),
    hopper("nothing saved", {"meeting.save(acc)": "pass"}, "meeting.save|must save", "any"),
    hopper("a peer left out", {"range(others,": "range(others - 1,"}, "exactly once"),
    hopper(
        "split tiles stored as they are",
        {
            "complete = peers.first == peers.last": "complete = True",
            "if not complete:": "if False:",
        },
        "meeting.save|exactly once",
        "any",
    ),
    hopper(
        "own partial first",
        append=PLAIN_FIX_UP.replace("        meeting.load(acc, first)\n", "")
        .replace("first + 1,", "first,")
        .replace("meeting.add", "if worker != own:\n                meeting.add"),
        hint="same bits",
    ),
    hopper("no shortcut, and summed upwards", append=PLAIN_FIX_UP),
]
