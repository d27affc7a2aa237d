"""This very version of cutecamp, as a host needs it: code, syllabus and marks, no notebooks.

A checkout, an installed wheel and a cohort's handout all give it in the same form. Both ends of a
link compare its digest, since a version's number says nothing of edits or of a syllabus.
"""

import hashlib
import io
import zipfile
from collections.abc import Iterator
from pathlib import Path

from cutecamp.core import content, syllabus
from cutecamp.gpu import calibration
from cutecamp.worker import sandbox

_CONTENT = "cutecamp/content"
HOME = '"${XDG_DATA_HOME:-$HOME/.local/share}"/cutecamp/hosted'
"""Where a host keeps each version, under its digest, as a word of `sh`."""


def digest() -> str:
    total = hashlib.sha256()
    for name, path in sorted(_members().items()):
        total.update(name.encode() + hashlib.sha256(path.read_bytes()).digest())
    return total.hexdigest()[:12]


def archive() -> bytes:
    """A zip file that, unpacked and put on Python's path, is an installation."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as zipped:
        zipped.mkdir(_CONTENT)
        for name, path in _members().items():
            zipped.writestr(name, path.read_bytes())
    return buffer.getvalue()


def _members() -> dict[str, Path]:
    members = {
        name: path
        for folder in sandbox.package_folders()
        for name, path in _files(folder, folder.name)
        if not name.startswith(f"{_CONTENT}/")
    }
    # Lessons' measurements run the reference answers.
    members.update(_files(content.ROOT / "solutions/answers", f"{_CONTENT}/solutions/answers"))
    for pattern in ("*.py", syllabus.SETTINGS):
        members |= {f"{_CONTENT}/syllabus/{p.name}": p for p in syllabus.location().glob(pattern)}
    members |= {f"{_CONTENT}/{p.name}": p for p in content.ROOT.glob(calibration.NAME)}
    return members


def _files(folder: Path, prefix: str) -> Iterator[tuple[str, Path]]:
    for path in folder.rglob("*"):
        name = f"{prefix}/{path.relative_to(folder).as_posix()}"
        litter = "/." in name or "/__pycache__" in name or name.endswith("~")
        if not litter and path.is_file():
            yield name, path
