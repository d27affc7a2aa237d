"""Every wrong answer here ends by itself, or is refused before it is launched."""

from functools import partial

from variants import Variant

softmax = partial(Variant, "online-softmax")
blocks = partial(Variant, "attention-key-blocks")
in_triton = partial(Variant, "triton-attention")
views = partial(Variant, "accumulator-views")
hopper = partial(Variant, "attention-warp-specialized", kind="any")

ONE_KEY_AT_A_TIME = """
def absorb(state, scores, values):
    for score, value in zip(scores, values):
        if score > -math.inf:
            state = merge(state, (score, 1.0, value))
    return state
"""
BY_DIVISION = """
def as_operand_a(acc):
    values = cute.logical_divide(cute.get(acc, mode=[0]), cute.make_layout(8))
    modes = (cute.get(values, mode=[0]), cute.get(acc, mode=[1]), cute.get(values, mode=[1]))
    shape, stride = zip(*((mode.shape, mode.stride) for mode in modes))
    return cute.make_layout(shape, stride=stride)
"""
PLAIN_LOOP = """
@cute.jit
def attend(consumer, k_ring, v_ring, turns, step, blocks):
    softmax = OnlineSoftmax.create(consumer.config)
    scores, weights, out = consumer.registers()
    for block in cutlass.range(blocks, unroll=1):
        k_ring.consumer_wait(step + block)
        consumer.issue_scores(scores, step + block)
        warpgroup.wait_group(0)
        k_ring.consumer_release(step + block)
        if block == 0:
            consumer.mask(scores)
        softmax.update(scores)
        softmax.rescale(out)
        consumer.convert(scores, weights)
        v_ring.consumer_wait(step + block)
        consumer.issue_output(out, weights, step + block)
        warpgroup.wait_group(0)
        v_ring.consumer_release(step + block)
    softmax.normalize(out)
    return out
"""
# The same loop as the reference's, from helpers, and with each rescaling just before its product.
LATE_RESCALE = """
@cute.jit
def start_scores(consumer, k_ring, scores, step):
    k_ring.consumer_wait(step)
    consumer.issue_scores(scores, step=step)

def start_output(consumer, v_ring, softmax, out, weights, step):
    softmax.rescale(out)
    v_ring.consumer_wait(step)
    consumer.issue_output(out, weights, step)

@cute.jit
def attend(consumer, k_ring, v_ring, turns, step, blocks):
    softmax = OnlineSoftmax.create(consumer.config)
    scores, weights, out = consumer.registers()
    start_scores(consumer, k_ring, scores, step)
    warpgroup.wait_group(0)
    k_ring.consumer_release(step)
    consumer.mask(scores)
    softmax.update(scores)
    consumer.convert(scores, weights)
    for _ in range(1, blocks):
        step += 1
        turns.wait()
        start_scores(consumer, k_ring, scores, step)
        start_output(consumer, v_ring, softmax, out, weights, step - 1)
        turns.arrive()
        warpgroup.wait_group(1)
        k_ring.consumer_release(step)
        softmax.update(scores)
        warpgroup.wait_group(0)
        v_ring.consumer_release(step - 1)
        consumer.convert(scores, weights)
    start_output(consumer, v_ring, softmax, out, weights, step)
    warpgroup.wait_group(0)
    v_ring.consumer_release(step)
    softmax.normalize(out)
    return out
"""
UPDATE = "        softmax.update(scores)\n"
ARRIVE = "        turns.arrive()\n"
OVERLAP = "wait_group(1 if consumer.config.overlap else 0)"

VARIANTS = [
    softmax("acc kept", {"[factor * old for": "[old for"}, "`acc` was summed relative"),
    softmax("total kept", {"factor * total": "total"}, "`total` was summed relative"),
    softmax("the block's maximum", {"max(maximum, *scores)": "max(scores)"}, "never falls"),
    softmax("no guard", {"if new == -math.inf": "if False"}, "-∞ - -∞ is NaN"),
    softmax("plain sums", {"a * x + b * y": "x + y"}, "larger maximum"),
    softmax("one key at a time", append=ONE_KEY_AT_A_TIME),
    blocks("ragged block dropped", {" + block_n - 1) //": ") //"}, "ragged last block"),
    blocks("one diagonal block", {"min(first + block_m, length)": "first + 1"}, "several blocks"),
    blocks("past the end", {"min(first + block_m, length)": "first + block_m"}, "past the length"),
    blocks("not its own key", {"first + 1 if": "first if"}, "its own is one"),
    blocks("by negation", {"(seen_by_any + block_n - 1) // block_n": "-(-seen_by_any // block_n)"}),
    in_triton("no scale", {"scale *= 1.44": "scale = 1.44"}, "not divided by √head size"),
    in_triton("exp2 for exp", {"1.4426950408889634": "1.0"}, "not multiplied by log₂ e"),
    in_triton("acc kept", {"acc * factor[:, None]": "acc"}, "the accumulator is not rescaled"),
    in_triton("total kept", {"total * factor": "total"}, "sum of the weights is not rescaled"),
    in_triton("no division", {"acc / total[:, None]": "acc"}, "never divided"),
    in_triton("zeros for keys", {"columns < length": "columns >= 0"}, "get a score of 0"),
    in_triton("V unmasked", {"(values, left, length,": "(values, left, length + 64,"}, "of bounds"),
    in_triton(
        "a maximum from 0", {'(BLOCK_M,), -float("inf")': "(BLOCK_M,), 0.0"}, "must start at -∞"
    ),
    in_triton(
        "no maximum",
        {"tl.maximum(maximum, tl.max(scores, axis=1) * scale)": "tl.zeros_like(maximum)"},
        "subtract the running maximum",
    ),
    in_triton("one key too many", {"columns <= rows": "columns - 1 <= rows"}, "one too many"),
    in_triton("no diagonal", {"columns <= rows[:, None]": "columns < length"}, "sees later keys"),
    in_triton(
        "Q scaled in FP16",
        {"    clear =": "    q, scale = (q * scale).to(tl.float16), 1.0\n    clear ="},
        "not the scaled queries",
    ),
    in_triton(
        "one diagonal block",
        {"first + BLOCK_M, length": "clear + BLOCK_N, length", "(128, 128, ": "(128, 64, "},
        "(?s)may pick number 3.*the last block, are missing",
    ),
    in_triton("nothing small", {"warps=4, stages=2": "warps=4, stages=3"}, "99 KB", "build"),
    in_triton(
        "scaled first",
        {
            "tl.trans(k))": "tl.trans(k)) * scale",
            "axis=1) * scale": "axis=1)",
            "scores * scale -": "scores -",
        },
    ),
    views(
        "first half, first row", {"(to_half, to_band), (to_pair": "(4, to_band), (1"}, "move down"
    ),
    views(
        "bands first",
        {"(half, bands), (": "(bands, half), (", "(to_half, to_band)": "(to_band, to_half)"},
        "second band's two rows",
    ),
    views("one group a step", {"2 * to_group": "to_group"}, "two groups of 8"),
    views(
        "a reshape",
        {", stride=((to_pair, to_half, to_group), to_band, 2 * to_group)": ""},
        "reshape is not enough",
    ),
    views("by division", append=BY_DIVISION),
    hopper("the plain loop", append=PLAIN_LOOP, hint="do not play ping-pong"),
    hopper("no overlap", {OVERLAP: "wait_group(0)"}, "no WGMMA is in flight during"),
    hopper("scores in flight", {OVERLAP: "wait_group(2)"}, "K of step 2 is released while"),
    hopper(
        "weights overwritten",
        {UPDATE: f"{UPDATE}        consumer.convert(scores, weights)\n"},
        r"(?s)`weights` is touched while.*line \d+ of your answer",
    ),
    hopper("no rescaling", {"        softmax.rescale(out)\n": ""}, "different maxima"),
    hopper("no mask", {"    consumer.mask(scores)\n": ""}, "needs `consumer.mask`"),
    hopper("one turn too many", {"range(blocks - 1,": "range(blocks,"}, "not in this tile"),
    hopper("a long turn", {ARRIVE: "", UPDATE: UPDATE + ARRIVE}, "keeps its turn"),
    hopper("the turn kept", {ARRIVE: ""}, "never passed on"),
    hopper(
        "the last V kept",
        {"    v_ring.consumer_release(step)\n    softmax.norm": "    softmax.norm"},
        "V of step 0 is never released",
    ),
    hopper(
        "K released at the end",
        {
            "        k_ring.consumer_release(step + 1)\n": "",
            "    softmax.normalize(out)\n": "    softmax.normalize(out)\n"
            "    for back in range(blocks - 1):\n        k_ring.consumer_release(step - back)\n",
        },
        "would wait for ever. The producer's next load is K",
    ),
    hopper(
        "the library's",
        append="from cutecamp_kernels.fused_attention.kernel import attend",
        hint="does not allow",
    ),
    hopper("late rescaling", append=LATE_RESCALE),
]
