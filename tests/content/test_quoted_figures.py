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


def metric(data, kernel, prefix):
    [value] = (v for name, v in data[kernel]["metrics"].items() if name.startswith(prefix))
    return value


def saved_for_each_tile(data, k):
    tiles_for_each_sm = 8192 * 8192 / (128 * 256) / 132
    return (data["by_k"][k]["one block a tile"] - data["by_k"][k]["persistent"]) / tiles_for_each_sm


SQUARE, NORM = "4096 × 4096 × 4096", "8192 × 4096 × 4096"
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
    ("7.1", "The overlap adds a few per cent at most", "attention-steps",
     lambda d: max(ratio(rates, "overlap", "ping-pong") for rates in d.values()), 0.97, 1.08),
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
