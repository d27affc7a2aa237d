"""The outputs of the cells that need a GPU. They are made apart, and outlast edits elsewhere."""

import datetime
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from cutecamp.core.answer import Source
from cutecamp.errors import InputError
from cutecamp.gpu.machine import Needs, this_machine
from cutecamp.lessons import stills
from cutecamp.notebook import running
from cutecamp.notebook.cells import text_of
from cutecamp.storage import outputs
from cutecamp_tools import record

_NEEDS = re.compile(r"%%worker.*--needs[ =](sm\d+)")


@dataclass(frozen=True)
class GpuCell:
    id: str
    needs: Needs
    code: str
    """The digest of the cell."""
    sources: tuple[Source, ...]
    """The helpers above it, and then its body."""

    @property
    def key(self) -> str:
        return outputs.digest(self.code, *(source.text for source in self.sources))


def cells(lesson: Path) -> list[GpuCell]:
    found: list[GpuCell] = []
    helpers: list[Source] = []
    for cell in outputs.code_cells(json.loads(lesson.read_bytes())):
        magic, _, body = text_of(cell).partition("\n")
        if magic.strip() == "%%helpers":
            helpers.append(Source.from_cell(f"helpers {len(helpers) + 1}", body))
        elif match := _NEEDS.match(magic):
            sources = (*helpers, Source.from_cell("this cell", body))
            code = outputs.digest(text_of(cell))
            found.append(GpuCell(cell["id"], cast(Needs, match[1]), code, sources))
    return found


def missing(lesson: Path) -> list[GpuCell]:
    stored = outputs.read(lesson).on_gpu
    return [cell for cell in cells(lesson) if stored.get(cell.id, {}).get("key") != cell.key]


def renew(lesson: Path) -> None:
    """Drop what other code made, and run what is missing, if this machine has a Hopper card."""
    stored, wanted, machine = outputs.read(lesson), missing(lesson), this_machine()
    current = {cell.id for cell in cells(lesson)} - {cell.id for cell in wanted}
    stored.on_gpu = {name: entry for name, entry in stored.on_gpu.items() if name in current}
    try:
        for cell in wanted:
            if machine.gpu and machine.can_run("sm90"):
                shown = _run(lesson, cell, machine.gpu.name)
                stored.on_gpu[cell.id] = {"code": cell.code, "key": cell.key, "outputs": shown}
    finally:
        outputs.write(lesson, stored)


def _run(lesson: Path, cell: GpuCell, card: str) -> list[outputs.Output]:
    shown, error = running.cell(cell.sources, cell.needs, compile_only=False)
    if error:
        raise InputError(f"In {lesson.name}, this cell failed:\n{cell.sources[-1].text}\n{error}")
    label = record.label({"gpu": card, "date": datetime.date.today().isoformat()})
    return [
        stills.picture(part) if isinstance(part, bytes) else stills.printed(part)
        for part in (f"{label}\n", *shown)
    ]
