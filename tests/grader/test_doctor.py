"""`cutecamp doctor` on made-up machines, mocked at the CUDA driver, and on the real one."""

import re
from types import SimpleNamespace

import drivers
import pytest

from cutecamp.commands import doctor
from cutecamp.gpu import calibration, machine

H100 = ("NVIDIA H100 80GB HBM3", 9, 0)
RTX = ("NVIDIA GeForce RTX 4090", 8, 9)
B200 = ("NVIDIA B200", 10, 0)
T4 = ("Tesla T4", 7, 5)


@pytest.fixture
def examine(monkeypatch, capsys, tmp_path):
    """The exit code and the report, on one line, for a machine whose software is in order."""
    (tmp_path / "Python.h").touch()
    monkeypatch.setenv("CC", "cc")
    monkeypatch.setattr(doctor, "sysconfig", SimpleNamespace(get_path=lambda name: tmp_path))
    monkeypatch.setattr(doctor.forks, "warm", lambda runtime: None)
    monkeypatch.setattr(doctor, "_probe", lambda runtime, code, on_gpu: None)
    monkeypatch.setattr(doctor, "installed_version", lambda name: "2.3.5")
    monkeypatch.setattr(doctor, "this_machine", machine.this_machine.__wrapped__)
    monkeypatch.setattr(
        calibration, "reference_figures", lambda name, card: {"x": 1.0} if card == "H100" else None
    )

    def examine(card, driver=13000, torch_cuda=(13, 0)):
        drivers.pretend(monkeypatch, [card] if card else [], driver)
        monkeypatch.setattr(machine, "_torch_cuda", lambda: torch_cuda)
        return doctor.report(), " ".join(capsys.readouterr().out.split())

    return examine


def points(report):
    return tuple(map(int, re.search(r"(\d+) of (\d+) points", report).groups()))


def test_no_driver_is_not_a_fault(examine):
    code, report = examine(None, driver=None)
    assert code == 0
    assert "! GPU none found" in report
    assert "install its driver" in report
    assert "check --pending" in report


def test_a_driver_without_a_card(examine):
    code, report = examine(None)
    assert code == 0
    assert "CUDA_VISIBLE_DEVICES" in report
    assert "install its driver" not in report


def test_an_old_driver_gets_the_version_to_install(examine):
    code, report = examine(H100, driver=12080)
    assert code == 1
    assert "✘ Driver supports CUDA 12.8; CUDA 13.0 is installed" in report
    assert "version 580 or later" in report
    assert points(report) == points(examine(None)[1])


@pytest.mark.parametrize(("driver", "torch_cuda"), [(12020, (12, 8)), (13010, (12, 8))])
def test_the_driver_is_held_against_the_cuda_that_is_installed(examine, driver, torch_cuda):
    code, report = examine(H100, driver, torch_cuda)
    assert code == 0
    assert "✔ Driver" in report


def test_an_old_card_is_left_unused_and_its_driver_alone(examine):
    code, report = examine(T4, driver=11040)
    assert code == 0
    assert "Tesla T4, compute capability 7.5 The course needs 8.0 or later" in report
    assert "Driver" not in report
    assert points(report) == points(examine(None)[1])


@pytest.mark.parametrize("card", [RTX, B200], ids=["RTX", "B200"])
def test_other_cards_run_all_but_the_hopper_kernels(examine, card):
    code, report = examine(card)
    here, total = points(report)
    assert code == 0
    assert points(examine(None)[1])[0] < here < total
    assert "exactly 9.0, an H100 or H200" in report
    assert "lacks some pass marks Run `cutecamp bench`" in report


def test_an_h100_lacks_nothing(examine):
    code, report = examine(H100)
    here, total = points(report)
    assert (code, here) == (0, total)
    assert not set("!✘") & set(report)


def test_pytorch_without_cuda_beside_a_card(examine):
    code, report = examine(H100, torch_cuda=None)
    assert code == 1
    assert "PyTorch is installed without CUDA Install cutecamp in a fresh" in report


def test_a_full_card_is_not_blamed_on_the_install(examine, monkeypatch):
    monkeypatch.setattr(doctor, "_probe", lambda _, code, on_gpu: "no memory" if on_gpu else None)
    code, report = examine(H100)
    assert code == 1
    assert "✘ CUDA no memory See in `nvidia-smi`" in report
    assert "make setup" not in report


def test_missing_headers_matter_only_with_a_gpu(examine, tmp_path):
    (tmp_path / "Python.h").unlink()
    assert examine(None)[0] == 0
    code, report = examine(RTX)
    assert code == 1
    assert re.search(r"apt install gcc python3\.1\d-dev", report)


@pytest.mark.parametrize(
    ("versions", "expected"),
    [
        ({"triton": None}, "triton missing"),
        ({"numpy": "2.4.0", "triton": "3.6.0"}, "pip install 'numpy<2.4'"),
    ],
)
def test_wrong_packages(examine, monkeypatch, versions, expected):
    monkeypatch.setattr(doctor, "installed_version", lambda name: versions.get(name, "1.0"))
    code, report = examine(None)
    assert code == 1
    assert expected in report


def test_real_workers_tell_a_broken_import_from_a_sound_one(monkeypatch, capsys):
    monkeypatch.setitem(doctor._PROBES, "python", ("Absent", "import absent_package"))
    assert doctor.report() == 1
    report = capsys.readouterr().out
    assert re.search(r"✔ Triton +loads in a worker\n✔ CuTe DSL +loads in a worker", report)
    assert re.search(r"✘ Absent .*No module named 'absent_package'\n.*make setup", report)
    assert ("runs a kernel" in report) == (machine.this_machine().gpu is not None)
