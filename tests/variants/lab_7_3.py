from functools import partial

from variants import Variant

route = partial(Variant, "dispatch-route")
bill = partial(Variant, "dispatch-bill")
triton = partial(Variant, "triton-linear-gelu")
hopper = partial(Variant, "hopper-linear-gelu")

DX = "multiply(dz, weight.T) if ctx.needs_input_grad[0] else None"

VARIANTS = [
    route("the first tensor decides", {"union(*tensors)": "union(tensors[0])"}, "all the tensors"),
    route(
        "includes last",
        {"included.union(*tensors) - excluded": "set().union(*tensors) - excluded | included"},
        "Exclude last",
    ),
    route("Python needs a kernel", {' or layer == "Python"': ""}, "needs no kernel"),
    route("composites first", {"(backend, EXPLICIT,": "(EXPLICIT, backend,"}, "own kernel beats"),
    route("implicit only as a backend", {"last == IMPLICIT": "False"}, "route ends there"),
    route("implicit always", {"last == IMPLICIT": "IMPLICIT in kernels"}, "only if it serves"),
    route("by rank", {"next(key for key in BACKENDS if key in keys)": "max(keys & {*BACKENDS})"}),
    bill("views are billed", {"not is_view and ": ""}, "A view runs no kernel"),
    bill("in place is a view", {"not func._schema.is_mutable and ": ""}, "yet is no view"),
    bill("repeats are billed", {"strict=True) if stride)": "strict=True))"}, "stride 0"),
    bill("no result is a view", {"bool(written) and ": ""}, "no tensor result"),
    bill("`out` is read", {' if name != "out"': ""}, "written and not read"),
    bill(
        "trusts the schema",
        {"not func._schema.is_mutable and aliases": "func.is_view"},
        "_unsafe_view",
    ),
    bill("by name", {"func._schema.is_mutable": '(name.endswith("_") or "out" in kwargs)'}),
    triton("outputs swapped", {"    return y, z\n": "    return z, y\n"}, "y is z"),
    triton(
        "y is saved",
        {"(_, z) = inputs, output": "(y, z) = inputs, output", "(x, weight, z)": "(x, weight, y)"},
        "taken at y",
    ),
    triton("a 3 is missing", {"3 * 0.044715": "0.044715"}, "3z²"),
    triton("dy as it comes", {"dy.contiguous()": "dy"}, "dy is not contiguous"),
    triton("PyTorch multiplies", {"multiply(dz, weight.T)": "dz @ weight"}, "aten::mm"),
    triton(
        "PyTorch multiplies inside",
        {
            '"lab::product", product,': '"lab::product", lambda a, b: a @ b.T, schema=SCHEMA,',
            "BLOCK = 1024": 'BLOCK, SCHEMA = 1024, "(Tensor a, Tensor b) -> Tensor"',
        },
        "aten::(mm|matmul)",
    ),
    triton("a bare launch", {"multiply(dz, weight.T)": "product(dz, weight.T)"}, "outside any"),
    triton("dx regardless", {DX: "multiply(dz, weight.T)"}, "needs_input_grad"),
    triton("z is differentiable", {"ctx.mark_non_differentiable(z)": "pass"}, "in silence"),
    triton("no checks", {"    check_operands(x, weight, bias)\n": ""}, "no `ValueError`"),
    triton("no fake", {"forward.register_fake(outputs)": ""}, "needs `register_fake`"),
    triton(
        "a fake of the wrong type",
        {"dy, z: z.new_empty(z.shape)": "dy, z: z.new_empty(z.shape).float()"},
        "lab::gelu_backward` fails `test_faketensor",
    ),
    triton(
        "a fake with dy's strides",
        {"dy, z: z.new_empty(z.shape)": "dy, z: torch.empty_like(dy)"},
        r"promises \[\(1, 16\)\]|test_faketensor",
    ),
    triton(
        "a fake that fixes M",
        {"shape = x.shape[0], weight.shape[0]": "shape = len(x), len(weight)"},
        "compiled again",
    ),
    triton(
        "z is kept outside ctx",
        {
            "BLOCK = 1024": "BLOCK, LAST = 1024, {}",
            "    return y, z\n": "    LAST[z.shape] = z.clone()\n    return y, z\n",
            "z.contiguous(), dz": "LAST[z.shape], dz",
        },
        "two calls share",
    ),
    triton(
        "a graph break",
        {"    y: Tensor = torch.ops": "    print(end='')\n    y: Tensor = torch.ops"},
        "fullgraph=True",
    ),
    triton(
        "zeros for z's gradient, and a sum by product",
        {
            "    ctx.set_materialize_grads(False)\n": "",
            "dz.sum(0)": "multiply(dz.T, dz.new_ones(1, dz.shape[0]))[:, 0]",
        },
    ),
    hopper("no GELU slope", {"return dy * 0.5 * (": "return dy + 0.0 * ("}, "dy is used where"),
    hopper(
        "z without its bias",
        {
            "dy: TensorSSA) -> TensorSSA:": "dy: TensorSSA, _) -> TensorSSA:",
            'Z, evt.AuxLoad("dy")': 'evt.AccFetch(), evt.AuxLoad("dy"), evt.RowBroadcast("bias")',
        },
        "without the bias",
    ),
    hopper("dy as it comes", {"dy=dy.contiguous()": "dy=dy"}, "row-major"),
    hopper(
        "FP16 assumed",
        {"a.new_empty(a.shape[0], b.shape[0])": "a.new_empty(a.shape[0], b.shape[0]).half()"},
        "(?s)BF16.*must be torch.bfloat16",
    ),
    hopper("a tree for each call", {"evt.gemm(DZ,": "evt.gemm(dz_tree(),"}, "build each tree once"),
    hopper(
        "y is saved too",
        {"(*inputs)": "(*inputs, output)", "bias = ctx.saved": "bias, _ = ctx.saved"},
        "not one of its inputs",
    ),
    hopper("PyTorch sums", {"dweight, dbias\n": "dweight, dz.sum(0)\n"}, "aten::sum"),
    hopper(
        "dbias is not cleared", {"bias.new_zeros": "bias.new_empty"}, "from zeros at every call"
    ),
    hopper("any M", {"x.shape[0] % 8": "False"}, "not a multiple of 8"),
    hopper(
        "the library's layer",
        append="from cutecamp_kernels import linear\nlayer = linear",
        hint="not allow",
    ),
    hopper(
        "transposes by copying",
        {"evt.AccFetch(), a, b, out": "evt.AccFetch(), a.contiguous(), b.contiguous(), out"},
        "too slow",
        "speed",
    ),
    hopper(
        "dweight as the transpose of its transpose",
        {"multiply(dz.T, x.T)": "multiply(x.T, dz.T).T"},
    ),
]
