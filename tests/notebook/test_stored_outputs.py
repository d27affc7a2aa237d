"""Lessons come with their outputs, which follow their code."""

import base64
import io
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import nbformat
import pytest
from nbformat.sign import NotebookNotary
from nbformat.v4 import new_code_cell, new_notebook, new_output
from PIL import Image, ImageChops, ImageOps

from cutecamp.commands import build, lab
from cutecamp.core import content
from cutecamp.errors import InputError
from cutecamp.gpu.machine import Gpu, Machine
from cutecamp.lessons import kernel, on_gpu, stills, storing
from cutecamp.storage import outputs
from cutecamp.storage.workspace import Workspace, notebooks_in
from cutecamp.workbench import verbs
from cutecamp.workbench.reports import Report

ROOT = content.ROOT
NAME = "course/day0/0.1-small.ipynb"
SLIDER = """import ipywidgets
from cutecamp_tools.figures.style import canvas
ipywidgets.interact(lambda n=2: canvas(n, 1)[0], n=(1, 3));"""
ON_GPU = "%%worker --needs sm90\nprint(N)"


@pytest.fixture
def lesson(tmp_path, monkeypatch):
    """In a course of its own."""
    monkeypatch.setattr(content, "ROOT", tmp_path / "checkout")
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / "jupyter"))
    (content.ROOT / NAME).parent.mkdir(parents=True)
    return content.ROOT / NAME


def write(lesson, *sources):
    cells = [new_code_cell(source, id=f"c{n}") for n, source in enumerate(sources)]
    nbformat.write(new_notebook(cells=cells), lesson)


def store(lesson, *texts):
    cells = nbformat.read(lesson, 4).cells
    entries = {
        cell.id: {"code": outputs.digest(cell.source), "outputs": [new_output("stream", text=text)]}
        for cell, text in zip(cells, texts, strict=True)
    }
    outputs.write(lesson, outputs.Stored(entries, record=storing.record_digest()))


def printed(notebook):
    return [
        "".join("".join(output.get("text", "")) for output in cell["outputs"])
        for cell in notebook["cells"]
    ]


@pytest.mark.slow
def test_a_lesson_is_run_and_stored_with_a_still_of_its_slider(lesson):
    write(lesson, "import os; print(os.getcwd())", SLIDER, "%load_ext cutecamp\n%doctor", ON_GPU)
    assert storing.is_stale(lesson)
    storing.renew(lesson)
    assert not storing.is_stale(lesson)
    notebook = outputs.filled(lesson)
    nbformat.validate(notebook)
    folder, slider, doctor, _ = printed(notebook)
    assert (folder, doctor) == ("~/cutecamp-workspace/course/day0\n", "")
    assert slider.startswith("Shown for n = 2.")
    (picture,) = outputs.path_of(lesson).with_suffix("").iterdir()
    assert Image.open(picture).width == pytest.approx(200, abs=20)

    write(lesson, "1 / 0")
    with pytest.raises(InputError, match="division by zero"):
        storing.renew(lesson)
    assert picture.exists()


def test_an_output_is_shown_only_under_the_code_that_made_it(lesson):
    write(lesson, "a", "b")
    store(lesson, "A", "B")
    assert not storing.is_stale(lesson)
    for sources, shown in ((("a", "c"), ["A", ""]), (("a",), ["A"])):
        write(lesson, *sources)
        assert storing.is_stale(lesson)
        assert printed(outputs.filled(lesson)) == shown


def test_what_a_gpu_showed_lasts_until_its_code_changes(lesson, monkeypatch):
    def machine(gpu):
        return lambda: SimpleNamespace(gpu=gpu, can_run=lambda needs: bool(gpu))

    write(lesson, "%%helpers\nN = 1", ON_GPU, "a")
    monkeypatch.setattr(on_gpu, "this_machine", machine(SimpleNamespace(name="NVIDIA H100")))
    monkeypatch.setattr(on_gpu.running, "cell", lambda s, *_, **__: ([s[0].text.strip()], None))
    on_gpu.renew(lesson)
    monkeypatch.setattr(on_gpu, "this_machine", machine(None))
    write(lesson, "%%helpers\nN = 1", ON_GPU, "b")
    on_gpu.renew(lesson)
    assert re.fullmatch("Recorded on an NVIDIA H100, .*\nN = 1", printed(outputs.filled(lesson))[1])
    assert not on_gpu.missing(lesson)
    write(lesson, "%%helpers\nN = 2", ON_GPU, "b")
    on_gpu.renew(lesson)
    assert printed(outputs.filled(lesson))[1] == ""
    assert on_gpu.missing(lesson)


BENCHES = (
    "%%helpers\nN = 1",
    "%%workbench a\nimport triton\nWARPS = 4",
    "%%workbench b --like a\nM = 2",
    "%%workbench c\nimport cutlass",
)


@pytest.fixture
def reports(monkeypatch):
    """An imagined H100, on which each verb gives the report that is put here."""
    found = {}

    def run(progress, verb, project, **_):
        Path("left-behind").touch()
        labels = ", ".join(source["label"] for source in project["sources"])
        return replace(found[verb], message=f"{labels} {project['settings']}")

    machine = Machine(Gpu("NVIDIA H100", (9, 0), ""), (13, 0), (13, 0))
    monkeypatch.setattr(on_gpu, "this_machine", lambda: machine)
    monkeypatch.setattr(on_gpu.forks, "warm", lambda runtime: None)
    monkeypatch.setattr(verbs, "run", run)
    return found


def png(colour):
    Image.new("RGB", (2, 2), colour).save(file := io.BytesIO(), "png")
    return file.getvalue()


@pytest.mark.parametrize(
    ("call", "needs_one"),
    [
        ("b.verify()", False),
        ("c.inspect()", False),
        ("other.race()", False),
        ("c.verify()", True),
        ("b.using(M=3).verify(sanitize='memcheck')", True),
        ("b.race(sweep={'M': (1, 2)})", True),
        ("b.profile()", True),
    ],
)
def test_which_verbs_need_a_gpu(lesson, call, needs_one):
    write(lesson, *BENCHES, call)
    assert bool(on_gpu.cells(lesson)) == needs_one


def test_a_verbs_output_lasts_until_its_workbench_changes(lesson, reports, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    sources = [*BENCHES, "b.using(WARPS=1).race()"]
    write(lesson, *sources)
    store(lesson, *"1234", "not measured")
    assert not build.store_outputs([lesson], check_only=True, again=False)
    reports["race"] = Report("race", "passed", "", pictures=[png("red")])
    assert build.store_outputs([lesson], check_only=False, again=False)
    assert build.store_outputs([lesson], check_only=True, again=False)
    assert not Path("left-behind").exists()
    notebook = outputs.filled(lesson)
    label, _, ran = printed(notebook)[-1].splitlines()
    assert label.startswith("Recorded on an NVIDIA H100, ")
    assert ran == "  helpers 1, cell a, cell b {'WARPS': '1'}"
    assert (
        base64.b64decode(notebook["cells"][-1]["outputs"][-1]["data"][outputs.PNG])[1:4] == b"PNG"
    )
    for n, matters in enumerate([True, True, True, False]):
        write(lesson, *sources[:n], f"{sources[n]}\nK = 0", *sources[n + 1 :])
        assert bool(on_gpu.missing(lesson)) == matters


def test_only_what_was_measured_is_stored_and_no_earlier_picture_is_needed(lesson, reports):
    write(lesson, *BENCHES, "b.profile()", "b.race()", "c.verify()")
    drawn = {"c0": {"code": "", "outputs": [stills.picture(png("blue"))]}}
    outputs.write(lesson, outputs.Stored(drawn))
    before = outputs.read(lesson).cells
    shutil.rmtree(outputs.path_of(lesson).with_suffix(""))
    reports["profile"] = Report("profile", "not_measured", "")
    reports["race"] = Report("race", "failed", "")
    reports["verify"] = Report("verify", "failed", "")
    with pytest.raises(InputError, match=r"(?s)profile: not measured.*race: failed"):
        on_gpu.renew(lesson)
    assert [cell.id for cell in on_gpu.missing(lesson)] == ["c4", "c5"]
    assert outputs.read(lesson).cells == before


@pytest.mark.slow
def test_without_a_gpu_only_an_unchanged_cell_shows_its_record(lesson, reports, monkeypatch):
    write(lesson, *BENCHES[:3], ON_GPU, "b.profile()")
    monkeypatch.setattr(on_gpu.running, "cell", lambda *_, **__: (["1\n", png("red")], None))
    reports["profile"] = Report("profile", "passed", "")
    on_gpu.renew(lesson)
    start = f"""%load_ext cutecamp
import pathlib, cutecamp.core.content
cutecamp.core.content.ROOT = pathlib.Path({str(content.ROOT)!r})"""
    unchanged = [start, *BENCHES[:3], ON_GPU, "b.profile()"]
    edited = [f"{ON_GPU} + 1", "b.profile(1)", "%%workbench b\nM = 3", "b.profile()"]
    edited += ["%%helpers\nN = 2", ON_GPU]
    notebook = new_notebook(cells=list(map(new_code_cell, unchanged + edited)))
    kernel.execute(notebook, lesson.parent, {"CUDA_VISIBLE_DEVICES": ""})
    assert not kernel.complaints(notebook)
    worker, verb, *others = printed(notebook)[4:]
    assert re.fullmatch("Recorded on an NVIDIA H100, .*\n1\n", worker)
    picture = notebook.cells[4].outputs[-1].data[outputs.PNG]
    assert Image.open(io.BytesIO(base64.b64decode(picture))).size == (2, 2)
    assert re.search("(?s)profile: not measured.*Recorded on an .*profile: passed", verb)
    assert "Recorded" not in "".join(others)
    assert others[0] == others[-1] == "Not run: this cell needs an H100 or H200.\n"


def test_every_cell_that_wants_a_gpu_is_known_to():
    for lesson in notebooks_in(ROOT / "course"):
        known = {cell.id for cell in on_gpu.cells(lesson)}
        for name, entry in outputs.read(lesson).cells.items():
            if re.search("Not run|: not measured|needs a GPU", json.dumps(entry)):
                assert name in known, f"{lesson.name}, cell {name}"


@pytest.mark.parametrize("was_trusted", [True, False])
def test_renewal_keeps_a_learners_own_outputs_and_their_trust(lesson, tmp_path, was_trusted):
    workspace = Workspace(tmp_path / "workspace")
    write(lesson, "a", "b")
    store(lesson, "A", "B")
    lab.fill(workspace, solutions=False)
    mine = nbformat.read(workspace.root / NAME, 4)
    assert printed(mine) == ["A", "B"]
    assert NotebookNotary().check_signature(mine)

    mine.cells[0].update(execution_count=1, outputs=[new_output("stream", text="mine")])
    nbformat.write(mine, workspace.root / NAME)
    if was_trusted:
        NotebookNotary().sign(mine)
    store(lesson, "new A", "new B")
    lab.fill(workspace, solutions=False)
    renewed = nbformat.read(workspace.root / NAME, 4)
    assert printed(renewed) == ["mine", "new B"]
    assert NotebookNotary().check_signature(renewed) == was_trusted


def test_build_runs_only_the_lessons_that_have_changed(lesson, monkeypatch, capsys):
    ran = []
    monkeypatch.setattr(storing, "renew", ran.append)
    write(lesson, "a")
    store(lesson, "A")
    assert build.store_outputs([lesson], check_only=True, again=False)
    assert build.store_outputs([lesson], check_only=False, again=False)
    write(lesson, "b")
    assert not build.store_outputs([lesson], check_only=True, again=False)
    assert capsys.readouterr().out == "Out of date: outputs/day0/0.1-small.json\n"
    assert not ran
    assert build.store_outputs([lesson], check_only=False, again=False)
    assert ran == [lesson]


def test_build_keeps_the_outputs_of_a_lesson_that_it_cannot_compile(lesson, monkeypatch):
    ran = []
    monkeypatch.setattr(storing, "renew", ran.append)
    monkeypatch.setattr("cutecamp_kernels.cpp.compiling.nvcc", lambda: None)
    write(lesson, "from cutecamp_kernels.cpp import compiling")
    with pytest.raises(InputError, match=r"0\.1-small\.ipynb can't be stored.*make cpp"):
        build.store_outputs([lesson], check_only=False, again=False)
    assert not ran


def test_a_new_gpu_record_outdates_the_outputs(lesson, monkeypatch, tmp_path):
    write(lesson, "a")
    store(lesson, "A")
    monkeypatch.setattr(storing.record, "PATH", tmp_path / "record.json")
    storing.record.PATH.write_text("{}")
    assert storing.is_stale(lesson)


def test_outputs_without_a_lesson_are_found(lesson):
    write(lesson, "a")
    store(lesson, "A")
    assert not storing.strays()
    shutil.move(lesson, lesson.with_stem("0.1-renamed"))
    assert storing.strays() == [outputs.path_of(lesson)]


def test_the_stored_outputs_are_small_and_name_no_private_path():
    files = [path for path in (ROOT / outputs.FOLDER).rglob("*") if path.is_file()]
    assert 0 < sum(path.stat().st_size for path in files) < 12 * 2**20
    for lesson in notebooks_in(ROOT / "course"):
        text = json.dumps(printed({"cells": list(outputs.code_cells(outputs.filled(lesson)))}))
        assert not re.findall(r"[\s\"'(]/\w+/[\w.-]+/\S+", text), lesson.name


def thumbnail(output):
    """Without its margins, which differ from one way of showing a figure to another."""
    image = Image.open(io.BytesIO(base64.b64decode(output["data"][outputs.PNG]))).convert("RGB")
    ink = ImageOps.invert(image).point(lambda level: level > 30 and 255)
    return image.crop(ink.getbbox()).resize((24, 24), Image.Resampling.BOX)


def test_a_slider_starts_on_a_picture_that_its_lesson_has_not_shown():
    for lesson in notebooks_in(ROOT / "course"):
        earlier = []
        for cell in outputs.code_cells(outputs.filled(lesson)):
            pictures = [thumbnail(o) for o in cell["outputs"] if outputs.PNG in o.get("data", ())]
            if pictures and "Shown for" in printed({"cells": [cell]})[0]:
                for other in earlier:
                    difference = ImageChops.difference(pictures[-1], other).tobytes()
                    assert max(difference) > 50, f"{lesson.name}, cell {cell['id']}"
            earlier += pictures
