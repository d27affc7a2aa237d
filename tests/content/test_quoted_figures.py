"""What the lessons' prose says of a measurement is what the GPU record holds.

Each row gives the words, the figure behind them, and the range in which the words are true. When a
new record breaks one, rewrite the lesson.
"""

import json

import pytest

from cutecamp.core.content import ROOT
from cutecamp_tools import record


def ratio(data, above, below):
    return data[above] / data[below]


def spread(values):
    return max(values := list(values)) / min(values)


def grouping(rows, group_m):
    wide = {row["group_m"]: row["tflops"] for row in rows if row["shape"][1] == 32768}
    return wide[group_m] / wide[1]


def saved(data, *names):
    return sum(data["before"][name] - data["after"][name] for name in names)


def metric(data, kernel, prefix):
    [value] = (v for name, v in data[kernel]["metrics"].items() if name.startswith(prefix))
    return value


def saved_for_each_tile(data, k):
    tiles_for_each_sm = 8192 * 8192 / (128 * 256) / 132
    return (data["by_k"][k]["one block a tile"] - data["by_k"][k]["persistent"]) / tiles_for_each_sm


SQUARE, NORM = "4096 × 4096 × 4096", "8192 × 4096 × 4096"
COPY, ONE_PASS, ONE_SEQUENCE = "a plain copy", "a block, and one pass", "1 × 32,768 keys"
# fmt: off
CLAIMS = [
    ("0.2", "about twenty times as fast as the worst", "tile-sizes",
     lambda d: spread(row["tflops"] for row in d["rows"]), 17, 24),
    ("0.3", "Up to twice as long, for 3% more work", "waves",
     lambda d: ratio({r["tiles"]: r["microseconds"] for r in d["rows"]}, 136, 132), 1.6, 2.05),
    ("0.3", "grouping gains about 30% on the wide problem", "grouping",
     lambda d: grouping(d, 16), 1.22, 1.38),
    ("0.3", "nearly all of that comes with the first step", "grouping",
     lambda d: (grouping(d, 2) - 1) / (grouping(d, 16) - 1), 0.75, 1.15),
    ("0.3", "to nearly 90% of its peak", "profiles",
     lambda d: metric(d, "small-tiles", "lts__throughput"), 84, 91),
    ("0.3", "idle for two cycles in three", "profiles",
     lambda d: metric(d, "small-tiles", "sm__pipe_tensor"), 26, 38),
    ("0.3", "it takes over ten times as long as cuBLAS", "awkward-shapes",
     lambda d: ratio(d["Ragged sizes, 3000×5000×2056"], "Triton, lab 0.3", "cuBLAS"), 10, 20),
    ("0.4", "only about 70% of the data sheet's arithmetic", "configurations",
     lambda d: d["cublas_tflops"] / 989, 0.65, 0.75),
    ("1.3", "several times faster than plain multiply-adds", "first-matmuls",
     lambda d: ratio(d, "one warp an atom", "one thread an element"), 3, 10),
    ("1.3", "under 2% of cuBLAS", "first-matmuls",
     lambda d: ratio(d, "one warp an atom", "cuBLAS"), 0.01, 0.02),
    ("1.4", "takes a little over twice as long", "promises",
     lambda d: ratio(d, "16-byte accesses", "2-byte accesses"), 2, 2.4),
    ("1.4", "the wide one is level with PyTorch", "promises",
     lambda d: ratio(d, "16-byte accesses", "PyTorch"), 0.97, 1.03),
    ("2.2", "the slowest takes over ten times as long", "copy-arrangements",
     lambda d: spread(d.values()), 10, 20),
    ("3.2", "The new epilogue adds *less* than 45 µs", "epilogue-rungs",
     lambda d: d["β = 0"]["TMA store"] - d["β = 0"]["mainloop alone"], 0, 45),
    ("5.1", "A third is missing", "warp-roles",
     lambda d: ratio(d, "lab 2.3", "cuBLAS"), 0.61, 0.73),
    ("5.1", "about level with lab 2.3's", "warp-roles",
     lambda d: ratio(d, "4 stages", "lab 2.3"), 0.93, 1.07),
    ("6.1", "about two thirds faster at K = 256", "persistence",
     lambda d: ratio(d["by_k"]["256"], "one block a tile", "persistent"), 1.55, 1.8),
    ("6.1", "a few per cent at K = 4096", "persistence",
     lambda d: ratio(d["by_k"]["4096"], "one block a tile", "persistent"), 1.01, 1.09),
    ("6.1", "about 3 µs on an H100", "persistence",
     lambda d: saved_for_each_tile(d, "1024"), 2.4, 3.6),
    ("6.1", "the worst order reads over five times as much", "tile-orders",
     lambda d: spread(d[1]["dram_bytes"].values()), 5, 7),
    ("6.2", "9% more work takes us nearly twice the time", "stream-k",
     lambda d: d["by_n"]["3072"]["whole tiles"] / d["by_n"]["2816"]["whole tiles"], 1.75, 2),
    ("6.2", "about 1.8 times as fast as whole tiles", "stream-k",
     lambda d: ratio(d["by_partition"], "whole tiles", "two waves streamed"), 1.7, 1.9),
    ("6.2", "and level with cuBLAS", "stream-k",
     lambda d: ratio(d["by_partition"], "cuBLAS", "two waves streamed"), 0.94, 1.06),
    ("6.2", "is a fifth slower", "stream-k",
     lambda d: ratio(d["by_partition"], "last wave streamed", "two waves streamed"), 1.14, 1.27),
    ("6.2", "Four times as fast as whole tiles", "stream-k",
     lambda d: ratio(d["few_tiles"], "whole tiles", "Stream-K"), 3.5, 4.5),
    ("6.2", "still half the speed of cuBLAS", "stream-k",
     lambda d: ratio(d["few_tiles"], "cuBLAS", "Stream-K"), 0.43, 0.58),
    ("7.1", "The overlap adds less than a tenth", "attention-steps",
     lambda d: max(ratio(rates, "overlap", "ping-pong") for rates in d.values()), 1.0, 1.1),
    ("7.2", "FP8 about doubles FP16's rate", "fp8-rates",
     lambda d: ratio(d, "not promoted", "cuBLAS in FP16"), 1.8, 2.2),
    ("7.2", "The second part gains only a few per cent", "fp8-rates",
     lambda d: ratio(d, "promoted, in two parts", "promoted, in one part"), 1, 1.08),
    ("7.4", "within a few per cent of cuBLAS", "tile-library",
     lambda d: ratio(d["gemm"][SQUARE], "tiles, template", "cuBLAS"), 0.94, 1.06),
    ("7.4", "the normalization costs a few per cent at most", "tile-library",
     lambda d: ratio(d["norm"][NORM], "tiles, fused", "tiles, no norm"), 0.97, 1.06),
    ("8.4", "Real GEMMs reach about two thirds of the peak", "linear",
     lambda d: max(r["cublas_tflops"] for r in d if r["shape"] == [8192] * 3) / 989, 0.6, 0.75),
    ("8.2", "64 rows take under 5% longer than one", "intensity",
     lambda d: ratio({row["m"]: row["m"] / row["tflops"] for row in d}, 64, 1), 0.95, 1.05),
    ("8.1", "step 2 reaches about a third of a copy's speed", "norm-steps",
     lambda d: ratio(d, "a warp for each row", COPY), 0.28, 0.38),
    ("8.1", "Step 3 doubles that", "norm-steps",
     lambda d: ratio(d, "128-bit accesses", "a warp for each row"), 1.8, 2.25),
    ("8.1", "step 4 gains nothing", "norm-steps",
     lambda d: ratio(d, "four loads in flight", "128-bit accesses"), 0.96, 1.04),
    ("8.1", "both stop just short of two thirds", "norm-steps",
     lambda d: ratio(d, "four loads in flight", COPY), 0.61, 0.67),
    ("8.1", "comes within 4% of the copy", "norm-steps",
     lambda d: ratio(d, ONE_PASS, COPY), 0.96, 1.02),
    ("8.1", "over 1.2 times as fast as PyTorch's own", "norm-steps",
     lambda d: ratio(d, ONE_PASS, "torch.nn.functional.rms_norm"), 1.2, 1.48),
    ("8.1", "11 times as fast as the operators", "norm-steps",
     lambda d: ratio(d, ONE_PASS, "eager, as in transformers"), 10.4, 11.6),
    ("8.1", "One pass keeps up with a copy at every length", "norm-lengths",
     lambda d: min(d["one pass"].values()), 0.97, 1.02),
    ("8.1", "Two passes fall to about two thirds at 131,072", "norm-lengths",
     lambda d: d["two passes"]["131072"], 0.62, 0.73),
    ("8.1", "lose about 15% on the shortest rows", "norm-lengths",
     lambda d: d["two passes"]["1024"], 0.81, 0.89),
    ("8.1", "next to nothing at 16,384", "norm-lengths",
     lambda d: d["two passes"]["16384"], 0.97, 1.02),
    ("8.1", "two thirds to about 0.85", "norm-lengths",
     lambda d: d["two passes"]["4096"], 0.81, 0.89),
    ("8.1", "RMSNorm gains about 14 times", "row-passes",
     lambda d: ratio(d["RMSNorm"], "eager", "the library"), 13, 15),
    ("8.1", "The loss gains about 8 times", "row-passes",
     lambda d: ratio(d["cross-entropy"], "eager", "the library"), 7.4, 8.7),
    ("8.1", "within 15% of the library's", "row-passes",
     lambda d: max(ratio(t, "the lab's Triton", "the library") for t in d.values()), 0.9, 1.15),
    ("8.2", "is about 13 times as fast as with one", "decode-splits",
     lambda d: ratio(d[ONE_SEQUENCE], "16", "1"), 12, 14),
    ("8.2", "at nearly 90% of a copy's rate", "decode-splits",
     lambda d: ratio(d[ONE_SEQUENCE], "32", "copy"), 0.85, 0.91),
    ("8.2", "cost it over a quarter of its speed", "decode-splits",
     lambda d: ratio(d["16 × 2,048 keys"], "64", "1"), 0.65, 0.75),
    ("8.2", "heads as rows gains nothing by itself", "decode-steps",
     lambda d: ratio(d, "heads as rows", "a tile for each head"), 0.96, 1.04),
    ("8.2", "about 64 GB/s for each SM", "decode-steps",
     lambda d: d["heads as rows"] / 8, 60, 68),
    ("8.2", "Splitting alone is about 3.6 times as fast", "decode-steps",
     lambda d: ratio(d, "a tile for each head, 4 splits", "a tile for each head"), 3.4, 3.8),
    ("8.2", "a third faster again", "decode-steps",
     lambda d: ratio(d, "heads as rows, 16 splits", "a tile for each head, 4 splits"), 1.26, 1.42),
    ("8.2", "within a tenth of cuDNN", "decode-steps",
     lambda d: ratio(d, "heads as rows, 16 splits", "cuDNN"), 0.9, 1.1),
    ("8.3", "the ratio is about 0.7", "attention-backward",
     lambda d: ratio(d, "Triton, seven products", "Hopper, five products"), 0.65, 0.74),
    ("8.3", "run at over 500 TFLOP/s too", "attention-backward",
     lambda d: d["Triton, seven products"] * 7 / 5, 500, 600),
    ("8.3", "about 1.4 times as fast as PyTorch's flash", "attention-backward",
     lambda d: ratio(d, "Triton, seven products", "PyTorch flash"), 1.3, 1.5),
    ("8.3", "is level with cuDNN", "attention-backward",
     lambda d: ratio(d, "Hopper, five products", "cuDNN"), 0.95, 1.06),
    ("8.4", "about one and a half times their bound", "layer-parts",
     lambda d: sum(d["before"].values()) / 16.37, 1.35, 1.65),
    ("8.4", "saves about 3 ms", "layer-parts",
     lambda d: saved(d, "RMSNorm"), 2.6, 3.5),
    ("8.4", "more than all the other kernels together", "layer-parts",
     lambda d: saved(d, *d["after"]) / saved(d, "RMSNorm"), 0, 2),
    ("8.4", "saves only about a tenth of its time", "layer-parts",
     lambda d: saved(d, "SwiGLU") / d["before"]["SwiGLU"], 0.07, 0.13),
    ("8.4", "more than the 0.7 ms that the bound promised", "layer-parts",
     lambda d: saved(d, "SwiGLU"), 0.7, 1.4),
    ("8.4", "products are a little faster than cuBLAS's", "swiglu-steps",
     lambda d: ratio(d, "cuBLAS's two products alone", "one launch"), 1, 1.1),
    ("8.4", "Ours saves about a fifth", "layer-parts",
     lambda d: saved(d, "attention") / d["before"]["attention"], 0.16, 0.24),
    ("8.4", "which is all that our attention saves", "layer-parts",
     lambda d: saved(d, "attention"), 0.35, 0.55),
    ("8.4", "which is over 1 ms in eager PyTorch", "layer-parts",
     lambda d: d["before"]["rotary"], 1, 2),
    ("8.4", "The GEMMs alone take about 16 ms", "layer-parts",
     lambda d: d["before"]["q, k, v, o and down"] * (4.95 + 5.77) / 4.95, 14.8, 17.2),
    ("8.4", "the steps gain about 0.2 ms each", "swiglu-steps",
     lambda d: (d["eager PyTorch"] - d["one launch"]) / 3, 0.16, 0.24),
    ("8.4", "about as long as cuBLAS's two products alone", "swiglu-steps",
     lambda d: ratio(d, "one launch", "cuBLAS's two products alone"), 0.93, 1.05),
    ("8.4", "over four fifths of eager PyTorch's time", "swiglu-steps",
     lambda d: ratio(d, "cuBLAS's two products alone", "eager PyTorch"), 0.8, 0.92),
    ("8.4", "the library is ahead by 5 to 10%", "layer-step",
     lambda d: ratio(d, "torch.compile", "the library"), 1.05, 1.10),
    ("8.4", "about a quarter off eager PyTorch's time", "layer-step",
     lambda d: 1 - ratio(d, "the library", "eager PyTorch"), 0.21, 0.29),
    ("8.4", "as well changes little", "layer-step",
     lambda d: ratio(d, "the library, compiled", "the library"), 0.96, 1.04),
    ("8.4", "beat eager PyTorch too, but by less", "layer-step",
     lambda d: (d["eager PyTorch"] - d["the labs' Triton kernels"])
     / (d["eager PyTorch"] - d["the library"]), 0.1, 0.95),
]
# fmt: on


@pytest.mark.parametrize(
    ("lesson", "words", "study", "figure", "low", "high"),
    CLAIMS,
    ids=[f"{lesson}: {words}" for lesson, words, *_ in CLAIMS],
)
def test_a_lesson_quotes_the_record(lesson, words, study, figure, low, high):
    [path] = ROOT.glob(f"course/day*/{lesson}-*.ipynb")
    assert any(words in "".join(cell["source"]) for cell in json.loads(path.read_bytes())["cells"])
    assert low <= figure(record.entry("studies", study)["data"]) <= high
