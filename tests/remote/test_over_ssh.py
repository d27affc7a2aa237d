"""A laptop and a GPU host, with a real `sshd` between them. The host only pretends to have an H100.

It gets its copy of cutecamp, and of an instructor's syllabus, from `connect`.
"""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbformat
import psutil
import pytest
from nbclient import NotebookClient
from sshd import Server, has_ended, until

from cutecamp import cli
from cutecamp.commands import lab
from cutecamp.core import catalog, syllabus
from cutecamp.core.answer import Answer, Source
from cutecamp.gpu import machine
from cutecamp.remote import host as hosts
from cutecamp.remote import install, link
from cutecamp.remote.host import Host
from cutecamp.remote.route import ON, VIA, Route
from cutecamp.storage.verdicts import Store

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(bool(machine.this_machine().gpu), reason="plays a laptop without a GPU"),
]

PRETEND = """
import os, sys
if "cutecamp.remote.far_end" in sys.orig_argv:
    from cutecamp.gpu import machine
    card = machine.Gpu("Pretend H100", (9, 0), "GPU-pretend")
    machine.this_machine = lambda: machine.Machine(card, (13, 0), (13, 0))
    from cutecamp.gpu import measuring
    from cutecamp.worker import forks
    measuring.lock.LOCK_FOLDER = measuring.lock.Path(__file__).parent
    measuring.run = lambda study, gpu: {"name": study.name, "where": os.environ["WHERE"]}
    forks.warm = lambda runtime: None  # Few of these tests need PyTorch.
"""
SYLLABUS = """
import os
from contextlib import nullcontext
from cutecamp.core.exercise import Check, Exercise
from cutecamp.errors import Failure
from cutecamp.gpu import lock

def picture():
    from matplotlib.figure import Figure
    return Figure(figsize=(1, 1))

class Correct(Check):
    kind, best_on = "correct", "sm80"

    def run(self, attempt):
        attempt.gpu = gpu = attempt.machine.gpu
        attempt.progress("running")
        with lock.exclusive(gpu, attempt.progress) if gpu else nullcontext():
            with attempt.session() as session:
                if "wrong" in session.output:
                    raise Failure("It is wrong.", picture)
        return f"Ran {os.environ.get('WHERE', 'here')}, in {os.getpid()}"

class Speed(Check):
    kind = "speed"

    def run(self, attempt):
        attempt.gpu, attempt.figures = attempt.machine.gpu, {"ratio": 1.25}
        return "Fast, by the marks of `cutecamp bench`."

checks = Correct(points=3, about=""), Speed(points=2, about="", needs="sm90")
EXERCISES = [
    Exercise(id="errand", title="", lab="0.9-x", language="python", defines=(), checks=checks)
]
"""
STUCK = """
import os, pathlib, time
if "WHERE" in os.environ:
    pathlib.Path({0!r} + ".new").write_text(str(os.getpid()))
    os.rename({0!r} + ".new", {0!r})
    while os.path.exists({0!r}):
        time.sleep(0.02)
"""


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ssh")
    for name, text in {
        "pretend/sitecustomize.py": PRETEND,
        "syllabus/errand.py": SYLLABUS,
        "syllabus/settings.toml": "version = 1",
    }.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    server = Server(folder, python_path=folder / "pretend")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", f"{server.bin}:{os.environ['PATH']}")
        patch.setenv(syllabus.VARIABLE, "")
        catalog.follow(folder / "syllabus")
        try:
            install.install(Route("gpu"))
            yield server
        finally:
            server.kill()
            catalog.changes.cache_clear()
            catalog.exercises.cache_clear()


@pytest.fixture
def server(prepared):
    if prepared.process.poll() is not None:
        prepared.start()
    yield prepared
    while hosts._links:
        hosts._links.popitem()[1].close()


GPU = Host(Path(), Route("gpu"))


def grade(text="print('hello')", host=GPU, **options):
    return host.grade(catalog.exercise("errand"), Answer((Source("your answer", text),)), **options)


def far_end(result):
    said, _, pid = result.verdicts[0].message.rpartition(", in ")
    assert said == "Ran there"
    return int(pid)


def assert_fell_back(result, *reasons):
    correct, speed = result.verdicts
    assert (correct.status, speed.status) == ("passed", "not_measured")
    assert correct.message.startswith("Ran here")
    for reason in ("Needs an H100 or H200.", *reasons):
        assert reason in speed.message


def stuck(tmp_path):
    """An answer that runs on the host until a file is deleted, and a wait for its process's id."""
    file = tmp_path / "pid"
    return STUCK.format(str(file)), lambda: int(until(lambda: file.exists() and file.read_text()))


def test_checks_run_there_in_one_warm_process_and_are_kept_here(server, tmp_path):
    steps, store = [], Store(tmp_path)
    result = grade(store=store, progress=steps.append)
    correct, speed = result.verdicts
    assert (result.score, correct.gpu, correct.output) == (5, "Pretend H100", "hello\n")
    assert steps[0] == "reaching `gpu`"
    assert "correct: running" in steps
    assert "`ssh gpu " in speed.message
    assert store.best_ratio(result.exercise) == 1.25

    wrong = grade("print('\\x1b[2Jwrong')").verdicts[0]
    assert (wrong.status, wrong.output) == ("failed", "[2Jwrong\n")
    assert wrong.png.startswith(b"\x89PNG")
    assert far_end(grade("pass")) == far_end(result)
    assert str(server.data) in psutil.Process(far_end(result)).environ()["PYTHONPATH"]
    with pytest.raises(ConnectionRefusedError):  # The configuration's LocalForward.
        socket.create_connection(("127.0.0.1", server.forwarded))

    server.kill()
    until(lambda: has_ended(far_end(result)))
    assert grade(store=store).score == 5


def test_cells_and_measurements_that_need_a_gpu_run_there(server):
    text = """
import os
from matplotlib.figure import Figure
print(os.environ.get("WHERE"))
display(Figure(figsize=(1, 1)))
1 / 0
"""
    (where, picture), error = GPU.cell([Source("this cell", text)], "sm90", False)
    assert (where, picture[:4]) == ("there\n", b"\x89PNG")
    assert "ZeroDivisionError" in error
    study = next(study for study in catalog.studies().values() if study.live)
    assert GPU.measure(study.name) == (
        {"name": study.name, "where": "there"},
        "Measured just now, on the Pretend H100 of `gpu`.",
    )

    server.kill()
    until(lambda: hosts._links[GPU.given].fault)
    [shown], _ = GPU.cell([Source("this cell", text)], "sm90", False)
    assert shown.startswith("Not run: this cell needs an H100 or H200. Can't reach `gpu`.")
    assert "Can't reach `gpu`" in GPU.measure(study.name)[1]


def test_a_notebook_uses_the_host_that_lab_was_given(server, tmp_path, monkeypatch):
    def run_notebook(workspace, _):
        cells = [
            "%load_ext cutecamp\nimport cutecamp",
            "%%answer errand\nprint('wrong')",
            "cutecamp.check('errand')",
            "%%worker --needs sm90\nimport os\nprint(os.environ['WHERE'])",
        ]
        notebook.cells = list(map(nbformat.v4.new_code_cell, cells))
        NotebookClient(notebook, resources={"metadata": {"path": workspace.root}}).execute()

    notebook = nbformat.v4.new_notebook()
    for variable in (ON, VIA):  # So that they are put back.
        monkeypatch.setenv(variable, "")
    monkeypatch.setattr(lab, "fill", lambda workspace, solutions: None)
    monkeypatch.setattr(lab, "launch", run_notebook)
    cli.app(["lab", str(tmp_path), "--on", "gpu"], standalone_mode=False)
    card = notebook.cells[2].outputs[0].data["text/html"]
    assert "It is wrong." in card
    assert "data:image/png;base64" in card
    assert "Counts once the answer is correct." in card  # Said only where speed can be measured.
    assert notebook.cells[3].outputs[0].text == "there\n"
    until(lambda: not server.connections(), seconds=10)


def test_work_that_needs_no_gpu_opens_no_link(server):
    exercise = catalog.exercise("roofline")
    GPU.grade(exercise, Answer((Source("your answer", "pass"),)))
    assert grade("raise NotImplementedError()").status == "not_attempted"
    assert not hosts._links


def test_a_host_that_is_down_and_then_up(server):
    server.kill()
    assert_fell_back(grade(), "Can't reach `gpu`", "Connection refused")
    server.start()
    assert grade().score == 5


def test_an_unknown_host_key_is_not_accepted(server):
    result = grade(host=Host(Path(), Route("stranger")))
    assert_fell_back(result, "Host key verification failed", "`ssh stranger`")


def test_sshd_killed_midway(server, tmp_path):
    text, worker = stuck(tmp_path)
    with ThreadPoolExecutor() as threads:
        result = threads.submit(grade, text)
        pid = worker()
        server.kill()
    assert_fell_back(result.result(), "The link to `gpu` dropped")
    until(lambda: has_ended(pid), seconds=10)


def test_a_link_that_falls_silent_ends_at_both_ends(server, tmp_path, monkeypatch):
    monkeypatch.setattr(link, "ABANDONED_SECONDS", 4)
    text, worker = stuck(tmp_path)
    with ThreadPoolExecutor() as threads:
        result = threads.submit(grade, text)
        pid = worker()
        monkeypatch.setattr(link, "SILENCE_SECONDS", 3)
        for process in server.connections():
            process.suspend()
    assert_fell_back(result.result(), "`gpu` stopped answering")
    until(lambda: has_ended(pid), seconds=10)
    server.kill()


def test_an_interrupt_stops_the_job_and_keeps_the_far_end(server, tmp_path):
    before, (text, worker) = far_end(grade()), stuck(tmp_path)
    threading.Thread(target=lambda: worker() and os.kill(os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        grade(text)
    until(lambda: has_ended(worker()), seconds=10)
    assert far_end(grade()) == before


def test_an_idle_far_end_exits_and_the_next_check_starts_another(server, monkeypatch):
    monkeypatch.setattr(link, "IDLE_SECONDS", 3)
    first = far_end(grade())
    until(lambda: has_ended(first) and hosts._links[GPU.given].fault)
    assert far_end(grade()) != first


def test_two_learners_take_turns_and_one_who_is_killed_frees_the_gpu(server, tmp_path):
    text, worker = stuck(tmp_path)
    (answer := tmp_path / "answer.py").write_text(text)
    command = [sys.executable, "-m", "cutecamp", "check", "--on", "gpu", "--exercise", "errand"]
    GPU.link().wait()
    with subprocess.Popen([*command, answer], stdout=subprocess.DEVNULL) as other:
        pid = worker()
        steps = []
        result = grade(
            progress=lambda step: steps.append(step) or ("wait" in step and other.kill())
        )
    assert "correct: waiting for another check to finish with the GPU" in steps
    assert result.score == 5
    until(lambda: has_ended(pid), seconds=10)


def test_a_full_queue_is_not_waited_for_and_keeps_its_place(server, tmp_path, monkeypatch):
    (srun := tmp_path / "srun").write_text(
        f"echo 'srun: job 7 queued' >&2; echo >>{tmp_path}/jobs\n"
        f'until [ -e {tmp_path}/free ]; do sleep 0.05; done; exec "$@"'
    )
    queued = Host(Path(), Route("gpu", f"sh {srun}"))
    until(lambda: "job 7" in queued.link()._last_words())
    monkeypatch.setattr(link, "REACH_SECONDS", 0)
    assert_fell_back(grade(host=queued), "its queue full", "srun: job 7 queued")
    monkeypatch.setattr(link, "REACH_SECONDS", 60)
    (tmp_path / "free").touch()
    assert grade(host=queued).score == 5
    assert (tmp_path / "jobs").read_text() == "\n"


def test_connect_mends_another_version_and_is_remembered(server, tmp_path, monkeypatch):
    def cutecamp(*arguments, code=0):
        command = [sys.executable, "-m", "cutecamp", *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout

    def speed():
        found = json.loads(cutecamp("check", "--json", "--exercise", "errand", "answer.py"))
        return found["exercises"][0]["checks"][1]

    (tmp_path / ".cutecamp").mkdir()
    (tmp_path / "answer.py").write_text("pass")
    rules = shutil.copytree(server.folder / "syllabus", tmp_path / "rules")
    (rules / "settings.toml").write_text("version = 1\n[exercises.errand]\npoints.speed = 9")
    monkeypatch.setenv(syllabus.VARIABLE, str(rules))
    assert_fell_back(grade(), "has another version", "`cutecamp connect gpu`")

    said = cutecamp("connect", "gpu", code=1)  # The pretended card runs no kernel.
    assert said.index("To install, in") < said.index("Installed.") < said.index("On `gpu`:")
    assert "✔ GPU        Pretend H100" in said
    assert "✘ CUDA" in said
    assert speed()["score"] == 9
    cutecamp("connect", "--forget")
    (tmp_path / "answer.py").write_text("x = 1")
    assert speed()["message"] == "Needs an H100 or H200."
