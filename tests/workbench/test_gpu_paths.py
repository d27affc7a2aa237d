"""What the workbench does with a GPU, against stand-ins for the card and for NVIDIA's tools."""

import json
import shutil
import sys
from pathlib import Path

import psutil
import pytest
from benches import TRITON, TUNED, bench, says

from cutecamp.gpu import lock
from cutecamp.gpu.machine import Gpu, Machine, this_machine
from cutecamp.remote import messages
from cutecamp.workbench import outside, verbs
from cutecamp.workbench.reports import Report
from cutecamp.workbench.roofline import Roofline
from cutecamp_tools import profiles, record

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(bool(this_machine().gpu), reason="test_on_a_gpu.py uses the real ones"),
]
H100 = Gpu("NVIDIA H100 80GB HBM3", (9, 0), "GPU-stand-in")
RECORDED = record.entry("studies", "profiles")["data"]
TIMED = (
    TRITON.replace(', device="cuda"', "")
    .replace("assert x.is_cuda", "no_card.spend(640 / BLOCK)")
    .replace("return x + y", "no_card.spend(20)\n    return x + y")
    .replace("import torch", "import no_card, torch")
)


@pytest.fixture(autouse=True)
def card(tmp_path, monkeypatch):
    monkeypatch.setattr(verbs, "this_machine", lambda: Machine(H100, (13, 0), (13, 0)))
    monkeypatch.setattr(lock, "LOCK_FOLDER", tmp_path)
    monkeypatch.setattr(outside, "_USUAL_PLACES", ())
    for name in ("CUDA_HOME", "CUDA_PATH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    shutil.copy(Path(__file__).with_name("no_card.py"), tmp_path)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a Python program on the path. It has `words`, and `run()` for the watched program."""

    def install(name, body):
        (folder := tmp_path / "bin").mkdir(exist_ok=True)
        (folder / name).write_text(
            f"#!{sys.executable}\nimport os, subprocess, sys\nwords = sys.argv[1:]\n"
            f"def run(): return subprocess.call(words[words.index('-P') - 1:])\n{body}"
        )
        (folder / name).chmod(0o755)
        monkeypatch.setenv("PATH", str(folder), prepend=":")

    return install


def test_runs_that_differ_show_a_race(tmp_path):
    says(bench(tmp_path, TIMED).verify(), "passed", "three times over, on the NVIDIA H100")
    more = """
    def kernel(x, y, out, right=kernel):
        right(x, y, out)
        out[3] += no_card.clock.milliseconds == 50
    """
    says(bench(tmp_path, TIMED, more).verify(), "failed", "this is a race")


RIVALS = """
def in_place(x, y, out):
    no_card.spend(5)
    torch.add(x, y, out=out)

def sloppy(x, y):
    no_card.spend(40)
    return x + 1.1 * y

def waiting(x, y):
    assert not no_card.clock.recording, "operation not permitted when stream is capturing"

def elsewhere(x, y, out=torch.empty(256)):
    if no_card.clock.recording:
        torch.add(x, y, out=out)
    return out

WORKBENCH = {"flops": lambda x, y: len(x)}
"""


def test_a_race_with_rivals(tmp_path):
    rivals = ["in_place", "waiting", "sloppy", "elsewhere"]
    report = bench(tmp_path, TIMED, RIVALS).race(rivals=rivals)
    says(report, "passed", "may not wait for the GPU", "assert not no_card.clock.recording")
    says(report, "passed", "`elsewhere` could not be timed. Its recording wrote nothing")
    says(report, "passed", "case 1", "2.00× as fast", "0.50× as fast", "of that roofline")
    says(report, "passed", "`waiting` could not be timed", "`sloppy` differs from `reference`")
    assert "`in_place` differs" not in report.message
    assert {x.name: round(1e3 * x.seconds) for x in report.timings} == {
        "kernel": 10,
        "reference": 20,
        "in_place": 5,
        "sloppy": 40,
    }
    assert (report.timings[0].bytes, report.timings[0].flops) == (3 * 256 * 4, 256)
    assert messages.is_png(report.pictures[0]) and report.gpu == H100.name
    sent = json.loads(messages.line("", {"value": report}))["value"]
    assert messages.read_as(Report | str, sent) == report


def test_the_reference_keeps_its_results_and_is_exact_only_for_the_comparison(tmp_path):
    more = """
    import weakref
    results = []
    def reference(x, y):
        no_card.spend(20)
        results.append(weakref.ref(result := x + y))
        if no_card.clock.recording:
            alive = sum(x() is not None for x in results)
            print(torch.backends.cudnn.allow_tf32, alive)
        elif len(results) == 1:
            print(torch.backends.cudnn.allow_tf32)
        return result
    """
    lines = bench(tmp_path, TIMED, more).race().output.splitlines()
    assert lines == ["False", "True 1", "True 2", "True 2"]


def test_each_point_of_a_sweep_stands_or_falls_alone(tmp_path):
    report = bench(tmp_path, TIMED).race(case=2, sweep={"BLOCK": [32, 48, 128]})
    says(report, "failed", "With BLOCK=48", "power of 2", "fastest with BLOCK=128")
    ours = [(x.settings, round(1e3 * x.seconds)) for x in report.timings if x.name == "kernel"]
    assert ours == [({"BLOCK": 32}, 20), ({"BLOCK": 128}, 5)]


def test_work_that_the_graph_missed_gets_no_time(tmp_path):
    report = bench(tmp_path, TIMED, "ON_ANOTHER_STREAM = True").race()
    says(report, "failed", "current stream", "never written")
    assert not report.timings


def test_a_busy_card_is_not_timed(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "utilization", lambda gpu: 90)
    monkeypatch.setattr(lock, "SETTLE_SECONDS", 0)
    says(bench(tmp_path, TIMED).race(), "not_measured", "90% busy")


def test_only_a_whole_known_card_has_a_data_sheet():
    assert Roofline.of(Gpu("NVIDIA H200", (9, 0), "")).bandwidth == 4.8e12
    assert Roofline.of(Gpu("NVIDIA A100-SXM4-80GB", (8, 0), "", 108)).card == "A100"
    assert Roofline.of(Gpu("NVIDIA H100 PCIe", (9, 0), "", 114)) is None
    assert Roofline.of(H100).least_seconds(1e6, 2 * 989e12, itemsize=1) == 1


NCU = """
import csv
recorded = {recorded}
if "--import" not in words:
    assert words[words.index("--profile-from-start") + 1] == "off"
    code = run()
    open(words[words.index("--export") + 1] + ".ncu-rep", "wb").write(bytes(range(256)) * 999)
    sys.exit(code)
elif "--csv" in words:
    rows = [{{k: f"{{v:,}}" for k, v in x["metrics"].items()}} for x in recorded]
    table = csv.DictWriter(sys.stdout, rows[0], quoting=csv.QUOTE_ALL)
    table.writeheader(), table.writerow({{}}), table.writerows(rows)
else:
    print("[1] python@127.0.0.1", *(x["report"] for x in recorded), sep="\\n")
"""


def test_a_profile_is_summed_up_and_kept_beside_earlier_ones(tmp_path, install):
    install("ncu", NCU.format(recorded=[RECORDED["tuned"], RECORDED["mystery-c"]]))
    (tmp_path / "mine.ncu-rep").write_text("earlier")
    report = bench(tmp_path, TIMED, TUNED).profile(case=2)
    given = RECORDED["tuned"]["metrics"]
    took = f"{given['gpu__time_duration.sum'] / 1000:.1f} µs"
    says(report, "passed", "case 2", "BLOCK=32", took, "Uncoalesced", "mine-2.ncu-rep")
    assert report.launches[0].metrics["dram__bytes_read.sum"] == given["dram__bytes_read.sum"]
    assert Path(report.file).read_bytes() == bytes(range(256)) * 999
    assert (tmp_path / "mine.ncu-rep").read_text() == "earlier"


@pytest.mark.parametrize(
    ("name", "finding"),
    [
        ("tuned", "limited by the SMs"),
        ("small-tiles", "limited by L2"),
        ("mystery-a", "- Spills"),
        ("mystery-b", "- Too few blocks: 8 for 132"),
        ("mystery-c", "- Uncoalesced"),
    ],
)
def test_real_profiles_are_explained(name, finding):
    words = profiles.explain(RECORDED[name]["metrics"], RECORDED[name]["report"])
    assert finding in words and words.count("\n- ") == name.startswith("mystery")


def test_a_full_reports_bytes_are_not_taken_for_a_percentage():
    page = """
    Memory Throughput                 %        15.00
    DRAM Throughput                   %        15.00
    Memory Throughput           Gbyte/s       502.50
"""
    assert "None is near its limit" in profiles.explain({}, page)


@pytest.mark.parametrize(("memory", "advice"), [(68, "move fewer bytes"), (14, "Ask L2 for less")])
def test_l2_is_blamed_only_if_device_memory_is_not_what_keeps_it_busy(memory, advice):
    page = f"    DRAM Throughput    %    {memory}\n    L2 Cache Throughput    %    80"
    assert advice in profiles.explain({}, page)


def test_real_bank_conflicts_are_noticed():
    for name, counts in record.entry("studies", "bank-conflicts")["data"]["transposes"].items():
        metrics = {profiles._NAMES[k]: v for k, v in counts.items() if k in profiles._NAMES}
        assert ("Bank conflicts: 97%" in profiles.explain(metrics, "")) == (name == "plain")


@pytest.mark.parametrize(
    ("complaint", "remedy"),
    [
        ("ERR_NVGPUCTRPERM - The user does not have permission", "RestrictProfilingToAdminUsers=0"),
        ("Profiling failed because a driver resource was unavailable.", "dcgmi profile --pause"),
        ("Nsight Compute failed to connect to the CUDA driver", "nvidia-smi"),
        ("Something new.", "Something new."),
    ],
)
def test_a_refusal_of_ncu_has_its_remedy(tmp_path, install, complaint, remedy):
    install("ncu", f"sys.exit({f'==ERROR== {complaint}'!r})")
    says(bench(tmp_path, TIMED).profile(), "not_measured", remedy)
    assert not list(tmp_path.glob("*.ncu-rep"))


def test_a_missing_tool_has_its_remedy(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    says(bench(tmp_path, TIMED).profile(), "not_measured", "conda-forge nsight-compute")
    report = bench(tmp_path, TIMED).verify(sanitize=True)
    says(report, "not_measured", "All 2 cases are right", "conda-forge cuda-sanitizer-api")
    assert report.partly


def test_a_tool_that_hangs_is_ended(tmp_path, install, monkeypatch):
    monkeypatch.setattr(outside, "SLOWDOWN", 1)
    install(
        "ncu",
        f"open({str(tmp_path / 'pid')!r}, 'w').write(str(os.getpid())); os.read(os.pipe()[0], 1)",
    )
    says(bench(tmp_path, TIMED, timeout=2).profile(), "not_measured", "had not finished")
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))


def test_a_clean_run_under_the_sanitizer_has_no_guard_bands(tmp_path, install):
    install(
        "compute-sanitizer",
        "assert words[:2] == ['--tool', 'initcheck']; run()\n"
        "print('========= ERROR SUMMARY: 0 errors')",
    )
    more = f"""
    import os
    def kernel(x, y, out, right=kernel):
        if os.environ.get("PYTORCH_NO_CUDA_MEMORY_CACHING"):
            print(out.untyped_storage().nbytes(), file=open({str(tmp_path / "sizes")!r}, "a"))
        right(x, y, out)
    """
    says(bench(tmp_path, TIMED, more).verify("initcheck"), "passed", "initcheck found nothing")
    assert (tmp_path / "sizes").read_text().split() == ["1024", "400"]


@pytest.mark.parametrize(
    ("lines", "status", "words"),
    [
        (
            [
                "Warning: Unable to read a module's debug information",
                "Invalid __global__ read of size 4 bytes",
                "  at k+0x90 in mine.py:12",
                "ERROR SUMMARY: 28 errors",
            ],
            "failed",
            ["outside every tensor", "mine.py:12"],
        ),
        (
            ["Error: Race reported between Write access", "RACECHECK SUMMARY: 1 hazard displayed"],
            "failed",
            ["no barrier"],
        ),
        (["Error: Device not supported", "ERROR SUMMARY: 1 error"], "not_measured", ["older CUDA"]),
        (["ERROR SUMMARY: 0 errors"], "not_measured", ["did not finish"]),
    ],
)
def test_the_sanitizers_findings(tmp_path, install, lines, status, words):
    install("compute-sanitizer", f"for line in {lines}: print('=========', line)")
    says(bench(tmp_path, TIMED).verify(sanitize=True), status, *words)
