from functools import partial

from variants import Variant

stores = partial(Variant, "store-nodes")
shared = partial(Variant, "shared-subtrees")
fp8 = partial(Variant, "fp8-amax")
gate = partial(Variant, "gate-node")

MASKED = "cute.where(ctx.inside(), terms, self.op.identity)"

VARIANTS = [
    stores("padding counted", {MASKED: "terms"}, "padding"),
    stores("padding set to 0", {MASKED: "cute.where(ctx.inside(), terms, 0.0)"}, "only in a sum"),
    stores(
        "only the last subtile",
        {"self.op.merge(running.pop(), partial) if running else partial": "partial"},
        "every subtile must count",
    ),
    stores(
        "a column reduced the wrong way",
        {"identity, (None, 1))": "identity, (1, None))"},
        "takes 2 partial results",
    ),
    shared("nothing shared", {"if node not in positions:": "if True:"}, "must be one step"),
    shared(
        "shared by identity", {"node not in": "id(node) not in", "[node]": "[id(node)]"}, "`id`"
    ),
    shared("right to left", {"in children)": "in children[::-1])"}, "left to right"),
    fp8("a sum for amax", {"Reduce.MAX": "Reduce.SUM"}, "mAmax|Reduce.MAX", "any"),
    fp8("no abs", {"MAX, abs)": "MAX)"}, "largest absolute"),
    fp8("z not saved", {'evt.Tree(evt.AuxStore("z"), z)': "z"}, "argument `z`", "any"),
    fp8("divided by the scale", {"a * b": "a / b"}, "times the scale"),
    gate(
        "SiLU of the product",
        {"silu(x.to(Float32)) *": "silu(x.to(Float32) *", "load().to(Float32)": "load())"},
        "input alone",
    ),
    gate(
        "loaded in visit",
        {
            "= ctx.fetch(ctx.arguments[self.name])": "= None",
            "pending[ctx.subtile].load": "ctx.fetch(ctx.arguments[self.name]).load",
        },
        "Fetch in `previsit`",
        "build",
    ),
    gate("one slot", {"pending[ctx.subtile]": "pending[0]"}, "its own subtile"),
    gate("the accumulator, not the input", {"silu(x.to(Float32))": "silu(ctx.acc())"}, "need not"),
    gate(
        "the matrix not declared", {'signature.reads(self.name, "MN")': "pass"}, "uses the argument"
    ),
]
