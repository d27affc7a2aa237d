"""Reading a roster, however the spreadsheet that made it chose to save it."""

import csv
import io
import json
import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path

from cutecamp.errors import InputError

MAX_BYTES = 10 * 2**20
SAFE_ID = re.compile(r"\w([\w.@-]{0,62}\w)?")
"""A folder name on any system, with no `+`, which the exchange uses as a separator."""
_HEADERS = {
    "id": (
        *("studentid", "username", "sisloginid", "userid", "idnumber"),
        *("id", "login", "user", "学号"),
        *("sid", "orgdefinedid", "sisuserid", "email", "emailaddress"),
    ),
    "first_name": ("firstname", "givenname", "first"),
    "last_name": (
        *("lastname", "surname", "familyname", "last"),
        *("name", "fullname", "studentname", "student", "姓名"),
    ),
    "email": ("email", "emailaddress", "mail", "邮箱"),
    "lms_user_id": ("lmsuserid", "identifier"),
}
"""Lower case, letters only, the preferred first. A whole name is kept as the last name."""


_STAFF = re.compile(
    r"instructor|ta|reader|teaching assistant|(non-editing )?teacher", re.IGNORECASE
)
_CANVAS_NOTE = re.compile(r"Muted|Manual Posting.*|", re.IGNORECASE)
Rows = list[tuple[int, list[str]]]


@dataclass(frozen=True)
class Student:
    id: str
    first_name: str | None = None
    last_name: str | None = None
    email: str | None = None
    lms_user_id: str | None = field(default=None, compare=False)
    """Canvas's or Moodle's number, which the names in its downloads hold."""


@dataclass(frozen=True)
class Roster:
    students: list[Student]
    id_column: str
    ignored: list[str]
    """The titles of the columns that were not read."""
    others: list[int]
    """The rows of staff, and of Canvas's test student."""


def read(path: Path, encoding: str | None = None) -> Roster:
    """Raises `InputError`, with every row that is at fault."""
    header, rows = _table(path, _text(path, encoding))
    titles = _titles(header)
    rows = [(n, row + [""] * (len(header) - len(row))) for n, row in rows if not _is_note(row)]
    others = [n for n, row in rows if _is_no_learner(dict(zip(titles, row, strict=False)))]
    rows = [(n, row) for n, row in rows if n not in others]
    columns = _columns(header, [row for _, row in rows])
    students, faults = [], []
    seen: dict[str, int] = {}
    for number, row in rows:
        fields = {name: row[i] for name, i in columns.items()}
        name = fields.pop("id")
        if "endoflineindicator" in titles:  # Brightspace puts a `#` before each id.
            name = name.removeprefix("#")
        if "lms_user_id" in fields:  # Moodle has a word before the number.
            fields["lms_user_id"] = re.sub(r"\D", "", fields["lms_user_id"])
        if any(re.search(r"[\r\n]", value) for value in fields.values()):
            faults.append(f"row {number}: a quotation mark is not closed, and takes in other rows")
        elif not SAFE_ID.fullmatch(name):
            rule = "letters, digits and _, with . @ or - between them, and at most 64"
            faults.append(f"row {number}: the id {name!r} is not safe as a folder name ({rule})")
        elif seen.setdefault(name.casefold(), number) != number:
            faults.append(f"row {number}: the id {name!r} duplicates row {seen[name.casefold()]}")
        students.append(Student(name, **{key: value or None for key, value in fields.items()}))
    if faults or not students:
        raise InputError("\n  ".join([f"{path}:", *(faults or ["it lists no students"])]))
    used = {*columns.values(), *(i for i, title in enumerate(titles) if title == "role")}
    ignored = [title for i, title in enumerate(header) if title and i not in used]
    return Roster(students, header[columns["id"]], ignored, others)


def _is_note(row: list[str]) -> bool:
    """Canvas has these rows under its header."""
    return row[0] == "Points Possible" or all(map(_CANVAS_NOTE.fullmatch, row))


def _is_no_learner(row: dict[str, str]) -> bool:
    is_test = row.get("student") in ("Student, Test", "Test Student") and not row.get("sisuserid")
    return is_test or bool(_STAFF.fullmatch(row.get("role", "")))


def _text(path: Path, encoding: str | None) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}.") from None
    if len(data) > MAX_BYTES or data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path} is not a CSV roster. Save the spreadsheet as CSV.")
    try:
        return unicodedata.normalize("NFC", data.decode(encoding or json.detect_encoding(data)))
    except LookupError:
        raise InputError(f"--encoding: Python knows no encoding `{encoding}`.") from None
    except UnicodeError:
        raise InputError(
            f"{path} is not in {encoding or 'Unicode'}. Save it as CSV UTF-8, or name its encoding "
            "with --encoding: cp1252 for Western Europe, cp1251 for Cyrillic, gb18030 for Chinese."
        ) from None


def _table(path: Path, text: str) -> tuple[list[str], Rows]:
    """The header, and the numbered rows under it that hold anything."""
    tables = []
    for delimiter in ",;\t":
        try:
            parsed = csv.reader(
                io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
            )
            rows = [(n, list(map(_value, row))) for n, row in enumerate(parsed, 1)]
        except csv.Error:
            continue
        for number, row in rows[:50]:
            if "id" in _columns(row, []):
                tables.append((row, [item for item in rows[number:] if any(item[1])]))
                break
    if not tables:
        raise InputError(
            f"{path} has no header row with a column `id`, `student_id`, `username` or `email`."
        )
    return max(tables, key=lambda table: len(_columns(table[0], [])))


def _value(cell: str) -> str:
    """`="007"` is how an export stops a spreadsheet from dropping the zeros."""
    return re.sub(r'^="(\d+)"$', r"\1", cell.strip())


def _titles(header: list[str]) -> list[str]:
    return [re.sub(r"[\W_]", "", cell.casefold()) for cell in header]


def _columns(header: list[str], below: list[list[str]]) -> dict[str, int]:
    """Of the columns that could hold a field, the most preferred that is not empty."""
    titles = _titles(header)
    if "surname" in titles and not set(titles) & set(_HEADERS["first_name"]):
        titles = ["firstname" if title == "name" else title for title in titles]
    columns = {
        name: max(found, key=lambda i: any(row[i] for row in below))
        for name, wanted in _HEADERS.items()
        if (found := [titles.index(title) for title in wanted if title in titles])
    }
    is_canvas = titles[:2] == ["student", "id"] or titles[:3] == ["lastname", "firstname", "id"]
    if is_canvas and {"section", "sisloginid"} & set(titles):
        columns["lms_user_id"] = titles.index("id")
    return columns
