from functools import partial

from variants import Variant

activations = partial(Variant, "activations")
loads = partial(Variant, "load-nodes")
scaled = partial(Variant, "scaled-linear-combination")
block = partial(Variant, "bias-gelu-residual")
in_triton = partial(Variant, "triton-bias-gelu-residual")

SILU = "half + half * cute.math.tanh(half, fastmath=True)"
RELU = "cute.math.max(x, cute.zeros_like(x), propagate_nan=True)"
GELU = "x / (1 + tl.exp2(exponent))"
U = "(0.7978845608 * (x + 0.044715 * x * x * x))"
ACTIVATE = "evt.Tree(evt.Compute(evt.gelu_tanh), biased)"

VARIANTS = [
    activations("a digit missing", {"0.044715 * (": "0.04715 * ("}, "each constant"),
    activations("∞ over ∞", {SILU: "x * cute.math.exp(x) / (1 + cute.math.exp(x))"}, "∞/∞"),
    activations("NaN becomes 0", {RELU: "cute.where(x > 0, x, 0.0)"}, "diverging"),
    activations(
        "with exp and where",
        {SILU: "x / (1 + cute.math.exp(-x))", RELU: "cute.where(x < 0, 0.0, x)"},
    ),
    loads("one slot for all subtiles", {"pending[ctx.subtile]": "pending[0]"}, "its own subtile"),
    loads("a row with a column's strides", {"stride=(0, 1)": "stride=(1, 0)"}, r"\(0, 1\)"),
    loads("a row of M", {'self.name, "N")': 'self.name, "M")'}, "a row has N values"),
    loads("always FP32", {"scalar, scalar.dtype": "scalar, Float32"}, "scalar's own type"),
    scaled(
        "scale_a as a row",
        {'ColBroadcast("scale_a")': 'RowBroadcast("scale_a")'},
        r"RowBroadcast\('scale_a'\)(?s:.*)so it is a column",
    ),
    scaled(
        "the scales meet in FP16",
        {
            'evt.ScalarBroadcast("alpha"), evt.Col': 'evt.RowBroadcast("scale_b"), evt.Col',
            'per_row, evt.RowBroadcast("scale_b")': 'per_row, evt.ScalarBroadcast("alpha")',
        },
        "rounds to FP16",
    ),
    scaled("no activation", {"evt.Tree(evt.Compute(activation), z)": "z"}, "comes last"),
    block(
        "residual before GELU",
        {
            ACTIVATE: 'evt.Tree(add, biased, evt.AuxLoad("residual"))',
            'add, activated, evt.AuxLoad("residual")': "evt.Compute(evt.gelu_tanh), activated",
        },
        "added before GELU",
    ),
    block("bias as a column", {"RowBroadcast": "ColBroadcast"}, "wrong|NaN"),
    block(
        "residual forgotten",
        {'evt.Tree(add, activated, evt.AuxLoad("residual"))': "activated"},
        "no node of the tree uses the argument `residual`",
        "any",
    ),
    block("no activation", {ACTIVATE: "biased"}, "apply GELU|hardware tanh", "any"),
    in_triton("sigmoid of u", {GELU: f"x * tl.sigmoid({U})"}, "wrong"),
    in_triton("one bias for all subtiles", {"left + i * WIDTH + tl": "left + tl"}, "by column"),
    in_triton(
        "bias after GELU",
        {"(acc + bias[None, :].to(tl.float32))": "(acc) + bias[None, :]"},
        "added after GELU",
    ),
    in_triton("with sigmoid", {GELU: f"x * tl.sigmoid(2 * {U})"}),
]
