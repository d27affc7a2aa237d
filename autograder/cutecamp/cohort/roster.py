"""Reading a roster, however the spreadsheet that made it chose to save it."""

import codecs
import csv
import io
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from cutecamp.errors import InputError

MAX_BYTES = 10 * 2**20
SAFE_ID = re.compile(r"\w([\w.@-]{0,62}\w)?")
"""A folder name on any system, with no `+`, which the exchange uses as a separator."""
_HEADERS = {
    "id": (
        *("studentid", "username", "sisloginid", "userid", "idnumber"),
        *("id", "login", "user", "学号"),
    ),
    "first_name": ("firstname", "givenname", "first"),
    "last_name": (
        *("lastname", "surname", "familyname", "last"),
        *("name", "fullname", "studentname", "student", "姓名"),
    ),
    "email": ("email", "emailaddress", "mail", "邮箱"),
}
"""Lower case, letters only, the preferred first. A whole name is kept as the last name."""


@dataclass(frozen=True)
class Student:
    id: str
    first_name: str | None = None
    last_name: str | None = None
    email: str | None = None


def read(path: Path) -> list[Student]:
    """Raises `InputError`, with every row that is at fault."""
    columns, rows = _table(path, _text(path))
    students, faults = [], []
    seen: dict[str, int] = {}
    for number, row in rows:
        fields = {name: row[i] if i < len(row) else "" for name, i in columns.items()}
        name = fields.pop("id")
        if not name and "Points Possible" in row:  # Canvas has this under its header.
            continue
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
    return students


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}.") from None
    if len(data) > MAX_BYTES or data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path} is not a CSV roster. Save the spreadsheet as CSV.")
    for encoding in _encodings(data):
        try:
            return unicodedata.normalize("NFC", data.decode(encoding))
        except UnicodeError:
            continue
    raise InputError(f"Can't tell how {path} is encoded. Save it as UTF-8.")


def _encodings(data: bytes) -> list[str]:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return ["utf-16"]
    if b"\0" in data:
        return ["utf-16-le" if data[1::2].count(0) > data[::2].count(0) else "utf-16-be"]
    # Excel's plain CSV. A Chinese name is a run of high bytes; an accent seldom has a neighbour.
    chinese = re.search(rb"[\x81-\xfe]{4}", data)
    return ["utf-8-sig", "gb18030" if chinese else "cp1252"]


def _table(path: Path, text: str) -> tuple[dict[str, int], list[tuple[int, list[str]]]]:
    """Where each field is, and the numbered rows under the header that hold anything."""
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
            if "id" in (columns := _columns(row, [cells for _, cells in rows[number:]])):
                tables.append((columns, [item for item in rows[number:] if any(item[1])]))
                break
    if not tables:
        raise InputError(
            f"{path} has no header row with a column `id`, `student_id` or `username`."
        )
    return max(tables, key=lambda table: len(table[0]))


def _value(cell: str) -> str:
    """`="007"` is how an export stops a spreadsheet from dropping the zeros."""
    return re.sub(r'^="(\d+)"$', r"\1", cell.strip())


def _columns(header: list[str], below: list[list[str]]) -> dict[str, int]:
    """Of the columns that could hold a field, the most preferred that is not empty."""
    titles = [re.sub(r"[\W_]", "", cell.casefold()) for cell in header]
    if "surname" in titles and not set(titles) & set(_HEADERS["first_name"]):
        titles = ["firstname" if title == "name" else title for title in titles]
    return {
        field: max(found, key=lambda i: any(row[i] for row in below if i < len(row)))
        for field, names in _HEADERS.items()
        if (found := [titles.index(name) for name in names if name in titles])
    }
