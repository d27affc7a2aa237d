from functools import partial

from variants import Variant

registers = partial(Variant, "gated-accumulator")
hopper = partial(Variant, "gemm-swiglu")
triton = partial(Variant, "triton-swiglu")
model = partial(Variant, "train-llama")

GATED = "silu(halves[None, 0].load()) * halves[None, 1].load()"
SWAPPED = "silu(halves[None, 1].load()) * halves[None, 0].load()"
WRAPPED = "GatedEpilogue(TmaStoreEpilogue.create(HALF"
NEW_TENSOR = "result = cute.make_rmem_tensor(cute.size(acc) // 2, cutlass.Float32)"
MEAN = "Losses.apply(kernels, logits.flatten(0, -2), target).sum() / (target >= 0).sum()"
OWN_SILU = "silu = lambda g: g / (1.0 + cute.math.exp(-1.0 * g))"
STALE = "module.weight + (module.first - module.weight).detach()"
ON_THE_CLASS = "type(module).forward = lambda self, x: normalize(kernels, self, x)"

VARIANTS = [
    registers("the row within the group", {"pair * group + within": "within"}, "same rows of `up`"),
    registers("always halves", {"run = group // 2": "run = cute.size(acc) // 2"}, "alternate"),
    registers(
        "swapped",
        {
            "silu(sums[None, 0": "(sums[None, 0",
            "* sums[None, 1, None].load()": "* silu(sums[None, 1, None].load())",
        },
        "swapped",
    ),
    registers("values, not a tensor", {"return result": "return result.load()"}, "`TensorSSA`"),
    registers(
        "its own sigmoid",
        {"from cutecamp_kernels.evt import silu": OWN_SILU},
    ),
    hopper("swapped", {GATED: SWAPPED}, "swapped", "any"),
    hopper("no gate at all", {GATED: "halves[None, 1].load()"}, "Case 1 of", "any"),
    hopper(
        "wide tiles", {"Scheduler.create(HALF": "Scheduler.create(WIDE"}, "scheduler's tile", "any"
    ),
    hopper(
        "a wide epilogue",
        {"Epilogue.create(HALF": "Epilogue.create(WIDE"},
        "(?s)half of.*from `HALF`",
        "any",
    ),
    hopper(
        "no gate",
        {WRAPPED: "(TmaStoreEpilogue.create(HALF"},
        "(?s)tile_n.*wrapped in a `GatedEpilogue`",
        "any",
    ),
    hopper(
        "no gate, and a wide store", {WRAPPED: "(TmaStoreEpilogue.create(WIDE"}, "Case 1 of", "any"
    ),
    hopper(
        "a new tensor",
        {"result = halves[None, 0]": NEW_TENSOR},
        "spill.*one half of `acc`",
        "build",
    ),
    hopper(
        "the gate twice",
        {"self.up.partition(": "self.gate.partition(", "self.up.atom": "self.gate.atom"},
        "both factors",
        "any",
    ),
    hopper(
        "`up` on top",
        {
            "half, (0, 0, None)": "half, (1,  0, None)",
            "half, (1, 0, None)": "half, (0, 0, None)",
            GATED: SWAPPED,
        },
    ),
    triton(
        "swapped", {"gates * tl.sigmoid(gates) * ups": "ups * tl.sigmoid(ups) * gates"}, "swapped"
    ),
    triton("whole K blocks only", {"range(0, K, BLOCK_K)": "range(0, K - 63, BLOCK_K)"}, "K block"),
    triton("a division", {"gates * tl.sigmoid(gates)": "gates / (1 + tl.exp(-gates))"}),
    model("half of the slope", {"(s + g * s * (1 - s))": "s"}, "second term"),
    model("labels not shifted", {"labels[:, 1:], (0, 1)": "labels[:, :-1], (0, 1)"}, "next label"),
    model("the sum's gradient as it is", {"dlosses.contiguous()": "dlosses"}, "must be contiguous"),
    model("no last norm", {"in model.modules()": "in model.model.layers.modules()"}, "one more"),
    model("half of dx", {"(dgates @ gate).addmm_(dups, up)": "dgates @ gate"}, "feeds both"),
    model(
        "copies of the weights",
        {
            "rows, module.weight,": f"rows, {STALE},",
            "            module.forward = partial(normalize": "            module.first = "
            "module.weight.detach().clone()\n            module.forward = partial(normalize",
        },
        "misses the updates",
    ),
    model(
        "patches the class",
        {"module.forward = partial(normalize, kernels, module)": ON_THE_CLASS},
        "changed the class `LlamaRMSNorm`",
    ),
    model(
        "slices the logits",
        {
            "torch.nn.functional.pad(labels[:, 1:], (0, 1), value=-100)": "labels[:, 1:]",
            MEAN: "Losses.apply(kernels, logits[:, :-1].flatten(0, 1), target)[target >= 0].mean()",
        },
    ),
]
