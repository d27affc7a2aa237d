"""The outputs of the cells that need a GPU. They are made apart, and outlast edits elsewhere."""

import datetime
import json
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from cutecamp.core import content
from cutecamp.core.answer import Source
from cutecamp.errors import InputError
from cutecamp.gpu.machine import Needs, this_machine
from cutecamp.lessons import stills
from cutecamp.notebook import running
from cutecamp.notebook.cells import Cell, text_of
from cutecamp.storage import outputs
from cutecamp.storage.workspace import notebooks_in
from cutecamp.workbench.bench import Workbench
from cutecamp.workbench.project import Project
from cutecamp.workbench.reports import Report
from cutecamp.worker import forks
from cutecamp_tools import record

_NEEDS = re.compile(r"%%worker.*--needs[ =](sm\d+)")
_BENCH = re.compile(r"%%workbench +(\w+)(?: +--like[ =](\w+))?")
_VERB = re.compile(r"(\w+)(?:\.using\(.*\))?\.(verify|race|profile)\((.*)\)")


@dataclass(frozen=True)
class GpuCell:
    """A `%%worker --needs` cell, or one that is a single call of a workbench's verb."""

    id: str
    needs: Needs
    code: str
    """The digest of the cell."""
    sources: tuple[Source, ...]
    """The helpers above it, its workbench's cells, and then its body."""
    bench: str | None = None
    """The name of that workbench."""

    @property
    def key(self) -> str:
        return outputs.digest(self.code, *(source.text for source in self.sources))


def cells(lesson: Path) -> list[GpuCell]:
    return list(among(outputs.code_cells(json.loads(lesson.read_bytes()))))


def among(code_cells: Iterable[Cell]) -> Iterator[GpuCell]:
    helpers: list[Source] = []
    benches: dict[str, list[Source]] = {}
    for cell in code_cells:
        text = text_of(cell)
        code, (magic, _, body) = outputs.digest(text), text.partition("\n")
        if magic.strip() == "%%helpers":
            helpers.append(Source.from_cell(f"helpers {len(helpers) + 1}", body))
        elif match := _NEEDS.match(magic):
            sources = (*helpers, Source.from_cell("this cell", body))
            yield GpuCell(cell["id"], cast(Needs, match[1]), code, sources)
        elif match := _BENCH.match(magic):
            base, own = benches.get(match[2], []), Source.from_cell(f"cell {match[1]}", body)
            benches[match[1]] = [*(x for x in helpers if x not in base), *base, own]
        elif (match := _VERB.fullmatch(text.strip())) and match[1] in benches:
            name, verb, arguments = match.groups()
            # Triton's interpreter does a plain `verify`.
            if verb != "verify" or arguments or Project(benches[name]).is_cute_alone:
                sources = (*benches[name], Source("this cell", text.strip()))
                yield GpuCell(cell["id"], "sm80", code, sources, name)


def missing(lesson: Path) -> list[GpuCell]:
    stored = outputs.read(lesson).on_gpu
    return [cell for cell in cells(lesson) if stored.get(cell.id, {}).get("key") != cell.key]


def recorded(cell: GpuCell) -> list[outputs.Output]:
    """What the same code showed on a GPU, in whichever lesson has it."""
    for lesson in notebooks_in(content.ROOT / "course"):
        for entry in outputs.read(lesson).on_gpu.values():
            if entry["key"] == cell.key:
                return outputs.with_pictures(lesson, entry["outputs"])
    return []


def renew(*lessons: Path) -> None:
    """Drop what other code made, and run what is missing, if this machine has a Hopper card.

    A cell that fails does not keep the others from being stored.
    """
    machine, faults = this_machine(), []
    for lesson in map(Path.resolve, lessons):
        stored, wanted = outputs.read(lesson), missing(lesson)
        current = {cell.id for cell in cells(lesson)} - {cell.id for cell in wanted}
        stored.on_gpu = {name: entry for name, entry in stored.on_gpu.items() if name in current}
        outputs.write(lesson, stored)
        if not (machine.gpu and machine.can_run("sm90")):
            continue
        for cell in wanted:
            print(f"Running on the GPU: {lesson.name}, cell {cell.id}", flush=True)
            shown, error = _ask(cell) if cell.bench else _run(cell)
            if error:
                faults.append(
                    f"In {lesson.name}, this cell failed:\n{cell.sources[-1].text}\n{error}"
                )
                continue
            print(*(part for part in shown if isinstance(part, str)), sep="", flush=True)
            labelled = _labelled(shown, machine.gpu.name)
            stored.on_gpu[cell.id] = {"code": cell.code, "key": cell.key, "outputs": labelled}
            outputs.write(lesson, stored)
    if faults:
        raise InputError("\n\n".join(faults))


def _run(cell: GpuCell) -> running.Outcome:
    return running.cell(cell.sources, cell.needs, compile_only=False)


def _ask(cell: GpuCell) -> running.Outcome:
    """A lesson may show `verify` finding a fault. Any other report must be a pass."""
    forks.warm("torch")  # The server outlives the folder, which is for `profile`'s file.
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        bench = Workbench(folder)
        *bench.cells, call = cell.sources
        try:
            report: Report = eval(call.text, {str(cell.bench): bench})
        except InputError as error:
            return [], str(error)
    if report.passed or (report.verb, report.status) == ("verify", "failed"):
        return [f"{report}\n", *report.pictures], None
    return [], str(report)


def _labelled(shown: list[str | bytes], card: str) -> list[outputs.Output]:
    label = record.label({"gpu": card, "date": datetime.date.today().isoformat()})
    return [
        stills.picture(part) if isinstance(part, bytes) else stills.printed(part)
        for part in (f"{label}\n", *shown)
    ]
