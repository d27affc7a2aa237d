"""Unpacking Canvas's or Moodle's download of all submissions into `submitted/`."""

import filecmp
import re
import shutil
import stat
import tempfile
import unicodedata
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from cutecamp.cohort.course import Course
from cutecamp.cohort.handins.folders import MARKED_LATE, SECRET, TIMESTAMP
from cutecamp.cohort.roster import SAFE_ID, Student
from cutecamp.errors import InputError
from cutecamp.notebook.cells import MAX_NOTEBOOK_BYTES

MAX_BYTES = 2 * 2**30
MAX_FILES = 50_000
_MOODLE = re.compile(
    r"(?:.*/)?(?P<name>[^/]*?)_(?P<number>\d+)_assignsubmission_[a-z]+_?/?(?P<file>.+)"
)
"""The number is the learner's for this one assignment. A folder for each learner is optional."""
_CANVAS = re.compile(
    r"(?:.*/)?(?:(?P<name>[^/]*?)_)??(?P<late>(?i:late)_)?(?P<number>\d+)_"
    r"(?:\d+_|(?=(?:text|link)\.html$))(?P<file>[^/]+)"
)
"""The first number is the learner's, and the second the upload's."""
_ATTEMPT = re.compile(r"attempt(\d+)")


@dataclass
class Outcome:
    added: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    late: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)
    """Each file that was not taken, and why."""


def unpack(course: Course, assignment: str, path: Path, students: Sequence[Student]) -> Outcome:
    """Nothing in `submitted/` is overwritten: different files become a later attempt."""
    outcome = Outcome()
    with tempfile.TemporaryDirectory(dir=course.state) as stage:
        try:
            with zipfile.ZipFile(path) as archive:
                _stage(archive, Path(stage), _Names(students), outcome)
        except (OSError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise InputError(f"Can't unpack {path}: {error}. Nothing was imported.") from None
        for staged in sorted(Path(stage).iterdir()):
            folder = course.path("submitted", assignment, staged.name)
            (outcome.added if _place(staged, folder) else outcome.unchanged).append(staged.name)
            if staged.name in outcome.late:
                (folder / MARKED_LATE).touch()
            else:
                (folder / MARKED_LATE).unlink(missing_ok=True)
    return outcome


class _Names:
    """Finds whose a file is. It never guesses between two learners."""

    def __init__(self, students: Sequence[Student]) -> None:
        students = [student for student in students if SAFE_ID.fullmatch(student.id)]
        self._by_number = {s.lms_user_id: s for s in students if s.lms_user_id}
        self._by_name: dict[str, set[Student]] = defaultdict(set)
        for student in students:
            parts = [*(student.last_name or "").split(",", 1), student.first_name or ""]
            for spelling in ("".join(parts), "".join(reversed(parts))):
                self._by_name[_letters(spelling)].add(student)

    def owner(self, found: re.Match[str]) -> Student:
        """Raises `LookupError` with the reason."""
        name, number = found["name"] or "", found["number"]
        alike = self._by_name.get(_letters(name), set()) if _letters(name) else set()
        numbered = self._by_number.get(number)
        if found.re is _CANVAS:  # Its numbers are for life, so another one is another person.
            alike = {numbered} if numbered else {s for s in alike if not s.lms_user_id}
        elif numbered in alike:
            alike = {numbered}
        if len(alike) > 1:
            raise LookupError(f"it could be {' or '.join(sorted(s.id for s in alike))}'s")
        if not alike:
            raise LookupError(f"nobody on the roster is `{name}` with the number {number}")
        return next(iter(alike))


def _stage(archive: zipfile.ZipFile, stage: Path, names: _Names, outcome: Outcome) -> None:
    entries = _entries(archive)
    found = [(e, _MOODLE.fullmatch(e.filename) or _CANVAS.fullmatch(e.filename)) for e in entries]
    if not any(match for _, match in found):
        raise InputError(f"No file in {archive.filename} is named as Canvas or Moodle names them.")
    owned: dict[Student, list[tuple[zipfile.ZipInfo, re.Match[str]]]] = defaultdict(list)
    for entry, match in found:
        try:
            if match is None:
                raise LookupError("its name does not say whose it is")
            if entry.file_size > MAX_NOTEBOOK_BYTES:
                raise LookupError(f"it is over {MAX_NOTEBOOK_BYTES // 2**20} MiB")
            owned[names.owner(match)].append((entry, match))
        except LookupError as reason:
            outcome.left.append(f"{entry.filename}: {reason}")
    for student, theirs in owned.items():
        if len({match["number"] for _, match in theirs}) > 1:
            outcome.left += [
                f"{e.filename}: two learners have {student.id}'s name" for e, _ in theirs
            ]
            continue
        if any(match.groupdict().get("late") for _, match in theirs):
            outcome.late.append(student.id)
        for entry, match in theirs:
            target = stage / student.id / match["file"].lstrip("/")
            # A learner's upload must not pass for the exchange's word on when it came.
            if target.exists() or target.name in (TIMESTAMP, SECRET, MARKED_LATE, ".", ".."):
                target = stage / student.id / entry.filename.replace("/", "_")
            if not target.resolve().is_relative_to(stage.resolve() / student.id):
                raise InputError(f"{entry.filename} leads out of its folder. Nothing was imported.")
            target.parent.mkdir(parents=True, exist_ok=True)
            with archive.open(entry) as source, target.open("wb") as out:
                shutil.copyfileobj(source, out)  # It stops at the size that the archive states.


def _entries(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    entries = [entry for entry in archive.infolist() if not entry.is_dir()]
    if len(entries) > MAX_FILES or sum(entry.file_size for entry in entries) > MAX_BYTES:
        raise InputError(
            f"{archive.filename} is past the limits of {MAX_FILES:,} files and "
            f"{MAX_BYTES // 2**30} GiB unpacked. Nothing was imported."
        )
    for entry in entries:
        path = PurePosixPath(entry.filename.replace("\\", "/"))
        if path.is_absolute() or ".." in path.parts or stat.S_ISLNK(entry.external_attr >> 16):
            raise InputError(
                f"{entry.filename} is a link, or leads outside the folder. Nothing was imported."
            )
    return [e for e in entries if not re.search(r"(^|/)(__MACOSX/|\.DS_Store$)", e.filename)]


def _place(staged: Path, folder: Path) -> bool:
    """False if these very files are there already, as the latest attempt."""
    numbers = [int(n[1]) for p in folder.glob("attempt*") if (n := _ATTEMPT.fullmatch(p.name))]
    latest = folder / f"attempt{max(numbers)}" if numbers else folder
    names = [path.relative_to(staged) for path in staged.rglob("*") if path.is_file()]
    if len(filecmp.cmpfiles(staged, latest, names, shallow=False)[0]) == len(names):
        return False
    folder.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(staged, folder / f"attempt{max([1, *numbers]) + 1}" if folder.exists() else folder)
    return True


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())
