"""What the hunts and solos say of their reports and their speeds is what the GPU record holds."""

import json
import re

import pytest

from cutecamp.core.content import ROOT
from cutecamp_tools import record
from cutecamp_tools.reports import with_short_names

TIME = "gpu__time_duration.sum"
BUSY = "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed"
GOOD, BAD = "4096 × 4096 × 4096", "4608 × 2816 × 4096"


def cells(folder, number):
    [path] = ROOT.glob(f"{folder}/day*/{number}-*.ipynb")
    return ["".join(cell["source"]) for cell in json.loads(path.read_bytes())["cells"]]


def evidence(hunt):
    return record.entry("studies", f"hunt-{hunt}-report")["data"]


def metric(hunt, launch, name):
    return evidence(hunt)[launch]["metrics"][name]


def slowdown(hunt, slow, fast):
    return metric(hunt, slow, TIME) / metric(hunt, fast, TIME)


def speed(solo, figure="ratio"):
    return record.entry("exercises", f"solo-{solo}")["speed"][figure]


# fmt: off
CLAIMS = [
    ("1.4", "within a few per cent of a plain copy", lambda: speed("rope"), 0.94, 1.06),
    ("2.3", "within a few per cent of a plain copy", lambda: speed("causal-conv"), 0.94, 1.06),
    ("3.3", "takes over ten times as long",
     lambda: slowdown("scale-rows", "this kernel", "lab 3.1's"), 10, 20),
    ("3.3", "16.8 million local stores",
     lambda: metric("scale-rows", "this kernel", "smsp__sass_inst_executed_op_local_st.sum"),
     32 * 32 * 8 * 2048, 32 * 32 * 8 * 2048),
    ("3.3", "about 3% of the time", lambda: metric("scale-rows", "this kernel", BUSY), 2.5, 3.5),
    ("3.3", "about 55 µs", lambda: 1e6 * speed("scores", "seconds"), 52, 58),
    ("3.3", "level with `baddbmm_`", lambda: speed("scores"), 0.94, 1.06),
    ("4.3", "about four times as fast as eager PyTorch", lambda: speed("mlp-score"), 3.5, 4.5),
    ("5.3", "busy about 40% of the time", lambda: metric("three-changes", "faulty", BUSY), 35, 45),
    ("5.3", "about three quarters of the time",
     lambda: metric("three-changes", "mended", BUSY), 70, 80),
    ("5.3", "half again as fast", lambda: slowdown("three-changes", "faulty", "mended"), 1.4, 1.6),
    ("5.3", "only level with the two calls of cuBLAS", lambda: speed("lora"), 0.94, 1.06),
    ("6.3", "over half as long again", lambda: slowdown("awkward-sizes", BAD, GOOD), 1.5, 2),
    ("6.3", "busy about 70% of the time", lambda: metric("awkward-sizes", BAD, BUSY), 65, 75),
    ("6.3", "only a third of the peak",
     lambda: 2 * 4608 * 2816 * 4096 / metric("awkward-sizes", BAD, TIME) / 989e3, 0.3, 0.37),
    ("6.3", "within about a tenth of cuBLAS", lambda: speed("gemm"), 0.9, 1.1),
]
# fmt: on


@pytest.mark.parametrize(
    ("lab", "words", "figure", "low", "high"),
    CLAIMS,
    ids=[f"{lab}: {words}" for lab, words, *_ in CLAIMS],
)
def test_a_lab_quotes_the_record(lab, words, figure, low, high):
    assert any(words in cell for cell in cells("solutions", lab))
    assert low <= figure() <= high


@pytest.mark.parametrize(
    ("lab", "hunt", "code"),
    [("1.4", "scale-columns", "= tXgX[i]"), ("2.3", "two-products", "partition_D(sH)")],
)
def test_a_sanitizers_line_numbers_are_the_answer_cells(lab, hunt, code):
    [cell] = (text for text in cells("exercises", lab) if text.startswith(f"%%answer hunt-{hunt}"))
    [line] = set(re.findall(r" in hunt_\w+\.py:(\d+)", evidence(hunt)["report"]))
    assert code in cell.splitlines()[int(line) - 1]


def test_memcheck_names_the_thread_that_the_walk_through_follows():
    report = evidence("scale-columns")["report"]
    assert "by thread (128,0,0) in block (0,1,0)" in report
    assert "of size 16,000 bytes" in report


def test_every_report_fits_the_page_and_holds_no_path():
    reports = [evidence(hunt)["report"] for hunt in ("scale-columns", "two-products")]
    for hunt in ("three-changes", "awkward-sizes"):
        reports += [profile["report"] for profile in evidence(hunt).values()]
    text = with_short_names("\n".join(reports))
    assert max(map(len, text.splitlines())) <= 120
    assert not re.search(r"\s/\w", text)


def test_lesson_2_3_lists_the_columns_that_tma_loaded():
    text = "\n".join(cells("course", "2.3"))
    for row in record.entry("studies", "tma-misaligned")["data"]:
        start, stride = row["start"], row["stride"]
        asked, loaded = (
            ", ".join(map(str, column))
            for column in (range(start, start + 4 * stride, stride), row["column"])
        )
        assert f"| {start} | {stride} | {asked} | {loaded} |" in text
