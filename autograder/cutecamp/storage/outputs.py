"""The lessons' stored outputs. They lie apart from the notebooks, so that diffs stay readable.

`outputs/dayN/LESSON.json` holds them by cell id, each with a digest of the code that made it. Its
pictures are files in the folder of the same name.
"""

import base64
import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from cutecamp.core import content
from cutecamp.notebook.cells import Cell, text_of
from cutecamp.storage import files

FOLDER = "outputs"
FORMAT_VERSION = 1
PNG = "image/png"

Output = dict[str, Any]
"""As a notebook has it."""


@dataclass
class Stored:
    """Each entry has the `code`'s digest and the `outputs`."""

    cells: dict[str, dict[str, Any]] = field(default_factory=dict)
    """What each code cell showed on a machine with no GPU."""
    on_gpu: dict[str, dict[str, Any]] = field(default_factory=dict)
    """What the cells that need a GPU showed on one."""
    record: str = ""
    """A digest of the GPU record, whose figures a lesson may show."""


def digest(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:12]


def path_of(lesson: Path) -> Path:
    return content.ROOT / FOLDER / lesson.relative_to(content.ROOT / "course").with_suffix(".json")


def read(lesson: Path) -> Stored:
    """Each picture is only its file's name."""
    return Stored(**files.read_json(path_of(lesson), FORMAT_VERSION, "lesson"))


def with_pictures(lesson: Path, shown: list[Output]) -> list[Output]:
    folder = path_of(lesson).with_suffix("")
    return _converted(shown, lambda name: base64.b64encode((folder / name).read_bytes()).decode())


def write(lesson: Path, stored: Stored) -> None:
    """A picture is a name that `read` gave, or a new one in base64."""
    path, copy = path_of(lesson), Stored(**asdict(stored))
    unused = set(path.with_suffix("").glob("*.png"))

    def saved(picture: str) -> str:
        is_new = not picture.endswith(".png")
        file = path.with_suffix("") / (f"{digest(picture)}.png" if is_new else picture)
        if is_new:
            files.write_atomically(file, base64.b64decode(picture))
        unused.discard(file)
        return file.name

    for entry in (*copy.cells.values(), *copy.on_gpu.values()):
        entry["outputs"] = _converted(entry["outputs"], saved)
    files.write_json(path, FORMAT_VERSION, {"lesson": asdict(copy)})
    for file in unused:
        file.unlink()


def filled(path: Path) -> dict[str, Any]:
    """One of the course's notebooks, with the outputs that its cells' present code has made."""
    notebook: dict[str, Any] = json.loads(path.read_bytes())
    if path.is_relative_to(content.ROOT / "course"):
        stored = read(path)
        for cell in code_cells(notebook):
            for entry in (stored.cells.get(cell["id"]), stored.on_gpu.get(cell["id"])):
                if entry and entry["code"] == digest(text_of(cell)):
                    cell["outputs"] = with_pictures(path, entry["outputs"])
    return notebook


def code_cells(notebook: dict[str, Any]) -> Iterator[Cell]:
    return (cell for cell in notebook["cells"] if cell["cell_type"] == "code")


def _converted(shown: list[Output], convert: Callable[[str], str]) -> list[Output]:
    return [
        output | {"data": output["data"] | {PNG: convert(output["data"][PNG])}}
        if PNG in output.get("data", ())
        else output
        for output in shown
    ]
