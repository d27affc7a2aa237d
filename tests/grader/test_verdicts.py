"""Stored verdicts: when they count, when they are pending, and what they survive."""

import json
import os
import textwrap
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pytest
import released

from cutecamp.commands import revise
from cutecamp.core import catalog, content, digest, grading, revisions, syllabus, symbols
from cutecamp.core.answer import Answer, Source, reference_answer
from cutecamp.core.exercise import Check, Exercise
from cutecamp.core.results import Verdict
from cutecamp.errors import Failure, InputError
from cutecamp.gpu.machine import Gpu, Machine
from cutecamp.storage import files, verdicts
from cutecamp.storage.verdicts import Store
from cutecamp.worker.tasks import functions

H100 = Gpu("NVIDIA H100 80GB HBM3", (9, 0), "GPU-imagined")
RENTED, LAPTOP = Machine(H100, (13, 0), (13, 0)), Machine(None, None, (13, 0))
RIGHT = "def warps(threads):\n    return (threads + 31) // 32"
OWN = """
from cutecamp.authoring import Example, Exercise, FunctionCheck

WARP = 32
def ceiling(a, b):
    return -(-a // b)

def examples(rng):
    yield Example("warps", (32,), 1, hint="One warp.")
    for threads in (rng.integers(1, 31, 5) * 32 + 7).tolist():
        yield Example("warps", (threads,), ceiling(threads, WARP), hint="Round up.")

check = FunctionCheck(points=2, about="sizes", examples=lambda rng: examples(rng))
names = dict(title="Warps", lab="0.1-the-machine", language="python", defines=("warps",))
EXERCISES = [Exercise(id="warps", checks=(check,), **names)]
"""


def text(source):
    return Answer((Source.from_cell("your answer", source),))


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "results")


@pytest.fixture
def define(tmp_path, monkeypatch):
    """An instructor's exercise, written afresh each time."""

    def define(source=OWN):
        (folder := tmp_path / "syllabus").mkdir(exist_ok=True)
        (folder / "settings.toml").write_text("version = 1")
        (folder / "own.py").write_text(source)
        monkeypatch.setenv(syllabus.VARIABLE, str(folder))
        return syllabus.find().own[0]

    return define


def recall(exercise, answer, store):
    return grading.recall(exercise, answer, store.load(exercise, answer))


def write_released(store, exercise, answer, **checks):
    filled = {
        k: {"status": "passed", "message": "", "gpu": None, "figures": {}} | v
        for k, v in checks.items()
    }
    path = store.folder / exercise.id / f"{answer.fingerprint}.json"
    files.write_json(path, 1, {"checks": filled})
    return path


@pytest.mark.slow
def test_the_ledger_is_current():
    assert not revise.undecided(), revise.ADVICE


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("WARP = 32\n", "# Threads.\nWARP: int = (\n    32\n)\n", True),
        (
            "def ceiling(a, b):",
            "def unused(): pass\ndef ceiling(a: int, b: int) -> int:\n    'Up.'",
            True,
        ),
        ("examples=lambda rng: ", "\n  examples=lambda rng:\n ", True),
        ("Round up.", "Don't round down.", True),
        ("points=2", "points=5", True),
        ("WARP = 32", "WARP = 64", False),
        ("-(-a // b)", "a // b", False),
        ("31, 5", "31, 50", False),
    ],
)
def test_a_verdict_counts_until_its_check_changes(define, store, old, new, counts):
    grading.grade(define(), text(RIGHT), store=store)
    result = recall(define(OWN.replace(old, new)), text(RIGHT), store)
    assert result.status == ("passed" if counts else "not_measured")
    assert ("has changed since it passed" in result.verdicts[0].message) != counts
    assert recall(define(), text(RIGHT), store).status == "passed"


def test_a_change_in_a_workers_task_counts_but_moving_it_does_not(define, tmp_path, monkeypatch):
    def key(module, body):
        path = tmp_path / f"solutions/cutecamp/checks/{module}.py"
        files.write_atomically(path, f"def call(): {body}".encode())
        imports = f"""
            from cutecamp.worker.references import in_worker
            with in_worker():
                from cutecamp.checks import {module}
        """
        source = OWN.replace("about=", f"task={module}.call, about=")
        exercise = define(textwrap.dedent(imports) + source)
        return revisions.key(exercise, exercise.checks[0])

    key("zero", "pass")
    monkeypatch.setattr("cutecamp.core.content.ROOT", tmp_path)
    assert key("one", "return 1") == key("two", "return (1)") != key("three", "return 2")


def test_an_author_who_says_nothing_voids_verdicts(monkeypatch, tmp_path, store, capsys):
    exercise = catalog.exercise("occupancy")
    stricter = replace(exercise, defines=(*exercise.defines, "more"))
    answer = reference_answer(exercise)
    monkeypatch.setattr(revisions, "PATH", tmp_path / "revisions.json")
    monkeypatch.setattr(revisions, "ledger", cache(revisions.ledger.__wrapped__))
    monkeypatch.setattr(catalog, "built_in", lambda: [exercise])
    assert revise.run([], None, same=True) == 0
    store.save(exercise, answer, [Verdict(exercise.checks[0], "passed", "")])

    monkeypatch.setattr(catalog, "built_in", lambda: [stricter])
    assert recall(stricter, answer, store).status == "not_measured"
    assert revise.run([], None, same=False) == 1
    assert "occupancy/correct" in capsys.readouterr().out
    assert revise.run([], None, same=True) == 0
    assert recall(stricter, answer, store).status == "passed"
    assert revise.run(["occupancy"], "It tries other cards.", same=False) == 0
    assert "It tries other cards." in recall(stricter, answer, store).verdicts[0].message
    with pytest.raises(InputError, match="no check `ocupancy`"):
        revise.run(["ocupancy"], "Why.", same=False)


@pytest.mark.slow
def test_a_verdict_that_the_release_stored_still_counts(tmp_path):
    exercise = catalog.exercise("roofline")
    (tmp_path / ".cutecamp").mkdir()
    source = (released.tree() / "solutions/answers/day0/roofline.py").read_text()
    (path := tmp_path / "answer.py").write_text(source)
    released.python("-m", "cutecamp", "check", "--exercise", exercise.id, path, check=True)
    assert recall(exercise, text(source), Store(tmp_path / ".cutecamp/results")).status == "passed"


def test_a_released_verdict_on_an_instructors_exercise_counts_until_it_changes(define, store):
    write_released(store, define(), text(RIGHT), correct={})
    assert recall(define(), text(RIGHT), store).status == "passed"
    assert recall(define(OWN.replace("31, 5", "9, 5")), text(RIGHT), store).score == 0


def test_a_released_verdict_is_found_under_all_the_helpers_of_its_notebook(define, store):
    exercise, whole = define(), (Source("helpers cell 1", "unused = 1"), *text(RIGHT).sources)
    write_released(store, exercise, Answer(whole), correct={})
    assert recall(exercise, replace(text(RIGHT), whole=whole), store).status == "passed"
    assert recall(exercise, text(RIGHT), store).status == "passed"


@pytest.mark.parametrize(
    ("gpu", "message", "mark", "status"),
    [
        (H100.name, "Right, but too slow: 0.2× on the H100 (9 µs).", None, "failed"),
        ("NVIDIA H100 PCIe", "Right, but too slow: 0.2× on the H100 (9 µs).", None, "not_measured"),
        (H100.name, "The answer's process crashed: it was killed, probably", None, "not_measured"),
        (H100.name, "too slow. The mark is 0.50×.", 0.5, "failed"),
        (H100.name, "too slow. The mark is 0.50×.", 0.1, "not_measured"),
    ],
)
def test_a_released_miss_stands_only_if_it_was_fair(gpu, message, mark, status):
    exercise = catalog.exercise("gemm-mma")
    saved = {"status": "failed", "message": message, "gpu": gpu, "figures": {}}
    check = replace(exercise.checks[-1], fixed_mark=mark)
    assert verdicts.decode(exercise, check, saved).status == status


def test_a_stored_pass_does_not_outlive_a_refused_name(store):
    exercise = catalog.exercise("gemm-tma-wgmma")
    answer = text("from cutecamp_kernels.tiles.one_buffer import gemm")
    store.save(exercise, answer, [Verdict(check, "passed", "") for check in exercise.checks])
    assert recall(exercise, answer, store).score == 0


@dataclass(frozen=True, kw_only=True)
class Interpreted(Check):
    """Wrong only on a GPU if `races`."""

    kind, best_on = "correct", "sm80"
    races: bool = False

    def run(self, attempt):
        attempt.gpu = attempt.machine.gpu
        if self.races and attempt.gpu:
            raise Failure("A race.")
        return "Right."


class Rehearsed(Check):
    kind = "build"

    def run(self, attempt):
        if not attempt.ran_right:
            attempt.provisional = True
            raise Failure("The model objects.")
        return "Builds."


def sample(*checks):
    return Exercise(id="sample", title="", lab="0.9", language="python", defines=(), checks=checks)


@pytest.mark.parametrize("races", [False, True])
def test_a_gpu_has_the_last_word_on_an_interpreters_verdict(store, races):
    exercise, answer = sample(Interpreted(points=5, about="", races=races)), text("x = 1")
    first = grading.grade(exercise, answer, store=store, machine=LAPTOP).verdicts[0]
    assert (first.status, first.provisional) == ("passed", True)
    assert not grading.is_pending(first, LAPTOP.can_run)
    last = grading.grade(exercise, answer, store=store, machine=RENTED, pending_only=True)
    assert last.status == ("failed" if races else "passed")
    assert not grading.is_pending(last.verdicts[0], RENTED.can_run)
    assert grading.grade(exercise, answer, store=store, machine=LAPTOP).status == last.status


def test_a_gpu_outranks_a_rehearsal(store):
    exercise = sample(Interpreted(points=5, about="", needs="sm80"), Rehearsed(points=1, about=""))
    answer = text("x = 1")
    assert grading.grade(exercise, answer, store=store, machine=LAPTOP).status == "failed"
    for machine, pending in ((RENTED, True), (LAPTOP, False)):
        result = grading.grade(exercise, answer, store=store, machine=machine, pending_only=pending)
        assert result.score == 6


@pytest.mark.parametrize(
    "damage", ["", "{", "[]", '{"version": 2, "checks": {"correct": {"status": 3}}}', "\0\0"]
)
def test_a_damaged_file_is_set_aside(define, store, damage):
    exercise = define()
    write_released(store, exercise, text(RIGHT), correct={}).write_text(damage)
    assert "is damaged" in recall(exercise, text(RIGHT), store).verdicts[0].message
    assert store.best_ratio(exercise) is None
    result = grading.grade(exercise, text(RIGHT), store=store)
    assert (result.score, "set aside" in result.note) == (2, True)
    assert recall(exercise, text(RIGHT), store).score == 2


def test_a_newer_file_is_left_alone(define, store):
    exercise = define()
    (path := write_released(store, exercise, text(RIGHT))).write_text('{"version": 99}')
    result = grading.grade(exercise, text(RIGHT), store=store)
    assert (result.score, "newer cutecamp" in result.note) == (2, True)
    assert json.loads(path.read_text()) == {"version": 99}


@pytest.mark.parametrize("code", [28, 30])
def test_a_verdict_that_cannot_be_saved_is_still_shown(define, store, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    exercise = define()
    monkeypatch.setattr(files, "write_atomically", refuse)
    result = grading.grade(exercise, text(RIGHT), store=store)
    assert (result.score, os.strerror(code) in result.note) == (2, True)


class Guess(Check):
    """The answer's `f` must return the number that is drawn."""

    kind = "correct"

    def run(self, attempt):
        with attempt.session() as session:
            got = session.call(functions.call, function="f", arguments=())
        if got != (drawn := attempt.rng.integers(10**9)):
            raise Failure(f"It was {drawn}.")
        return "Right."


def test_the_same_code_meets_the_same_inputs_and_can_keep_them():
    def message(source, **options):
        exercise = sample(Guess(points=1, about=""))
        return grading.grade(exercise, text(source), **options).verdicts[0].message

    first = message("def f(): return 1")
    assert message("# Mine.\ndef f():\n    return 1") == first
    seed = int(first.rpartition("--seed ")[2].partition("`")[0])
    assert f'`cutecamp.check("sample", seed={seed})` in a new cell' in first
    assert first.startswith(message("def f(): return 2", seed=seed))
    assert message("def f(): return 2").split()[2] != first.split()[2]


@pytest.mark.parametrize("body", ["return -999", "return nothing", "return 1\n1 / 0", "return ("])
def test_no_seed_is_named_where_any_would_do(define, body):
    result = grading.grade(define(), text(f"def warps(threads):\n    {body}"))
    assert result.status == "failed"
    assert "seed" not in result.verdicts[0].message


def test_a_chosen_seed_cannot_store_a_pass_that_the_answers_own_denies(store):
    exercise, lucky = sample(Guess(points=1, about="")), np.random.default_rng(7).integers(10**9)
    answer = text(f"def f(): return {lucky}")
    assert grading.grade(exercise, answer, seed=7).status == "passed"
    assert grading.grade(exercise, answer, seed=7, store=store).status == "failed"


@pytest.mark.slow
def test_the_digests_reach_all_code_that_judges(monkeypatch):
    """Code that is only imported by a computed name, or for its effects, would escape them."""
    reached, spelling = set(), digest._spelling
    monkeypatch.setattr(digest, "_spelling", lambda m, node: reached.add(m) or spelling(m, node))
    for exercise in catalog.built_in():
        for check in exercise.checks:
            digest.of_check(exercise, check)
    package = content.module_path("cutecamp").parent
    folders = ("checks", "rehearsal", "worker/tasks", "worker/interpreter")
    paths = [path for folder in folders for path in (package / folder).rglob("[a-z]*.py")]
    assert {path.name for path in paths if symbols.read(path) not in reached} == {
        "evidence.py",
        "ncu.py",
        "study.py",
    }
