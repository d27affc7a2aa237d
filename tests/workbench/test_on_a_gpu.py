"""The workbench on a real card, with the real Nsight Compute and compute-sanitizer."""

import shutil

import pytest
from benches import CUTE, TUNED, UNMASKED_LOAD, bench, says
from test_inspect import BY_HAND

from cutecamp.workbench.roofline import Roofline

pytestmark = [pytest.mark.slow, pytest.mark.gpu]
LARGE = "def inputs(): yield torch.randn(2**26), torch.randn(2**26)\n"
LARGE_HALVES = "def inputs(): yield (torch.randn(2**26).half(),)\n"


def needs(tool):
    return pytest.mark.skipif(not shutil.which(tool), reason=f"needs {tool}")


@pytest.mark.parametrize("more", ["", BY_HAND], ids=["entry", "by hand"])
def test_a_cute_kernel_is_verified(tmp_path, more):
    says(bench(tmp_path, CUTE, more).verify(), "passed", "three times over")
    wrong = {"load() + gX": "load() - gX"}
    says(bench(tmp_path, CUTE, more, wrong).verify(), "failed", "are wrong")


def test_a_cute_kernel_is_raced_and_swept(tmp_path):
    report = bench(tmp_path, CUTE, LARGE_HALVES).race(sweep={"WIDTH": [1, 8]})
    says(report, "passed", "fastest with WIDTH=8", "of that roofline")
    assert len(report.timings) == 4 and report.pictures


def test_a_launch_on_another_stream_gets_no_time(tmp_path):
    report = bench(tmp_path, CUTE, edits={", stream=stream": ""}).race()
    assert report.status == "failed" and not report.timings, report


def test_a_tuned_kernel_races_rivals_within_the_roofline(tmp_path):
    rivals = """
def waits(x, y): return x + y + 0 * x[0].item()
def into(x, y, out): torch.add(x, y, out=out)
"""
    report = bench(tmp_path, more=TUNED + LARGE + rivals).race(rivals=["waits", "into"])
    says(report, "passed", "`autotune` chose", "`waits` could not be timed")
    assert [x.name for x in report.timings] == ["kernel", "reference", "into"]
    assert all(x.bytes / x.seconds < 4.8e12 for x in report.timings)


def test_an_unknown_card_has_its_ceilings_measured(tmp_path, monkeypatch):
    monkeypatch.setattr(Roofline, "of", lambda gpu: None)
    says(bench(tmp_path, more=LARGE).race(), "passed", "as measured with a plain copy")


@needs("compute-sanitizer")
@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "synccheck", "initcheck"])
def test_a_right_kernel_is_clean(tmp_path, tool):
    says(bench(tmp_path, CUTE).verify(tool), "passed", f"{tool} found nothing")


@needs("compute-sanitizer")
def test_memcheck_sees_a_load_that_spoils_no_result(tmp_path):
    report = bench(tmp_path, edits=UNMASKED_LOAD).verify("memcheck")
    says(report, "failed", "All 2 cases are right", "outside every tensor", "mine.py:12")


@needs("ncu")
@pytest.mark.parametrize("full", [False, True])
def test_a_profile_sees_the_kernel_alone(tmp_path, monkeypatch, full):
    monkeypatch.chdir(tmp_path)
    report = bench(tmp_path, CUTE, LARGE_HALVES).profile(full=full)
    if "ERR_NVGPUCTRPERM" in report.message:
        pytest.skip("may not read the GPU's counters")
    says(report, "passed", "device memory", "mine.ncu-rep")
    (launch,) = report.launches
    assert "double_kernel" in launch.name and launch.metrics["launch__grid_size"] == 2**16
