"""Which card this is, which marks it gets, and what is timed on it."""

import json

import drivers
import pytest
import released

from cutecamp.commands import bench
from cutecamp.core import catalog, content
from cutecamp.core.attempt import Attempt
from cutecamp.errors import NotMeasured
from cutecamp.gpu import calibration, machine, measuring
from cutecamp.gpu.machine import Gpu, Machine
from cutecamp_tools import record

SXM = ("NVIDIA H100 80GB HBM3", 9, 0, 132)
PCIE = ("NVIDIA H100 PCIe", 9, 0, 114)
SLICE = ("NVIDIA H100 80GB HBM3 MIG 3g.40gb", 9, 0, 60)
A100 = ("NVIDIA A100-SXM4-40GB", 8, 0, 108)
MATMUL = catalog.exercise("triton-matmul")


def gpu(card):
    return Gpu(card[0], card[1:3], "GPU-imagined", card[3])


def mark(card):
    return MATMUL.checks[-1].mark(MATMUL.id, gpu(card).card)


def test_each_mig_slice_has_its_own_identity(monkeypatch):
    drivers.pretend(monkeypatch, [("Tesla T4", 7, 5), SLICE, SLICE, PCIE])
    monkeypatch.setattr(machine, "this_machine", machine.this_machine.__wrapped__)
    found = [(x.uuid[:8], x.sms) for x in machine.visible_gpus()]
    assert found == [("MIG-0101", 60), ("MIG-0202", 60), ("GPU-0303", 114)]


@pytest.mark.parametrize("card", [SXM, ("NVIDIA H200", 9, 0, 132)])
def test_the_recorded_cards_have_marks(card):
    assert mark(card)


@pytest.mark.parametrize(
    "card", [PCIE, SLICE, (*SXM[:3], 66), ("NVIDIA H100 NVL", 9, 0, 132), A100], ids=str
)
def test_any_other_has_none_until_bench_has_run(card, monkeypatch):
    assert mark(card) is None
    speed = {"ratio": 0.2, "seconds": 5.0, "baseline_seconds": 1.0}
    monkeypatch.setattr(bench, "_grade", lambda *_: {"status": "passed", "speed": speed})
    monkeypatch.setattr(bench, "this_machine", lambda: Machine(gpu(card), (13, 0), (13, 0)))
    assert bench.run([MATMUL.id], write_record=False, jobs=1) == 0
    assert mark(card) == 0.17
    assert mark((*card[:3], card[3] - 2)) is None


def test_a_released_calibration_still_counts():
    entry = {"speed": {"ratio": 0.2}}
    write = f"c.add(c.path(), {A100[0]!r}, 'exercises', 'triton-matmul', {entry})"
    released.python("-c", f"from cutecamp import calibration as c; {write}", check=True)
    assert mark(A100) == 0.17


def test_a_handout_can_bring_marks(monkeypatch, tmp_path):
    cards = {gpu(PCIE).card: {"exercises": {MATMUL.id: {"speed": {"ratio": 0.2}}}}}
    (tmp_path / "calibration.json").write_text(json.dumps({"version": 1, "cards": cards}))
    monkeypatch.setattr(content, "ROOT", tmp_path)
    assert mark(PCIE) == 0.17


def test_a_rung_that_is_no_faster_on_this_card_does_not_fail_its_own_reference():
    item, figures = catalog.exercise("gemm-ping-pong"), {"ratio": 1.0, "previous_ratio": 1.1}
    calibration.add(calibration.path(), gpu(PCIE).card, "exercises", item.id, {"speed": figures})
    assert item.checks[-1].mark(item.id, gpu(PCIE).card) < 1.0


def test_a_damaged_calibration_fails_no_answer():
    calibration.path().parent.mkdir(parents=True)
    calibration.path().write_text("{")
    attempt = Attempt(MATMUL, None, Machine(gpu(PCIE), (13, 0), (13, 0)), None)
    with pytest.raises(NotMeasured, match=r"calibration\.json is damaged"):
        MATMUL.checks[-1].run(attempt)


@pytest.mark.parametrize("sms", [32, 60, 78, 114, 120, 132])
def test_stream_k_is_timed_where_whole_tiles_waste_most_of_a_wave(sms):
    check = catalog.exercise("gemm-stream-k").checks[-1]
    *_, d, _, counters = check.case_on(sms).arguments
    waves = d.shape[0] * d.shape[1] / (128 * 256) / sms
    assert 1 < waves <= 1.25
    assert counters.shape == (2 * sms,)
    assert check.case_on(132).label == check.case.label == "1536 × 3072 × 16384"


def test_a_study_with_no_record_says_how_to_take_it(monkeypatch):
    monkeypatch.setattr(measuring, "this_machine", lambda: Machine(None, None, None))
    assert measuring.live_or_recorded("linear")[0]
    monkeypatch.delitem(record.cards()["H100"]["studies"], "linear")
    data, label = measuring.live_or_recorded("linear")
    assert data is None
    assert "no record" in label
    assert "an H100 or H200" in label


def test_bench_prints_the_figures_of_a_race(monkeypatch, capsys):
    monkeypatch.setattr(measuring, "run", lambda *_: {"theirs": 19.5, "ours": 18.25})
    monkeypatch.setattr(bench, "this_machine", lambda: Machine(gpu(SXM), (13, 0), (13, 0)))
    assert bench.run(["layer-bfloat16"], write_record=False, jobs=1) == 0
    assert "theirs: 19.5; ours: 18.25" in capsys.readouterr().out
