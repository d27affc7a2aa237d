"""Keeping each lesson's stored outputs in step with its code."""

import json
import re
import tempfile
from pathlib import Path

import nbformat

from cutecamp.core import content
from cutecamp.errors import InputError
from cutecamp.lessons import kernel, on_gpu, stills
from cutecamp.notebook.cells import text_of
from cutecamp.storage import outputs
from cutecamp.storage.workspace import Workspace, notebooks_in
from cutecamp_tools import record

_ABOUT_THE_READER = re.compile(r"^%(doctor|progress)\b", re.MULTILINE)


def is_stale(lesson: Path) -> bool:
    stored, codes = outputs.read(lesson), _codes(lesson)
    made_by = {name: entry["code"] for name, entry in stored.cells.items()}
    wanted = {name: outputs.digest(code) for name, code in codes.items()}
    return (made_by, stored.record) != (wanted, record_digest())


def renew(lesson: Path) -> None:
    """Run the lesson in a new workspace with the GPU hidden, so that figures are the record's."""
    stored, codes = outputs.read(lesson), _codes(lesson)
    notebook = nbformat.read(lesson, as_version=4)
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(Path(folder, "cutecamp-workspace"))
        workspace.fill()
        place = workspace.root / lesson.parent.relative_to(content.ROOT)
        executed = kernel.execute(notebook, place, {"CUDA_VISIBLE_DEVICES": ""})
    if found := kernel.complaints(executed):
        raise InputError(f"{lesson.name} does not run cleanly.\n\n" + "\n\n".join(found))
    stored.cells, stored.record = {}, record_digest()
    replayed = {cell.id for cell in set(on_gpu.cells(lesson)) - set(on_gpu.missing(lesson))}
    for cell in outputs.code_cells(executed):
        is_left_out = cell["id"] in replayed or _ABOUT_THE_READER.search(codes[cell["id"]])
        shown = [] if is_left_out else cell["outputs"]
        text = json.dumps(stills.stills(shown, kernel.widgets(executed)))
        for private, public in ((folder, "~"), (str(content.ROOT), "cutecamp")):
            text = text.replace(private, public)
        code = outputs.digest(codes[cell["id"]])
        stored.cells[cell["id"]] = {"code": code, "outputs": json.loads(text)}
    outputs.write(lesson, stored)
    on_gpu.renew(lesson)


def strays() -> list[Path]:
    """Outputs whose lesson has gone."""
    wanted = set(map(outputs.path_of, notebooks_in(content.ROOT / "course")))
    return sorted(set((content.ROOT / outputs.FOLDER).rglob("*.json")) - wanted)


def _codes(lesson: Path) -> dict[str, str]:
    cells = outputs.code_cells(json.loads(lesson.read_bytes()))
    return {cell["id"]: text_of(cell) for cell in cells}


def record_digest() -> str:
    return outputs.digest(record.PATH.read_text(encoding="utf-8"))
