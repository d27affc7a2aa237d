"""The rules between checks and between runs, on scripted checks and imagined machines."""

import functools
import json
import shutil
from dataclasses import dataclass, field, replace

import pytest

from cutecamp.checks.speed import SpeedCheck
from cutecamp.commands import bench
from cutecamp.core import catalog, content, grading, revisions, wording
from cutecamp.core.attempt import Attempt
from cutecamp.core.exercise import Check, Exercise
from cutecamp.core.grading import grade
from cutecamp.errors import Failure, NotMeasured
from cutecamp.gpu import calibration, lock
from cutecamp.gpu.machine import Gpu, Machine
from cutecamp.notebook import card as result_card
from cutecamp.notebook import ladder
from cutecamp.notebook.cells import assemble
from cutecamp.storage import fingerprint
from cutecamp.storage.verdicts import Store
from cutecamp.worker.session import Session
from cutecamp_tools import record

H100 = Gpu("NVIDIA H100 80GB HBM3", (9, 0), "GPU-imagined")
RENTED, LAPTOP = Machine(H100, (13, 0), (13, 0)), Machine(None, None, (13, 0))
ANSWER = assemble([], "x = 1")


@dataclass(frozen=True, kw_only=True)
class Scripted(Check):
    about: str = ""
    kind: str
    raises: dict = field(default_factory=dict)
    """By machine."""
    runs: list = field(default_factory=list)

    def run(self, attempt):
        self.runs.append(attempt.machine)
        attempt.gpu = attempt.machine.gpu
        if attempt.machine in self.raises:
            raise self.raises[attempt.machine]("as scripted")
        return "fine"


def exercise(correct_needs="cpu", **raises):
    plan = {"correct": (6, correct_needs), "build": (1, "cpu"), "speed": (3, "sm90")}
    checks = tuple(
        Scripted(kind=kind, points=points, needs=needs, raises=raises.get(kind, {}))
        for kind, (points, needs) in plan.items()
    )
    names = {"id": "sample", "title": "", "lab": "0.9", "solution": ""}
    return Exercise(**names, language="python", defines=(), checks=checks)


def recall(exercise, answer, store):
    return grading.recall(exercise, answer, store.load(exercise, answer))


def statuses(result):
    return [verdict.status for verdict in result.verdicts]


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "results")


def test_a_rented_hour_survives_the_copy_home_and_later_cpu_runs(store, tmp_path):
    sample = exercise()
    assert grade(sample, ANSWER, store=store, machine=LAPTOP).status == "not_measured"
    away = Store(shutil.copytree(store.folder, tmp_path / "away"))
    assert grade(sample, ANSWER, store=away, machine=RENTED, pending_only=True).status == "passed"
    assert [check.runs for check in sample.checks] == [[LAPTOP], [LAPTOP], [RENTED]]
    shutil.copytree(away.folder, store.folder, dirs_exist_ok=True)
    assert grade(sample, ANSWER, store=store, machine=LAPTOP).score == sample.points


def test_a_cpu_pass_does_not_erase_a_gpu_failure(store):
    sample = exercise(correct={RENTED: Failure})
    grade(sample, ANSWER, store=store, machine=RENTED)
    assert grade(sample, ANSWER, store=store, machine=LAPTOP).score == 0


def test_a_build_pass_is_withdrawn_once_the_answer_is_known_to_be_wrong(store):
    sample = exercise("sm90", correct={RENTED: Failure})
    assert grade(sample, ANSWER, store=store, machine=LAPTOP).score == 1
    assert grade(sample, ANSWER, store=store, machine=RENTED, pending_only=True).score == 0
    assert recall(sample, ANSWER, store).score == 0


def test_a_busy_gpu_is_neither_a_pass_nor_a_failure():
    result = grade(exercise(speed={RENTED: NotMeasured}), ANSWER, machine=RENTED)
    assert statuses(result) == ["passed", "passed", "not_measured"]


def test_verdicts_follow_the_code_and_not_its_comments(store):
    sample = exercise()
    grade(sample, ANSWER, store=store, machine=RENTED)
    assert recall(sample, assemble([], '"""Mine."""\nx  =  1  # One.'), store).status == "passed"
    assert recall(sample, assemble([], "x = 2"), store).score == 0
    assert recall(sample, assemble(["y = 1"], "x = 1"), store).score == 0


def test_version_1_of_the_stored_verdicts_opens(store):
    """Both the file's name and its contents are the format."""
    answer = assemble([], "def f(x, n=0):\n    return [x, None, 1.0]")
    verdict = {"status": "passed", "message": "fine", "gpu": None, "figures": {}}
    (path := store.folder / "sample/5e8df08b802da5d6.json").parent.mkdir(parents=True)
    path.write_text(json.dumps({"version": 1, "checks": {"correct": verdict}}))
    assert statuses(recall(exercise(), answer, store)) == ["passed", "not_measured", "not_measured"]


@pytest.mark.parametrize(
    ("a", "b"), [("x = 0", "x = None"), ("x = 1", "x = 1.0"), ("f()", "f([])")]
)
def test_different_code_has_different_fingerprints(a, b):
    assert fingerprint.of_sources([a]) != fingerprint.of_sources([b])


def test_a_new_card_has_no_mark_until_it_is_calibrated():
    check = catalog.exercise("triton-matmul").checks[-1]
    assert check.mark("triton-matmul", "RTX 4090") is None
    entry = {"speed": {"ratio": 0.2}}
    calibration.add(calibration.path(), "RTX 4090", "exercises", "triton-matmul", entry)
    assert check.mark("triton-matmul", "RTX 4090") == 0.17


@pytest.mark.parametrize("is_recorded", [False, True])
def test_bench_sets_only_the_marks_that_the_record_lacks(monkeypatch, is_recorded):
    kept = {"triton-matmul": {"speed": {"ratio": 0.3}}} if is_recorded else {}
    monkeypatch.setattr(record, "cards", functools.cache(lambda: {"H100": {"exercises": kept}}))
    speed = {"ratio": 0.2, "seconds": 5.0, "baseline_seconds": 1.0}
    monkeypatch.setattr(bench, "_grade", lambda *_: {"status": "passed", "speed": speed})
    monkeypatch.setattr(bench, "this_machine", lambda: RENTED)
    assert bench.run(["triton-matmul"], write_record=False, jobs=1) == 0
    assert calibration.path().exists() != is_recorded
    check = catalog.exercise("triton-matmul").checks[-1]
    assert check.mark("triton-matmul", "H100") == (0.26 if is_recorded else 0.17)


def test_a_speed_that_is_not_measured_names_its_mark_baseline_and_goal(monkeypatch):
    item = catalog.exercise("gemm-swiglu")
    check, result = item.checks[-1], grading.recall(item, ANSWER, {})
    mark = f"pass mark is {check.mark(item.id, 'H100'):.2f}× the speed of eager PyTorch"
    for shown in result_card.bundle(result).values():
        assert shown.count(mark) == shown.count(f"The goal is {check.goal:.2f}×") == 1
    assert replace(check, fixed_mark=0.2).to_pass(item.id).startswith("The pass mark is 0.20×")
    monkeypatch.setattr(record, "cards", dict)
    assert f"The goal is {check.goal:.2f}× the speed of" in wording.plain(result)


@pytest.mark.parametrize("card", ["H100", "H200"])
def test_a_speed_check_has_a_mark_below_the_reference(card):
    for item in catalog.exercises().values():
        if isinstance(check := item.checks[-1], SpeedCheck):
            figures = calibration.reference_figures(item.id, card)
            assert figures.get("previous_ratio", 0) < check.mark(item.id, card) < figures["ratio"]


@pytest.mark.parametrize(("slower", "outcome"), [(1.2, Failure), (4, NotMeasured)])
def test_a_miss_on_a_throttled_card_is_no_failure(monkeypatch, slower, outcome):
    item = catalog.exercise("triton-matmul")
    seconds = slower * calibration.reference_figures(item.id, "H100")["baseline_seconds"]
    attempt = Attempt(item, ANSWER, RENTED, rng=None)
    attempt.figures |= {"seconds": 10 * seconds, "baseline_seconds": seconds}
    monkeypatch.setattr(SpeedCheck, "measure", lambda *_: 0.1)
    with pytest.raises(outcome, match=r"0\.10× cuBLAS"):
        item.checks[-1].run(attempt)


def test_the_ladder_shows_the_learners_best_rung(store):
    item = catalog.exercise("triton-matmul")
    (folder := store.folder / "triton-matmul").mkdir(parents=True)
    for name, figures in {"a": {"ratio": 0.2}, "b": {"ratio": 0.3}, "c": {}}.items():
        speed = {"status": "passed", "message": "", "gpu": H100.name, "figures": figures}
        key = revisions.key(item, item.checks[-1])
        speed |= {"key": key, "provisional": False, "derived": False}
        saved = {"version": 2, "checks": {"speed": speed}}
        (folder / f"{name}.json").write_text(json.dumps(saved))
    first, *others = ladder.rungs(store, "H100")
    assert first.own == 0.3
    assert {rung.own for rung in others} == {None}


def test_a_timing_waits_for_other_checks_and_refuses_a_busy_gpu(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "LOCK_FOLDER", tmp_path)
    monkeypatch.setattr(lock, "PATIENCE", 0)
    monkeypatch.setattr(lock, "SETTLE_SECONDS", 0)
    monkeypatch.setattr(lock, "utilization", lambda gpu: 80)

    def time_something():
        with lock.exclusive(H100, print):
            pass

    with (
        lock.shared(H100, print),
        lock.shared(H100, print),
        pytest.raises(NotMeasured, match="Other checks"),
    ):
        time_something()
    with pytest.raises(NotMeasured, match="80% busy"):
        time_something()


def test_a_worker_gives_up_the_gpu_while_it_compiles():
    events = []

    class Watched(lock.Turn):
        def acquire(self):
            events.append("acquire")

        def release(self):
            events.append("release")

    source = "import cutlass.cute as cute\n@cute.jit\ndef f(): pass\ncute.compile(f)()"
    with Session("cute", on_gpu=False) as session, session.during(Watched(H100, print, True)):
        session.load(assemble([], source).sources)
    assert events == ["acquire", "release", "acquire", "release"]


def test_the_record_goes_stale_with_any_kernel_behind_an_entry(tmp_path, monkeypatch):
    shutil.copytree(
        content.ROOT / "solutions/cutecamp_kernels", tmp_path / "solutions/cutecamp_kernels"
    )
    monkeypatch.setattr(content, "ROOT", tmp_path)
    before = fingerprint.of_module("cutecamp.exercises.day6.whole_kernel.linear_studies")
    with content.module_path("cutecamp_kernels.hopper.pipeline").open("a", buffering=1) as file:
        file.write("# A remark.\n")
        assert (
            fingerprint.of_module("cutecamp.exercises.day6.whole_kernel.linear_studies") == before
        )
        file.write("STAGES = 2\n")
        assert (
            fingerprint.of_module("cutecamp.exercises.day6.whole_kernel.linear_studies") != before
        )
