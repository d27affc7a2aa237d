"""Every wrong answer here ends by itself, or is refused before it is launched."""

from functools import partial

from variants import Variant

blocks = partial(Variant, "attention-gradient-blocks")
plan = partial(Variant, "attention-gradient-plan")
in_triton = partial(Variant, "triton-attention-backward")
hopper = partial(Variant, "attention-backward-warp-specialized", kind="any")

IN_PLACE = """
def block_weights(q, k, log_sums, visible, scale):
    q *= scale
    weights = np.exp(np.einsum("id,jd->ij", q, k) - log_sums[:, None])
    weights[~visible] = 0
    return weights
"""
EXPONENTS = "np.where(visible, q @ k.T * scale - log_sums[:, None], -np.inf)"
DQ = '        issue(dQ, a, b, mn_major="AB", add=False)  # dQ = dS·K\n'
DK = '        issue(dK, dS, transposed(sQ), mn_major="B", add=True)  # dK += dSᵀ·Q\n'
MASK = "        mask(scores, upper, lower, first)\n"
RELEASE = "        ring.consumer_release(step)\n"
LAST_WAIT = f"        warpgroup.wait_group(0)\n{RELEASE}"

VARIANTS = [
    blocks("no scale", {"k.T * scale -": "k.T -"}, "`scale` is missing"),
    blocks(
        "a softmax of the block",
        {"np.exp(exponents))": "np.exp(exponents) / np.exp(exponents).sum(1, keepdims=True))"},
        "not over this block's",
    ),
    blocks(
        "multiplied by the mask",
        {EXPONENTS: "q @ k.T * scale - log_sums[:, None]", "(exponents)": "(exponents) * visible"},
        "∞ × 0 is NaN",
    ),
    blocks("an average", {".sum(axis=1)": ".mean(axis=1)"}, "don't average"),
    blocks("no mean", {" - means[:, None]": ""}, "mean is not subtracted"),
    blocks("dV scaled", {"weights.T @ d_out": "weights.T @ d_out * scale"}, "dV has no scale"),
    blocks("dK transposed", {"d_scores.T @ q": "q.T @ d_scores"}, r"dK has shape \(4, 5\)"),
    blocks("in place", append=IN_PLACE),
    plan("one diagonal block", {"(last + block_m - 1) //": "1 + first //"}, "several blocks"),
    plan("past the end", {"min(first + block_n, length)": "first + block_n"}, "past the length"),
    plan("one gradient", {"2 * block_n * head_size": "block_n * head_size"}, "two accumulators"),
    plan("16-bit sums", {"head_size * 4": "head_size * 2"}, "4 bytes each"),
    plan("by negation", {"(last + block_m - 1) // block_m": "-(-last // block_m)"}),
    in_triton("dK unscaled", {"dk * scale": "dk"}, "(?s)`dk`.*not multiplied by the scale"),
    in_triton("no mean", {" - means[:, None]": ""}, "(?s)`dq`.*the mean is missing"),
    in_triton("two bases", {"log_sums[None, :] * LOG2_E": "log_sums[None, :]"}, "natural log"),
    in_triton("zeros for keys", {"columns < length": "columns >= 0"}, "∞ × 0 is NaN"),
    in_triton("one of the group", {"range(GROUP)": "range(1)"}, "every head of the group"),
    in_triton("not its own key", {"keys[:, None] <= rows": "keys[:, None] < rows"}, "its own"),
    in_triton(
        "one loop that masks every block",
        {
            "clear = (first if CAUSAL else length) // STEP * STEP": "clear = 0",
            "for masked in tl.static_range(2):": "for masked in tl.static_range(1, 2):",
        },
    ),
    hopper("all the keys", {"consumer.own_rows(sK)": "sK"}, "only its own 64 keys"),
    hopper("dO as it lies", {'transposed(sdO), mn_major="B"': 'sdO, mn_major=""'}, "summed over"),
    hopper("all of K", {"consumer.piece_of(transposed(sK))": "transposed(sK)"}, "half of dQ's"),
    hopper("A taken as K-major", {'mn_major="AB"': 'mn_major="B"'}, 'For dQ it is "AB"'),
    hopper("dV overwritten", {"add=True)  # dV": "add=False)  # dV"}, "`dV` lacks step 0"),
    hopper("no mask", {MASK: ""}, "Call `mask`"),
    hopper("the rows exchanged", {"[None, 0, stage]": "[None, 1, stage]"}, "log-sum-exp"),
    hopper("no release", {RELEASE: ""}, "would wait for ever for step 2"),
    hopper("no overlap", {"wait_group(1)": "wait_group(0)"}, "in flight during `consumer.weights`"),
    hopper(
        "the library's",
        append="from cutecamp_kernels.attention_gradients.kernel import _sum_over_queries\n"
        "sum_over_queries = _sum_over_queries",
        hint="does not allow",
    ),
    hopper("dK from shared memory", {"issue(dK, dS,": "issue(dK, consumer.own_rows(both),"}),
]
# A GPU may win these races, so only the rehearsal is asked about them.
RACES = [
    hopper("one buffer", {"step & 1": "0"}, "two buffers in turn"),
    hopper("dK first", {DQ + DK: DK + DQ}, r"(?s)`dQ` is touched while.*line \d+ of your answer"),
    hopper(
        "released early", {LAST_WAIT: f"{RELEASE}        warpgroup.wait_group(0)\n"}, "its `sQ`"
    ),
]
