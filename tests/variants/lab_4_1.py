from functools import partial

from variants import Variant

visitor = partial(Variant, "tree-visitor")
deduction = partial(Variant, "type-deduction")
combination = partial(Variant, "linear-combination-tree")
in_gemm = partial(Variant, "tree-in-the-gemm")

AHEAD = (
    "        if i + ahead < len(subtiles):\n            tree.previsit(subtiles[i + ahead], state)\n"
)

VARIANTS = [
    visitor("inputs as one list", {"states[-1], *inputs": "states[-1], inputs"}, "of its own"),
    visitor("children reversed", {"*inputs)": "*inputs[::-1])"}, "children in order"),
    visitor("no previsit", {"part.previsit(ctx, state)": "pass"}, "`previsit`, which must"),
    visitor("no end", {"part.end(ctx, state)": "pass"}, "sums in `end`"),
    visitor(
        "the library's",
        append="from cutecamp_kernels.evt import Tree as TreeVisitor",
        hint="not allow",
    ),
    deduction(
        "the widest type",
        {"inputs[0] if len(set(inputs)) == 1 else Float32": "max(inputs, key=lambda t: t.width)"},
        "neither 16-bit type",
    ),
    deduction(
        "only the first is tested",
        {"FP8 for dtype in inputs": "FP8 for dtype in inputs[:1]"},
        "any FP8",
    ),
    deduction("not widened", {"values.to(Float32) for": "values for"}, "widen the inputs"),
    deduction("all, not a set", {"len(set(inputs)) == 1": "all(t is inputs[0] for t in inputs)"}),
    combination(
        "beta on the product",
        {"SrcFetch(), scaled_acc(None)": "scaled_acc(None), SrcFetch()"},
        "scales C alone",
    ),
    combination(
        "no output type",
        {"return combination(operation.output)": "return combination(None)"},
        "root's `Compute`",
    ),
    combination(
        "rounded twice",
        {"output), combination(None)": "output), combination(operation.output)"},
        "below the root",
    ),
    in_gemm("no previsit after the first", {AHEAD: ""}, "every subtile needs a `previsit`"),
    in_gemm("never multiplied", {"    multiply()\n": ""}, "`multiply` must come before"),
    in_gemm("no end", {"    tree.end(subtiles[-1], state)\n": ""}, "`end` comes once"),
    in_gemm(
        "loads only after the mainloop",
        {"    multiply()\n": "", "    state = tree": "    multiply()\n    state = tree"},
        "before `multiply`",
        "build",
    ),
]
