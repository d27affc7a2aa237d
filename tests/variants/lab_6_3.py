"""Every wrong answer here ends by itself: none may hang a shared GPU."""

from functools import partial

from variants import Variant

assemble = partial(Variant, "gemm-assemble")

VARIANTS = [
    assemble(
        "N and M swapped", {"mD.shape[0], mD.shape[1]": "mD.shape[1], mD.shape[0]"}, r"\(M, N, K\)"
    ),
    assemble(
        "nothing stored",
        {"epilogue.store(sD, acc, work, consumer)": "pass"},
        "never written|epilogue.store",
        "any",
    ),
    assemble("no store tail", {"epilogue.store_tail()": "pass"}, "store_tail", "build"),
    assemble(
        "the library's kernel",
        append="from cutecamp_kernels.hopper.gemm import gemm",
        hint="does not allow",
        kind="any",
    ),
    assemble("half of the SMs", {"sm_count())": "sm_count() // 2)"}, "too slow", "speed"),
    assemble("another band height", {"GemmConfig()": "GemmConfig(group_m=4)"}),
]

rules = partial(Variant, "can-implement")
choice = partial(Variant, "choose-kernel")
turns = partial(Variant, "ordered-barriers")
ping_pong = partial(Variant, "gemm-ping-pong")
final = partial(Variant, "gemm-final")


def swap(first, second, indent=12):
    gap = "\n" + " " * indent
    return {first + gap + second: second + gap + first}


VARIANTS += [
    rules("elements for bytes", {'pitch * matrix["itemsize"] % 16': "pitch % 8"}, "in bytes"),
    rules("D left out", {"(a, b, d)": "(a, b)"}, "in bytes"),
    rules("any address", {'matrix["address"] % 16 == 0 and ': ""}, "address"),
    rules("K-major only", {"itemsize == 2 or ": ""}, "16-bit"),
    rules("always half of the rows", {'== "cooperative" else m': '!= "" else m'}, "ping-pong cons"),
    rules("no barriers", {" + 2 * 8": ""}, "two mbarriers"),
    rules("the first rule only", {"if not holds]": "if not holds][:1]"}, "every broken rule"),
    rules("a tuple", {"return [rule": "return tuple(rule", "not holds]": "not holds)"}),
    choice("fractional waves", {"ceil(tiles / SMS)": "tiles / SMS"}, "waves up"),
    choice("the epilogue always hides", {"max(mainloop, epilogue)": "mainloop"}, "sets the pace"),
    choice("no last epilogue", {"epilogue) + epilogue": "epilogue)"}, "overlap nothing"),
    choice("a free fix-up", {"share + FIX_UP": "share"}, "FIX_UP"),
    choice("the slowest", {"min(kernels": "max(kernels"}, "fewest"),
    choice(
        "by the longer and the shorter",
        {
            "mainloop + (waves - 1) * max(mainloop, epilogue) + epilogue": (
                "waves * max(mainloop, epilogue) + min(mainloop, epilogue)"
            )
        },
    ),
    turns("both start", {"(tile + 3) // 2 % 2": "(tile // 2 + 1) % 2"}, "parity"),
    turns("neither starts", {"(tile + 3) // 2 % 2": "tile // 2 % 2"}, "Tile 0 must not wait"),
    turns("one arrival for each warp", {"who, 128": "who, 4"}, "128 threads"),
    turns("no turn at the epilogue", {"wait_turn(EPILOGUE, tile)": "pass"}, "turn"),
    turns(
        "passed before the tail", swap("store_tail()", "pass_turn(EPILOGUE, tile)"), "share `sD`"
    ),
    turns("passed late", swap("pass_turn(MAINLOOP, tile)", "finish(steps)"), "cores idle"),
    turns(
        "stored before it is finished",
        {
            "            finish(steps)\n": "",
            "store(tile)\n": "store(tile)\n            finish(steps)\n",
        },
        "before `finish`",
    ),
    turns(
        "one tile at a time",
        {
            "            wait_turn(EPILOGUE, tile)\n": "",
            "issue(tile, steps)\n": "wait_turn(EPILOGUE, tile)\n            issue(tile, steps)\n",
        },
        "nothing overlaps",
    ),
    turns(
        "only its own steps",
        {"range(tile * k_blocks, (tile + 1) *": "range(tile // 2 * k_blocks, (tile // 2 + 1) *"},
        "other",
    ),
    turns(
        "named barriers",
        {
            "arch.mbarrier_wait(order[section] + tile % 2, (tile + 3) // 2 % 2)": (
                "if tile:\n            "
                "arch.barrier(barrier_id=2 + 2 * section + tile % 2, number_of_threads=256)"
            ),
            "arch.mbarrier_arrive(order[section] + (tile + 1) % 2)": (
                "arch.barrier_arrive(barrier_id=3 + 2 * section - tile % 2, number_of_threads=256)"
            ),
        },
    ),
    ping_pong(
        "passed late",
        swap("mainloop_order.arrive(turn)", "mainloop.finish(storage, step)"),
        "between `issue` and `finish`",
        "build",
    ),
    ping_pong(
        "nothing stored", {"epilogue.store(sD, acc, work)": "pass"}, "never written|store", "any"
    ),
    ping_pong(
        "no store tail", {"epilogue.store_tail()": "pass"}, "store_tail|this is a race", "any"
    ),
    ping_pong(
        "the cooperative kernel",
        append="from cutecamp_kernels.hopper.gemm import gemm",
        hint="does not allow",
        kind="any",
    ),
    final("no ReLU", {"evt.Tree(evt.Compute(evt.relu), BIASED)": "BIASED"}, "no ReLU", "any"),
    final("one bias", {"mBias[batch, None]": "mBias[0, None]"}, "first one's bias"),
    final(
        "nothing stored",
        {"replace(self.inner, mD=mD).store(sD, acc, tile, consumer)": "pass"},
        "never written|inner epilogue",
        "any",
    ),
    final("no cache", {"@cache\n": ""}, "compiles again"),
    final("no refusal", {"    can_implement(a, b, bias, out)\n": ""}, "no `ValueError`"),
    final(
        "the library's kernel",
        append="from cutecamp_kernels.hopper.batched import batched_gemm",
        hint="does not allow",
        kind="any",
    ),
]
