"""`cutecamp build`: regenerate what is generated, so that each thing has one master.

In a solved lab: each exercise's heading (from its definition), its answer cell (from its module)
and nbgrader's metadata. Then nbgrader makes the released labs. Every notebook loses its outputs,
and each lesson whose code has changed is run, so that its outputs are stored apart from it.
The figures in the README and docs, and the README's chart, come from the GPU record.
"""

import os
import tempfile
from pathlib import Path

import nbformat
from nbformat import NotebookNode
from nbgrader.converters import GenerateAssignment
from nbgrader.coursedir import CourseDirectory
from traitlets.config import Config

from cutecamp.commands import copy_lists, figures_page
from cutecamp.core import catalog, content
from cutecamp.core.answer import reference_text
from cutecamp.core.exercise import Exercise
from cutecamp.errors import InputError
from cutecamp.lessons import on_gpu, storing
from cutecamp.notebook import ladder, marking
from cutecamp.notebook.nbgrader_glue import configure
from cutecamp.storage import files, outputs
from cutecamp.storage.workspace import notebooks_in
from cutecamp_tools import record
from cutecamp_tools.figures.ladder import draw_ladder
from cutecamp_tools.figures.style import png

_METADATA = {
    "kernelspec": {"display_name": "Python 3 (ipykernel)", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}


def run(check_only: bool, prefix: str = "", again: bool = False) -> int:
    """Rebuild the notebooks whose names begin with `prefix`. Returns the exit code."""
    if not content.IN_CHECKOUT:
        raise InputError("`build` works in a checkout of the course, not in an installed copy.")
    wanted = generate(content.ROOT, prefix)
    pages = [] if prefix else [content.ROOT / name for name in figures_page.PAGES]
    for page in pages:
        wanted[page] = figures_page.refreshed(page.read_text(encoding="utf-8")).encode()
    if not prefix:
        index = content.ROOT / copy_lists.PAGE
        wanted[index] = copy_lists.refreshed(index.read_text(encoding="utf-8")).encode()
    strays = [p for p in _named(content.ROOT / "exercises", prefix) if p not in wanted]
    drifted = [p for p, data in wanted.items() if not p.is_file() or p.read_bytes() != data]
    for path in drifted:
        print(f"{'Out of date' if check_only else 'Wrote'}: {path.relative_to(content.ROOT)}")
        if not check_only:
            files.write_atomically(path, wanted[path])
    if not check_only and set(pages) & set(drifted):
        chart = draw_ladder(ladder.rungs(None, record.MAIN_CARD), record.MAIN_CARD, with_own=False)
        files.write_atomically(content.ROOT / figures_page.LADDER, png(chart))
    for path in strays:
        print(f"Has no solved lab; move or delete it: {path.relative_to(content.ROOT)}")
    are_stored = store_outputs(_named(content.ROOT / "course", prefix), check_only, again)
    return int(bool(strays or (check_only and drifted) or not are_stored))


def store_outputs(lessons: list[Path], check_only: bool, again: bool) -> bool:
    """Returns whether the stored outputs are now in step with the lessons."""
    stale = [lesson for lesson in lessons if again or storing.is_stale(lesson)]
    if not check_only:
        _require_compilers(stale)
    for lesson in lessons:
        name = outputs.path_of(lesson).relative_to(content.ROOT)
        if lesson in stale:
            print(
                f"{'Out of date' if check_only else 'Running the lesson for'}: {name}", flush=True
            )
        if not check_only:
            (storing if lesson in stale else on_gpu).renew(lesson)
    waiting = [(lesson, cell) for lesson in lessons for cell in on_gpu.missing(lesson)]
    for lesson, cell in waiting:
        print(f"Needs a build on a Hopper card: {lesson.name}, cell {cell.id}")
    for path in (strays := storing.strays()):
        print(f"Has no lesson; move or delete it: {path.relative_to(content.ROOT)}")
    return not (strays or (check_only and (stale or waiting)))


def _require_compilers(lessons: list[Path]) -> None:
    """A lesson on C++ runs without them, but its outputs would then lack what it compiles."""
    for lesson in lessons:
        if "cutecamp_kernels.cpp" in lesson.read_text(encoding="utf-8"):
            from cutecamp_kernels.cpp import compiling

            if why := compiling.missing():
                raise InputError(f"The outputs of {lesson.name} can't be stored. {why}")


def generate(root: Path, prefix: str = "") -> dict[Path, bytes]:
    """What each notebook under `root` should hold."""
    wanted = {path: _lesson(path) for path in _named(root / "course", prefix)}
    exercises = [e for e in catalog.exercises().values() if e.lab.startswith(prefix)]
    with tempfile.TemporaryDirectory() as folder:
        for lab in dict.fromkeys(exercise.lab for exercise in exercises):
            name = content.lab_path("solutions", lab).relative_to(content.ROOT)
            wanted[root / name] = _solved(root / name, [e for e in exercises if e.lab == lab])
            files.write_atomically(Path(folder, name), wanted[root / name])
        for day in sorted({exercise.day for exercise in exercises}):
            _release(folder, f"day{day}")
        for path in notebooks_in(Path(folder, "exercises")):
            wanted[root / path.relative_to(folder)] = path.read_bytes()
    return wanted


def _named(folder: Path, prefix: str) -> list[Path]:
    return [path for path in notebooks_in(folder) if path.name.startswith(prefix)]


def _clean(path: Path) -> NotebookNode:
    try:
        notebook: NotebookNode = nbformat.read(path, as_version=4)
    except (OSError, ValueError) as error:
        raise InputError(f"Can't read {path}: {error}") from None
    notebook.metadata = nbformat.from_dict(_METADATA)
    for cell in notebook.cells:
        cell.metadata = nbformat.from_dict({})
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None
    return notebook


def _lesson(path: Path) -> bytes:
    """A day's lesson has links under its title: the start page, any lab, the next lesson, help."""
    notebook, lessons = _clean(path), sorted(path.parents[1].glob("day*/*.ipynb"))
    if path in lessons:
        links, name = {"Start page": "../start.ipynb"}, f"{path.parent.name}/{path.name}"
        if (path.parents[2] / "solutions" / name).is_file():
            links[f"Lab {path.name.partition('-')[0]}"] = f"../../exercises/{name}"
        for following in lessons[lessons.index(path) + 1 :][:1]:
            links["Next lesson"] = os.path.relpath(following, path.parent)
        links |= {page: f"../reference/{page.lower()}.ipynb" for page in ("Glossary", "Debugging")}
        title, *rest = notebook.cells[0].source.split("\n\n")
        line = " · ".join(f"[{text}]({target})" for text, target in links.items())
        body = [paragraph for paragraph in rest if not paragraph.startswith("[Start page]")]
        notebook.cells[0].source = "\n\n".join([title, line, *body])
    return _dump(notebook)


def _solved(path: Path, exercises: list[Exercise]) -> bytes:
    notebook = _clean(path)
    for exercise in exercises:
        answer = marking.mark(notebook, exercise, str(path))
        answer.source = f"%%answer {exercise.id}\n{reference_text(exercise)}"
    return _dump(notebook)


def _release(root: str, assignment: str) -> None:
    config = Config()
    configure(config)
    config.CourseDirectory.root = root
    config.CourseDirectory.assignment_id = assignment
    config.GenerateAssignment.no_database = True
    config.SaveCells.enabled = False
    GenerateAssignment(coursedir=CourseDirectory(config=config), config=config).start()


def _dump(notebook: NotebookNode) -> bytes:
    return f"{nbformat.writes(notebook)}\n".encode()
