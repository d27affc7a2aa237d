"""A wrong kernel that could hang is refused by the build check, which runs before any launch."""

from functools import partial
from pathlib import Path

from variants import Variant

pipeline = partial(Variant, "mbarrier-pipeline")
first, second, third, fourth = (
    partial(Variant, f"repair-{name}") for name in ("first", "second", "third", "fourth")
)
gemm = partial(Variant, "gemm-own-pipeline")

RUNG_BELOW = Path(__file__).parents[2] / "solutions/answers/day5/gemm_multicast.py"
ELECTED = "with self.arch.elect_one():\n            for block"
TAIL = "for ahead in range(self.stages)"
LAST_LAP = "for _ in range(self.stages)"


def unchanged(name):
    return f"class Repaired({name}):\n    pass"


VARIANTS = [
    pipeline("the producer starts on 0", {"(lap + 1) % 2": "lap % 2"}, "waits on parity 1"),
    pipeline("parity by step", {"stage, lap % 2": "stage, step % 2"}, "from the lap"),
    pipeline("every lane releases", {ELECTED: "if True:\n            for block"}, "elect_one"),
    pipeline("half of the bytes", {"self.stage_bytes)": "self.stage_bytes // 2)"}, "bytes"),
    pipeline("one warp counted", {"self.consumer_warps * ": ""}, "each consumer warp"),
    pipeline(
        "blocks keep to themselves",
        {" * self.blocks": "", "range(self.blocks)": "[None]"},
        "in every block",
    ),
    pipeline("no tail", {TAIL: "for ahead in range(0)"}, "producer_tail"),
    pipeline("the tail of one stage", {TAIL: "for ahead in range(1)"}, "every stage"),
    pipeline("parity by XOR", {"(lap + 1) % 2": "lap & 1 ^ 1"}),
    first("unchanged", append=unchanged("First"), hint="nobody's help"),
    first("never waits", {"arch.mbarrier_wait(self.empty + index, phase)": "pass"}, "full|sA"),
    first("two methods", append="    def setup(self):\n        super().setup()", hint="just one"),
    first(
        "skips the first lap",
        {"arch.mbarrier_wait(self.e": "k < self.stages or arch.mbarrier_wait(self.e"},
    ),
    second("unchanged", append=unchanged("Second"), hint="[Aa]dd up"),
    second("the cluster's bytes", {"= A_BYTES +": "= 2 * A_BYTES +"}, "land in that block"),
    second("no cluster", append="class Repaired(Second):\n    blocks = 1", hint="just one"),
    third("unchanged", append=unchanged("Third"), hint="has covered"),
    third("nothing in flight", {"wait_group(1)": "wait_group(0)"}, "safe, but slow"),
    third("releases the newest", {"(k - 1) % self.stages": "stage"}, "overwrite|Deadlock|misuse"),
    fourth("unchanged", append=unchanged("Fourth"), hint="keeps a block alive"),
    fourth("one stage", {LAST_LAP: "for _ in range(1)"}, "keeps a block alive"),
    fourth("a step too far", {LAST_LAP: "for _ in range(self.stages + 1)"}, "one more lap"),
    gemm("the rung below", append=RUNG_BELOW.read_text(), hint="does not allow", kind="any"),
    gemm("a broken pipeline", {"(lap + 1) % 2": "lap % 2"}, "Deadlock", "any"),
    gemm("no tail", {"    ring.producer_tail(params.k_blocks)\n": ""}, "producer_tail", "any"),
    gemm(
        "no last release",
        {"    ring.consumer_release(params.k_blocks - 1)\n": ""},
        "once more",
        "any",
    ),
    gemm("no release", {"        ring.consumer_release(step - 1)\n": ""}, "Release it then", "any"),
    gemm("always K block 0", {"tAgA[None, step]": "tAgA[None, 0]"}, "mD.* are wrong"),
    gemm("short K blocks", {"tile_k=64, stages=4": "tile_k=32, stages=8"}),
]
