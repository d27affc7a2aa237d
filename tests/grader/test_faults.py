"""A fault of the machine is not the learner's failure, and a fault of the answer still is."""

import os
import subprocess
import sys
from contextlib import contextmanager

import pytest

from cutecamp.checks.function import Example, FunctionCheck
from cutecamp.core.answer import Answer, Source
from cutecamp.core.exercise import Exercise
from cutecamp.core.grading import grade
from cutecamp.storage.verdicts import Store
from cutecamp.worker import forks, lifeline, session

pytestmark = pytest.mark.slow

CHECK = FunctionCheck(points=1, about="", examples=lambda rng: [Example("f", (), 1)])
EXERCISE = Exercise(
    id="one", title="", lab="0.9", language="python", defines=("f",), checks=(CHECK,)
)
KILL = "subprocess.run(f'kill -{} {{os.getpid()}}', shell=True); time.sleep(9)"
BUSY = "while time.process_time() < start + {}: pass"


def answer(*body):
    lines = ["import os, subprocess, time", "def f():", "    start = time.process_time()"]
    return Answer((Source("it", "\n".join([*lines, *(f"    {x}" for x in (*body, "return 1"))])),))


def verdict(*body, **options):
    return grade(EXERCISE, answer(*body), **options).verdicts[0]


@pytest.mark.parametrize("signal", ["KILL", "TERM", "INT"])
def test_a_killed_worker_is_not_measured_and_not_stored(signal, tmp_path):
    found = verdict(KILL.format(signal), store=Store(tmp_path))
    assert found.status == "not_measured"
    assert "killed from outside" in found.message
    assert not list(tmp_path.rglob("*.json"))


def test_it_is_tried_again(tmp_path):
    flag = repr(str(tmp_path / "flag"))
    once = f"if not os.path.exists({flag}): os.mkdir({flag}); {KILL.format('KILL')}"
    assert verdict(once).status == "passed"


def test_a_worker_that_goes_with_its_supervisor_is_not_measured():
    assert verdict("os.kill(os.getppid(), 9)", KILL.format("KILL")).status == "not_measured"


def test_a_hog_that_the_system_kills_each_time_fails(monkeypatch):
    monkeypatch.setitem(lifeline.HOG_BYTES, False, 2**25)
    monkeypatch.setitem(lifeline.HOG_BYTES, True, 2**25)
    found = verdict("held = b'x' * 2**26", KILL.format("KILL"))
    assert found.status == "failed"
    assert "GiB of memory" in found.message


@pytest.mark.parametrize("size", [0, 10])
def test_a_temporary_folder_with_no_room(size):
    with forks.Pool(["prlimit", f"--fsize={size}"]) as pool:
        found = verdict(pool=pool)
    assert found.status == "not_measured"
    assert "no room in the temporary folder" in found.message


def test_a_full_disk_under_a_library():
    found = verdict("import pathlib", "pathlib.Path('/dev/full').write_text('x')")
    assert found.status == "not_measured"
    assert "No space left" in found.message


def test_an_answer_cannot_plead_a_full_disk():
    assert verdict("raise OSError(28, 'No space left on device')").status == "failed"


@contextmanager
def crowded_pool():
    """Workers that share one processor with four endless loops."""
    pin = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    with forks.Pool(pin) as pool:
        verdict(pool=pool)
        crowd = [subprocess.Popen([*pin, sys.executable, "-c", "while 1: 0"]) for _ in range(4)]
        try:
            yield pool
        finally:
            for process in crowd:
                process.kill()
                process.wait()


def test_waiting_for_a_processor_does_not_count_but_an_endless_loop_does(monkeypatch):
    monkeypatch.setattr(session, "RUN_SECONDS", 1.0)
    monkeypatch.setattr(session, "TICK_SECONDS", 0.1)
    with crowded_pool() as pool:
        assert verdict(BUSY.format(0.4), pool=pool).status == "passed"
        assert "endless loop" in verdict("while True: pass", pool=pool).message


@pytest.mark.parametrize(
    ("body", "status"), [("time.sleep(99)", "failed"), (KILL.format("STOP"), "not_measured")]
)
def test_sleep_counts_but_being_stopped_does_not(monkeypatch, body, status):
    monkeypatch.setattr(session, "RUN_SECONDS", 1.0)
    monkeypatch.setattr(session, "TICK_SECONDS", 0.1)
    monkeypatch.setattr(session, "STARVED_SECONDS", 2.0)
    assert verdict(body).status == status
