"""Every wrong answer here ends by itself, or is refused before it is launched."""

from functools import partial

from variants import Variant

merging = partial(Variant, "decode-merge")
plan = partial(Variant, "decode-plan")
paged = partial(Variant, "triton-decode")
hopper = partial(Variant, "decode-split-keys", kind="any")

IN_PAIRS = """
def merge(partials):
    out, log_sum = [0.0] * len(partials[0][0]), -math.inf
    for other, other_sum in partials:
        if other_sum != -math.inf:
            both = max(log_sum, other_sum) + math.log1p(math.exp(-abs(log_sum - other_sum)))
            a, b = math.exp(log_sum - both), math.exp(other_sum - both)
            out, log_sum = [a * x + b * y for x, y in zip(out, other)], both
    return out, log_sum
"""
# Lesson 7.1's plain loop, and a merge that finds the largest log-sum-exp in a pass of its own.
PLAIN = """
@cute.jit
def attend(consumer, k_ring, v_ring, turns, step, blocks):
    softmax = OnlineSoftmax.create(consumer.config)
    scores, weights, out = consumer.registers()
    for block in cutlass.range(blocks, unroll=1):
        k_ring.consumer_wait(step + block)
        consumer.issue_scores(scores, step + block)
        warpgroup.wait_group(0)
        k_ring.consumer_release(step + block)
        consumer.mask_front(scores, blocks_left=blocks - 1 - block)
        softmax.update(scores)
        softmax.rescale(out)
        consumer.convert(scores, weights)
        v_ring.consumer_wait(step + block)
        consumer.issue_output(out, weights, step + block)
        warpgroup.wait_group(0)
        v_ring.consumer_release(step + block)
    consumer.keep(softmax)
    softmax.normalize(out)
    return out

@cute.kernel
def merge_kernel(mParts, mPartSums, mO):
    row, head, batch = cute.arch.block_idx()
    column, splits = cute.arch.thread_idx()[0], mParts.shape[1] // mO.shape[1]
    largest, total, out = Float32(-1e30), Float32(0.0), Float32(0.0)
    for part in cutlass.range(head * splits, (head + 1) * splits, unroll=8):
        largest = cute.arch.fmax(largest, mPartSums[batch, part, row])
    for part in cutlass.range(head * splits, (head + 1) * splits, unroll=8):
        share = cute.math.exp(mPartSums[batch, part, row] - largest, fastmath=True)
        total += share
        out += share * mParts[batch, part, row, column]
    mO[batch, head, row, column] = (out / (total + 1e-20)).to(mO.element_type)
"""
PAGE = "tl.load(table + keys // PAGE, mask=exists, other=0)"
STRIDES = "(to_batch, to_head * group, to_head, 1)"

VARIANTS = [
    merging("the total's log", {"maximum + math.log": "math.log"}, "add that to its log"),
    merging("not normalized", {"x / total for": "x for"}, "divide `acc` by `total`"),
    merging("junk multiplied", {"if log_sum > -math.inf": "if True"}, "0 × NaN is NaN"),
    merging(
        "the largest log-sum-exp",
        {"(largest, total, acc)": "(largest, total, acc)[0], largest"},
        "covers every split",
    ),
    merging(
        "a largest from 0",
        {"= max(log": "= max(0, *(log", "in partials)": "in partials))"},
        "far below 0",
    ),
    merging("in pairs", append=IN_PAIRS),
    plan("upper left", {"length - queries + query + 1": "query + 1"}, "upper-left mask"),
    plan("not its own key", {"query + 1, 0": "query, 0"}, "own key too"),
    plan("rounded down", {"(blocks + splits - 1) //": "blocks //"}, "Round the blocks"),
    plan("a start past the end", {"min(split * each, length)": "split * each"}, "no key left"),
    plan("no table", {"table[key // page_size]": "key // page_size"}, "up in `table`"),
    plan("one rounding", {"(blocks + splits - 1) // splits": "-(-length // (block * splits))"}),
    paged("no scale", {"tl.trans(k)) * scale": "tl.trans(k))"}, "not multiplied by `scale`"),
    paged("no table", {PAGE: "keys // PAGE"}, "look up each key's own"),
    paged("zeros for keys", {'* scale, -float("inf"))': "* scale, 0.0)"}, "get a score of 0"),
    paged(
        "V is not masked",
        {"v_ptr + offsets, mask=exists[:, None], other=0.0": "v_ptr + offsets"},
        "both K and V",
    ),
    paged(
        "rounded down",
        {"tl.cdiv(tl.cdiv(length, BLOCK), splits)": "(tl.cdiv(length, BLOCK) // splits)"},
        "in no split",
    ),
    paged("the maximum for the sum", {"maximum + tl.log(total)": "maximum"}, "plus the log of"),
    paged("0 / 0", {"tl.maximum(total, 1.0)[": "total["}, "took 0 / 0"),
    paged(
        "no largest",
        {"log_sums - largest": "log_sums", "tl.maximum(tl.sum(shares), 1.0)": "tl.sum(shares)"},
        "subtract the largest",
    ),
    paged(
        "splits take turns",
        {
            "tl.minimum((split + 1) * each, length)": "length",
            "range(split * each, end, BLOCK)": "range(split * BLOCK, end, splits * BLOCK)",
        },
    ),
    hopper(
        "heads dealt in turn",
        {STRIDES: "(to_batch, to_head, to_head * key_heads, 1)"},
        "run of neighbouring heads",
    ),
    hopper(
        "assumed strides",
        {STRIDES: "(heads * size, size * group, size, 1)"},
        "Take the strides",
    ),
    hopper(
        "one block unmasked",
        {"    consumer.mask_front(scores, blocks - 1)\n": ""},
        "needs `consumer.mask_front`",
    ),
    hopper("masked a block late", {"blocks - 2 - block": "blocks - 1 - block"}, "before key 0"),
    hopper("masked a block early", {"blocks - 2 - block": "blocks - 3 - block"}, "final"),
    hopper("nothing kept", {"    consumer.keep(softmax)\n": ""}, "`consumer.keep`"),
    hopper("K kept", {"        k_ring.consumer_release(step + 1)\n": ""}, "never released"),
    hopper(
        "K released at the end",
        {
            "        k_ring.consumer_release(step + 1)\n": "",
            "    softmax.normalize(out)\n": "    softmax.normalize(out)\n"
            "    for back in range(blocks - 1):\n        k_ring.consumer_release(step - back)\n",
        },
        "would wait for ever for K",
    ),
    hopper(
        "splits dealt in turn",
        {"head * splits + split": "split * mO.shape[1] + head"},
        "weighted by the exponentials",
    ),
    hopper("a largest from 0", {"Float32(-3e38)": "Float32(0.0)"}, "about its sign"),
    hopper("a largest from -∞", {"Float32(-3e38)": "-Float32(Float32.inf)"}, "-∞ - -∞"),
    hopper(
        "the library's",
        append="from cutecamp_kernels.fused_attention.merge import merge",
        hint="does not allow",
    ),
    hopper("the plain loop and two passes", append=PLAIN),
]
