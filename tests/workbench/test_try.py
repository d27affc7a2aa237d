"""`cutecamp try` and `%%workbench`, as a user meets them."""

import json
import sys

import nbformat
import pytest
from benches import TRITON, write

from cutecamp import Workbench, cli
from cutecamp.core.content import ROOT
from cutecamp.gpu.machine import this_machine
from cutecamp.lessons.kernel import execute
from cutecamp.remote.host import Host

pytestmark = pytest.mark.slow
WRONG = {"x + y, mask": "x - y, mask"}


@pytest.fixture
def command(monkeypatch, capsys):
    def run(*words):
        monkeypatch.setattr(sys, "argv", ["cutecamp", "try", *map(str, words)])
        with pytest.raises(SystemExit) as ending:
            cli.main()
        return ending.value.code, *capsys.readouterr()

    return run


def test_a_right_kernel_exits_with_0(command, tmp_path):
    code, out, _ = command(write(tmp_path), "--json", "--set", "BLOCK=512")
    verify, inspect, race = json.loads(out)["reports"]
    assert (code, verify["status"]) == (0, "passed")
    assert inspect["kernels"][0]["accesses"][0]["bytes"] == 16
    assert race["status"] == ("passed" if this_machine().gpu else "not_measured")


def test_a_wrong_kernel_exits_with_1_and_is_not_timed(command, tmp_path):
    code, out, _ = command(write(tmp_path, edits=WRONG), "--verify", "--race")
    assert code == 1 and "✘ verify: failed" in out and "µs" not in out
    code, out, _ = command(write(tmp_path, more="def broken(:"), "--set", "BLOCK=32")
    assert code == 1 and "SyntaxError" in out and "mine.py" in out


@pytest.mark.skipif(bool(this_machine().gpu), reason="is about a machine with no GPU")
def test_what_needs_a_gpu_is_not_measured_and_has_its_remedy(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    more = """
    def reference(x, y): return x @ y
    def inputs(): yield torch.ones(2, 1024, 1024).half().unbind()
    """
    code, out, _ = command(write(tmp_path, more=more), "--race", "--profile", "--strict")
    assert code == 1 and out.count("not measured") == out.count("cutecamp connect HOST") == 2
    assert "6.291 MB and do 2.147 GFLOP" in out and "at least 2.2 µs" in out
    assert [path.name for path in tmp_path.iterdir()] == ["mine.py"]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["gone.py"], "Can't read"),
        (["."], "Is a directory"),
        (["lab.ipynb"], "%%workbench"),
        (["noise.py"], "not Python text"),
        (["empty.py"], "empty.py has no `kernel`"),
        (["mine.py", "--set", "BLOK=1"], "Its constants: BLOCK"),
        (["mine.py", "--sweep", "BLOCK"], "a name and a value"),
        (["mine.py", "--sweep", "BLOCK=[]", "--sweep", "N=1"], "no top-level line `N"),
        (["mine.py", "--race", "--rival", "eager"], "no `eager`"),
        (["mine.py", "--inspect", "--arch", "sm_70 --dump-dir ."], "no architecture"),
        (["mine.py", "--sanitize", "all"], "no tool 'all'"),
        (["mine.py", "--timeout", "nan"], "number of seconds"),
        (["mine.py", "--on", "-x"], "not an SSH host"),
    ],
)
def test_unusable_input_exits_with_2(command, tmp_path, monkeypatch, words, complaint):
    monkeypatch.chdir(tmp_path)
    write(tmp_path)
    (tmp_path / "noise.py").write_bytes(b"\xff\xfe\0")
    (tmp_path / "empty.py").touch()
    code, _, err = command(*words)
    assert code == 2 and complaint in err


def test_a_host_gets_the_files_beside_it_and_sends_back_pictures_and_code(tmp_path):
    (tmp_path / "adding.py").write_text(TRITON.replace(*next(iter(WRONG.items()))))
    more = "from adding import kernel\nimport os\nprint(os.environ['PLACE'], __file__)"
    far = Workbench(write(tmp_path, more=more), via="env PLACE=far")
    try:
        wrong, code = far.verify(), far.inspect()
    finally:
        Host(tmp_path).link()  # With no route, this closes the one that is open.
    assert wrong.status == "failed" and wrong.pictures and wrong.output == "far mine.py\n"
    assert "of adding.py" in code.kernels[0].accesses[0].line


def test_a_host_that_is_down_is_named_and_the_work_is_done_here(command, tmp_path):
    code, out, _ = command(write(tmp_path), "--verify", "--via", "false")
    assert code == 0 and "✔ verify: passed" in out and "not on the host" in out


def test_a_kernel_in_a_cell(tmp_path):
    sources = [
        "%load_ext cutecamp",
        "%%helpers\nSIGN = 1",
        f"%%workbench add\n{TRITON}",
        "%%workbench other --like add\ndef reference(x, y):\n    return x - SIGN * y",
        "add.verify()",
        "other.verify()",
        "print(other.using(SIGN=-1).verify().passed, 'kernel' in globals())",
        "print(add.inspect().kernels[0].accesses[0].line)",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    right, wrong, swapped, line = (x.outputs for x in execute(notebook, tmp_path).cells[4:])
    assert right[0].text.startswith("✔ verify: passed")
    assert wrong[0].text.startswith("✘ verify: failed") and "image/png" in wrong[-1].data
    assert swapped[0].text == "True False\n"
    assert line[0].text.startswith("line 13 of cell add: x = tl.load")


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_the_examples_pass(command, example):
    code, out, _ = command(example, *["--strict"] * this_machine().can_run("sm90"))
    assert code == 0 and "✔ inspect: passed" in out, out
