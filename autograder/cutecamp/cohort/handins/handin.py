"""What one learner handed in for one day, gathered from wherever they filed it."""

import datetime
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import groupby
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

from cutecamp.cohort.handins import attempts, labs
from cutecamp.cohort.handins.folders import SECRET, Folder
from cutecamp.cohort.handins.labs import Lab
from cutecamp.core import content
from cutecamp.core.answer import Answer
from cutecamp.notebook import cells
from cutecamp.notebook.cells import Submission
from cutecamp.storage.workspace import notebooks_in

Kind = Literal["unusable", "attempt", "wrong_day", "timestamp", "changed", "above_max", "grader"]


class Notice(NamedTuple):
    """Something for the instructor to know. The first four kinds are for the learner too."""

    kind: Kind
    text: str


@dataclass
class Handin:
    student: str
    assignment: str
    answers: dict[str, Answer] = field(default_factory=dict)
    """For each of the day's exercises, attempted or not."""
    replies: dict[str, dict[str, str]] = field(default_factory=dict)
    """Markdown, by lab and question."""
    files: dict[str, str] = field(default_factory=dict)
    """The file that was graded for each lab that has one, as `dayN/NAME`."""
    notices: list[Notice] = field(default_factory=list)
    stamps: dict[str, str] = field(default_factory=dict)
    timestamp: datetime.datetime | None = None
    times: dict[str, datetime.datetime] = field(default_factory=dict)
    """When each lab came that was filed under another day."""
    pages: dict[str, str | None] = field(default_factory=dict)
    """For each name that the exchange seeks feedback under, the lab whose page goes there."""
    other_pages: list[tuple[str, str, str]] = field(default_factory=list)
    """The same for the files from other days: that submission's secret, the name and the lab."""
    is_misfiled: bool = False
    """Its folder holds work for other days, and none for this one."""

    @property
    def problems(self) -> list[str]:
        return [notice.text for notice in self.notices]


@dataclass(frozen=True, eq=False)
class _Copy:
    """A notebook that is, or has a part of, some lab."""

    notebook: Submission
    folder: Folder
    lab: Lab

    @property
    def name(self) -> str:
        return f"{self.folder.path.name}/{self.notebook.name}"

    @property
    def rank(self) -> attempts.Rank:
        stamp = self.folder.timestamp or datetime.datetime.min
        return stamp, attempts.rank(self.notebook.name, self.lab.name)

    def finishes(self, exercise_id: str) -> bool:
        return any(cell.is_finished for cell in self.notebook.bodies.get(exercise_id, ()))

    @cached_property
    def has_work(self) -> bool:
        return any(map(self.finishes, self.lab.exercises)) or bool(self.replies)

    @cached_property
    def replies(self) -> dict[str, str]:
        return self.lab.replies_in(self.notebook)


class Reader:
    """`current` gives a day's labs as they are now; `known` may be out of date."""

    def __init__(
        self, days: Sequence[str], known: Sequence[Lab], current: Callable[[str], Sequence[Lab]]
    ) -> None:
        self._days, self._known, self._current = set(days), known, current

    def read(self, student: str, paths: Sequence[Path]) -> list[Handin]:
        """From all of a learner's folders. A day with no folder of its own can have a hand-in."""
        folders = [Folder.read(path, [lab.name for lab in self._known]) for path in paths]
        days = self._days & {folder.path.name for folder in folders}
        for copy in _copies(folders, self._known):
            if copy.lab.assignment not in days and copy.has_work:
                days.add(copy.lab.assignment)
        current = {day: self._current(day) for day in sorted(days)}
        others = [lab for lab in self._known if lab.assignment not in days]
        copies = list(_copies(folders, [*others, *(x for day in current.values() for x in day)]))
        own = {folder.path.name: folder for folder in folders}
        return [_gather(student, day, current[day], own.get(day), copies) for day in current]


def _copies(folders: Sequence[Folder], known: Sequence[Lab]) -> Iterator[_Copy]:
    for folder in folders:
        for notebook in folder.notebooks:
            for lab in labs.recognize(notebook, folder.path.name, known):
                yield _Copy(notebook, folder, lab)


def _gather(
    student: str, day: str, day_labs: Sequence[Lab], own: Folder | None, copies: Sequence[_Copy]
) -> Handin:
    handin, used = Handin(student, day), []
    known = {id(copy.notebook) for copy in copies}
    unknown = [nb for nb in (own.notebooks if own else ()) if id(nb) not in known]
    unknown = [nb for nb in unknown if PurePosixPath(nb.name).name not in _course_pages()]
    for lab in day_labs:
        worked = [copy for copy in copies if copy.lab is lab and copy.has_work]
        # A later day's submission often has the earlier labs too. It never replaces their own.
        chosen = [copy for copy in worked if copy.folder is own] or worked
        if own and not chosen and not lab.exercises:  # A reply in a notebook made from nothing.
            texts = [nb for nb in unknown if any(c["cell_type"] == "markdown" for c in nb.cells)]
            found = (_Copy(nb, own, lab) for nb in texts if not nb.bodies)
            chosen = [copy for copy in found if copy.has_work]
        used += chosen
        _take(handin, lab, chosen, own)
    taken = {id(copy.notebook) for copy in used}
    if own:
        handin.notices += [Notice("unusable", text) for text in own.problems]
        handin.notices += [
            Notice("unusable", f"{nb.name} is none of the labs, and was not graded.")
            for nb in unknown
            if id(nb) not in taken and any(cells.text_of(cell).strip() for cell in nb.cells)
        ]
        handin.is_misfiled = not used and any(c.folder is own and c.has_work for c in copies)
    homes = [own] if own else [copy.folder for copy in used]
    if homes:
        home = max(homes, key=lambda folder: folder.timestamp or datetime.datetime.min)
        handin.stamps, handin.timestamp = home.stamps, home.timestamp
        handin.notices += [Notice("timestamp", home.unclear_time)] * bool(home.unclear_time)
    _address(handin, own, used, copies)
    return handin


def _take(handin: Handin, lab: Lab, copies: Sequence[_Copy], own: Folder | None) -> None:
    """Each answer and reply comes from the latest attempt that has one."""
    ordered = sorted(copies, key=lambda copy: copy.rank, reverse=True)
    rounds = [list(group) for _, group in groupby(ordered, lambda copy: copy.rank)]
    origins: dict[str, _Copy] = {}
    for name in lab.exercises:
        latest = next((r for r in rounds if any(copy.finishes(name) for copy in r)), ordered)
        notebooks = [copy.notebook for copy in latest]
        handin.answers[name] = cells.answer(notebooks, name)
        source = cells.choose(notebooks, name)[0]
        if origin := next((c for c in latest if c.notebook is source and c.finishes(name)), None):
            origins[name] = origin
    for name in sorted(lab.questions):
        for group in rounds:
            if texts := {c.replies[name]: c for c in group if name in c.replies}:
                heading = "**In `{}`:**\n\n" if len(texts) > 1 else ""
                parts = (heading.format(c.notebook.name) + text for text, c in texts.items())
                handin.replies.setdefault(lab.name, {})[name] = "\n\n".join(parts)
                origins[name] = next(iter(texts.values()))
                break
    if not origins:
        return
    first = next(copy for copy in ordered if copy in origins.values())
    handin.files[lab.name] = first.name
    if first.folder is not own:
        text = f"{first.name} was filed under the wrong day, and is graded with {lab.assignment}."
        handin.notices.append(Notice("wrong_day", text))
        if first.folder.timestamp:
            handin.times[lab.name] = first.folder.timestamp
    if len(copies) > 1:
        others = ", ".join(copy.notebook.name for copy in ordered if copy is not first)
        text = f"Of {len(copies)} attempts at {lab.name}, {first.notebook.name} was graded"
        text += f" (not {others})."
        for name, copy in origins.items():
            if copy is not first:
                text += f" `{name}` is blank there, and was taken from {copy.notebook.name}."
            if name in handin.answers and len(rounds) > 1:
                note = f"Graded from {copy.notebook.name}. {handin.answers[name].note}".strip()
                handin.answers[name] = replace(handin.answers[name], note=note)
        handin.notices.append(Notice("attempt", text))


def _address(
    handin: Handin, own: Folder | None, used: Sequence[_Copy], copies: Sequence[_Copy]
) -> None:
    """The exchange finds feedback by a submission's secret and the name of each file in it."""
    for stem in own.stems if own else ():
        here = [
            c for c in (*used, *copies) if c.folder is own and c.notebook.name == f"{stem}.ipynb"
        ]
        ours = [c.lab.name for c in here if c.lab.assignment == handin.assignment]
        if ours or not any(_is_borrowed(copy, copies) for copy in here):
            handin.pages[stem] = ours[0] if ours else None
    for copy in used:
        if copy.folder is not own and (secret := copy.folder.stamps.get(SECRET)):
            handin.other_pages.append((secret, PurePosixPath(copy.name).stem, copy.lab.name))


def _is_borrowed(copy: _Copy, copies: Sequence[_Copy]) -> bool:
    """Whether its own day grades it, and so gives its feedback."""
    at_home = (c for c in copies if c.lab is copy.lab and c.folder.path.name == c.lab.assignment)
    return copy.has_work and not any(c.has_work for c in at_home)


@cache
def _course_pages() -> set[str]:
    return {path.name for path in notebooks_in(content.ROOT / "course")}
