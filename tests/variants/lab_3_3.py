"""The kernels here keep every arrival, so none can hang. Deadlocks are left to the models."""

from functools import partial

from variants import Variant

store = partial(Variant, "store-pipeline")
reuse = partial(Variant, "buffer-reuse")
triton = partial(Variant, "triton-epilogue-subtiled")
pipelined = partial(Variant, "epilogue-pipelined")

FENCE = 'arch.fence_proxy("async.shared", space="cta")'
RACE = r"Case \d+ of|"
"""A GPU may show the race in any case. If it does not, the build check must name the cause."""

VARIANTS = [
    store("one group too many", {"(stages - 1,": "(stages,"}, "(?s)Overwrite.*store of D0"),
    store("waits for everything", {"(stages - 1,": "(0,"}, "waits more than it must"),
    store("warp 1 is not told", {"read=True)\n            sync()": "read=True)"}, "tell warp 1"),
    store("no fence", {FENCE: "pass"}, "Missing fence"),
    store("no tail", {"arch.cp_async_bulk_wait_group(0, read=True)": "pass"}, "Exited block"),
    store("nothing is stored", {"tma.store(sD[stage], data)": "pass"}, "no role stores D0"),
    store(
        "a stage that is not there", {"step % stages,": "step,"}, r"(?s)index into `sD`.*line \d+"
    ),
    store(
        "both warps wait",
        {"if me == 0:\n                arch.cp": "if True:\n                arch.cp"},
    ),
    reuse("the loader's parity", {"(lap + 1) % 2": "lap % 2"}, "(?s)Deadlock.*On lap 0"),
    reuse("the warps' parity", {"full + stage, lap % 2": "full + stage, 0"}, "Early read"),
    reuse("this stage is released", {"(step - lag) % stages": "stage"}, "Overwrite|Deadlock"),
    reuse(
        "released before the wait", {"wait_group(lag,": "wait_group(lag + 1,"}, "been waited for"
    ),
    reuse("a count of two", {"empty + stage, 1)": "empty + stage, 2)"}, "1 of its 2 arrivals"),
    reuse("half the bytes", {"stage, BYTES)": "stage, BYTES // 2)"}, "2048 bytes more"),
    reuse("no lag", {"    ring = ": "    lag = 0\n    ring = "}, "waits more than it must"),
    reuse(
        "all lanes release",
        {
            "empty + stage, 1)": "empty + stage, 32)",
            "lag:\n" + 20 * " " + "with arch.elect_one():": "lag:\n" + 20 * " " + "if True:",
        },
    ),
    triton(
        "odd and even columns",
        {"reshape(rows, 2, half).permute(0, 2, 1)": "reshape(rows, half, 2)"},
        "permute",
    ),
    triton(
        "quarters out of order",
        {"halves(first) + halves(second)": "halves(second) + halves(first)"},
        "subtile i",
    ),
    triton("no C", {" + beta * c_desc.load(corner).to(tl.float32)": ""}, "β·C is missing"),
    triton("right to left", {"tl.static_range(4)": "tl.static_range(3, -1, -1)"}),
    pipelined("no fence", {f"cute.{FENCE}": "pass"}, RACE + "fences its own", "any"),
    pipelined(
        "released with no wait",
        {"cute.arch.cp_async_bulk_wait_group(1, read=True)": "pass"},
        RACE + "once TMA has read it",
        "any",
    ),
    pipelined(
        "C is never read",
        {"cute.copy(self.from_smem, tRsC[None, None, None, buffer], tRrC)": "tRrC.fill(0)"},
        "β·C is missing|from_smem",
        "any",
    ),
    pipelined(
        "D is never written",
        {"cute.copy(self.to_smem, tRrD, tRsD[None, None, None, buffer])": "pass"},
        "C, unchanged|no `ldmatrix`|no `stmatrix`|must wait",
        "any",
    ),
    pipelined(
        "no lag",
        {"wait_group(1,": "wait_group(0,", "step > 0": "step >= 0", "(step - 1, c": "(step, c"},
    ),
    pipelined("wider subtiles", {"stages=4, store_n=32": "stages=3, store_n=64"}),
]
