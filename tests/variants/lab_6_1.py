"""Every wrong answer here ends by itself, or is refused before it is launched."""

from functools import partial

from cutecamp.core import catalog
from cutecamp.core.answer import reference_text
from variants import Variant

scheduler = partial(Variant, "persistent-scheduler")
swizzle = partial(Variant, "tile-swizzle")
in_triton = partial(Variant, "triton-persistent")
hopper = partial(Variant, "gemm-persistent", kind="any")

VARIANTS = [
    scheduler("a step of one", {"work.position + self.workers": "work.position + 1"}, "times, by"),
    scheduler("no step", {"work.position + self.workers": "work.position"}, "never ran out"),
    scheduler("one too many", {"position < self": "position <= self"}, "is outside the"),
    scheduler("SMs for clusters", {"sm_count // config.cluster_size": "sm_count"}, "clusters"),
    scheduler("partners alike", {" + block[0]": ""}, "its own tile"),
    scheduler("K rounded down", {"cute.ceil_div(k, config.tile_k)": "k // config.tile_k"}, "Round"),
    scheduler("the long way", {"clusters_n < self": "clusters_n > self"}, "not in the raster"),
    scheduler(
        "a lone partner skipped",
        {"valid = Boolean(": "valid = (block[1] == 0) & Boolean("},
        "never computed|wait for ever",
    ),
    scheduler(
        "the library's",
        append="from cutecamp_kernels.hopper.scheduler import PersistentScheduler as Scheduler",
        hint="does not allow",
    ),
    scheduler(
        "no branch",
        {
            "        if self.clusters_n < self.clusters_m:\n": "",
            "    row, column = position // self.clusters_n, position % self.clusters_n": (
                "along_n = Int32(self.clusters_n < self.clusters_m)\n"
                "        row += along_n * (position // self.clusters_n - row)\n"
                "        column += along_n * (position % self.clusters_n - column)"
            ),
        },
    ),
    swizzle("row order", {"tallest = 8": "tallest = 1", "band % 2 == 1": "band < 0"}, "100%"),
    swizzle("column order", {"tallest = 8": "tallest = rows"}, "nearly square"),
    swizzle("a full last band", {"rows - band * tallest,": "Int32(tallest),"}, "outside the grid"),
    swizzle("a mirror off by one", {"columns - 1 - column": "columns - column"}, "outside"),
    swizzle("a band on its top row", {"+ within % height": ""}, "all give"),
    swizzle("plain bands of seven", {"tallest = 8": "tallest = 7", "band % 2 == 1": "band < 0"}),
    in_triton(
        "one program a tile", {"min(chosen.programs, tiles)": "tiles"}, "A persistent kernel"
    ),
    in_triton(
        "lab 2.2's kernel",
        append=reference_text(catalog.exercise("triton-matmul-tma"))
        + "\ndef gemm(a, b, d):\n    matmul(a, b.new_empty(b.shape[::-1]), d)",
        hint="A persistent kernel|tuple for a grid",
    ),
    in_triton("idle programs", {"min(chosen.programs, tiles)": "chosen.programs"}, "fewer tiles"),
    in_triton(
        "only the first tile",
        {"tl.num_programs(0), flatten": "tiles_m * tiles_n, flatten"},
        "never written",
    ),
    in_triton("K rounded down", {"tl.cdiv(K, BLOCK_K)": "K // BLOCK_K"}, "[Rr]ound the number"),
    in_triton("four stages", {"STAGES = 3": "STAGES = 4"}, "shared memory", "any"),
    in_triton("bands of eight", {"tl.constexpr(16)": "tl.constexpr(8)"}),
    hopper(
        "day 5's kernel",
        append=reference_text(catalog.exercise("gemm-own-pipeline")),
        hint="scheduler_class",
    ),
    hopper(
        "one tile a block",
        {"while work.valid:": "if work.valid:", "work = scheduler.next_work(work, block)": "pass"},
        "not persistent",
    ),
    hopper("no producer's tail", {"ring.producer_tail(step)": "pass"}, "producer_tail"),
    hopper(
        "the last stage kept",
        {"meantime.\n        ring.consumer_release(step - 1)": "meantime."},
        "Release once more",
    ),
    hopper("no store tail", {"params.epilogue.store_tail()": "pass"}, "store_tail"),
    hopper(
        "stage by K block",
        {"fragments.multiply(ring.stage(step))": "fragments.multiply(ring.stage(k))"},
        "must carry on",
        kind="correct",
    ),
    hopper("bands of four", {"GemmConfig()": "GemmConfig(group_m=4)"}),
]
