from functools import partial

from variants import Variant

plan = partial(Variant, "reduction-plan")
formulas = partial(Variant, "row-gradients")
cute = partial(Variant, "rms-norm")
forward = partial(Variant, "triton-rms-norm")
backward = partial(Variant, "triton-rms-norm-backward")
loss = partial(Variant, "triton-cross-entropy")

OF_BLOCK = "cute.arch.warp_reduction_sum(sSums[thread % WARPS], threads_in_group=WARPS)"
SQUARES = "(x * x).reduce(cute.ReductionOp.ADD, 0.0, 0)"

VARIANTS = [
    plan("rounds down", {"sharers * held < n": "sharers * held * 2 <= n"}, "power of two"),
    plan("the largest cluster is refused", {"sharers > MAX": "sharers >= MAX"}, "just fits"),
    plan(
        "a run for each thread",
        {
            "range(thread * WIDTH, n, threads * WIDTH)": "range(thread * n // threads, "
            "(thread + 1) * n // threads, WIDTH)"
        },
        "Neighbouring threads",
    ),
    plan("always a whole warp", {"min(threads, WARP)": "WARP"}, "another row's sum"),
    plan("lists for steps", {'("shuffle", distance)': '["shuffle", distance]'}),
    formulas("r is a constant", {"r * (pull - unit * along)": "r * pull"}, "taken for a constant"),
    formulas(
        "the weight comes last",
        {"dy * weight": "dy", "r * (pull - unit * along)": "weight * r * (pull - unit * along)"},
        "weight first",
    ),
    formulas("dweight from x", {"dy * unit, axis": "dy * x, axis"}, "the normalized row"),
    formulas("no maximum", {" - logits.max(axis=1, keepdims=True)": ""}, "own maximum"),
    formulas("every row counts", {"counts.sum()": "len(target)"}, "do not count in the mean"),
    formulas("by the log-sum-exp", {"logits.max(axis": "np.logaddexp.reduce(logits, axis"}),
    cute("no barrier", {"    cute.arch.sync_threads()\n": ""}, "race|barrier", "any"),
    cute("registers not cleared", {"    rX.fill(0.0)\n": ""}, "`mY` are", "any"),
    cute("one warp's sum", {OF_BLOCK: "squares"}, "`mY` are", "any"),
    cute("the mean of 4,096", {"Float32(n)": "4096.0"}, "`mY` are", "any"),
    cute(
        "squares in FP16",
        {SQUARES: SQUARES.replace("(x * x)", "(rX.load() * rX.load()).to(Float32)")},
        "overflow|FP16",
        "any",
    ),
    cute(
        "a loop over the warps, and a division",
        {
            OF_BLOCK: "sSums[0] + sSums[1] + sSums[2] + sSums[3]",
            "cute.math.rsqrt(total / Float32(n) + eps, fastmath=True)": "1.0 / "
            "cute.math.sqrt(total / n + eps)",
        },
    ),
    forward("divides by the block", {"/ N + eps": "/ BLOCK + eps"}, "Divide by N"),
    forward("eps outside", {"tl.rsqrt(": "1 / (tl.sqrt(", "/ N + eps)": "/ N) + eps)"}, "the root"),
    forward("squares in FP16", {"other=0.0).to(tl.float32)": "other=0.0)"}, "16 bits|FP16"),
    forward("no stride", {"rows * stride_x": "rows * N"}, "stride is not N"),
    forward("rounds as Llama does", {"x * r * weight": "(x * r).to(weight.dtype) * weight"}),
    backward("the last rows only", {"share += dy": "share = dy"}, "next rows"),
    backward("r is a constant", {"r * (pull - unit * along)": "r * pull"}, "taken for a constant"),
    backward("no weight in the mean", {"pull * unit, axis": "dy * unit, axis"}, "the weight too"),
    backward("one row of shares", {"shares_ptr + tl.program_id(0) * N": "shares_ptr"}, "own share"),
    backward(
        "both sums at once", {"pull * unit, axis=1": "pull * x, axis=1", "* along": "* r * along"}
    ),
    loss("pads with 0", {'other=-float("inf")': "other=0.0"}, "padding"),
    loss("no rescaling", {"total * tl.exp(maximum - raised)": "total"}, "shrink|rescaled"),
    loss("starts at −∞", {"(ROWS,), LOWEST": '(ROWS,), -float("inf")'}, "Start it at `LOWEST`"),
    loss("no 1 at the target", {"(softmax - (cols == target))": "softmax"}, "subtracted at the"),
    loss(
        "ignored rows get a gradient",
        {"dlosses_ptr + rows, mask=target >= 0": "dlosses_ptr + rows, mask=rows < M"},
        "negative target",
    ),
    loss(
        "a logit is loaded for an ignored row",
        {
            "starts + target, mask=target >= 0": "starts + target, mask=rows < M",
            "tl.where(target >= 0, lse - chosen, 0.0)": "(lse - chosen) * (target >= 0)",
        },
        "no logit to load",
    ),
    loss(
        "in powers of 2",
        {"tl.exp(z - raised[:, None])": "tl.exp2((z - raised[:, None]) * 1.4426950408889634)"},
    ),
]
