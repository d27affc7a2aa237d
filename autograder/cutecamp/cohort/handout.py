"""The learners' build of the package: the days released so far, and no solutions."""

import base64
import datetime
import hashlib
import io
import re
import zipfile
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from cutecamp.cohort.config import SYLLABUS
from cutecamp.cohort.course import CONFIG_FILE, Course
from cutecamp.core import content
from cutecamp.storage import files
from cutecamp.storage.workspace import notebooks_in
from cutecamp.worker import sandbox

FOLDER = "handout"
_WHEEL = "Wheel-Version: 1.0\nGenerator: cutecamp\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def build(course: Course, assignments: Sequence[str]) -> Path:
    """Write the wheel, and delete the one before it."""
    installed = metadata.distribution("cutecamp")
    # pip replaces an installed package only with one of another version.
    version = f"{installed.version}+{datetime.datetime.now(datetime.UTC):%Y%m%d%H%M%S}"
    info = f"cutecamp-{version}.dist-info"
    described = installed.read_text("METADATA") or ""
    members = _code() | {
        f"cutecamp/content/{k}": v for k, v in _content(course, assignments).items()
    }
    texts = {
        "METADATA": re.sub(r"(?m)^Version: .*", f"Version: {version}", described, count=1),
        "WHEEL": _WHEEL,
        "entry_points.txt": installed.read_text("entry_points.txt") or "",
        "licenses/LICENSE": installed.read_text("licenses/LICENSE") or "",
    }
    members |= {f"{info}/{name}": text.encode() for name, text in texts.items()}
    record = [*(_record_line(name, data) for name, data in members.items()), f"{info}/RECORD,,\n"]
    members[f"{info}/RECORD"] = "".join(record).encode()
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    wheel = course.root / FOLDER / f"cutecamp-{version}-py3-none-any.whl"
    files.write_atomically(wheel, buffer.getvalue())
    for older in set(wheel.parent.glob("cutecamp-*.whl")) - {wheel}:
        older.unlink()
    return wheel


def _code() -> dict[str, bytes]:
    members = {}
    for folder in sandbox.package_folders():
        for path in sorted([*folder.rglob("*.py"), *folder.rglob("*.json")]):
            name = path.relative_to(folder.parent)
            if name.parts[1] != "content" and not any(p.startswith(".") for p in name.parts):
                members[name.as_posix()] = path.read_bytes()
    return members


def _content(course: Course, assignments: Sequence[str]) -> dict[str, bytes]:
    paths = {}
    for path in notebooks_in(content.ROOT / "course"):
        if path.parent.name in assignments or not path.parent.name.startswith("day"):
            paths[path.relative_to(content.ROOT).as_posix()] = path
    for assignment in assignments:
        for path in course.path("release", assignment).glob("*.ipynb"):
            paths[f"exercises/{assignment}/{path.name}"] = path
    for path in (course.root / SYLLABUS).iterdir():
        if path.suffix in (".py", ".toml"):
            paths[f"{SYLLABUS}/{path.name}"] = path
    config = (
        '"""Where `nbgrader submit` and the assignment list find your course."""\n\n'
        "from cutecamp.notebook.nbgrader_glue import configure\n\n"
        "c = get_config()\nconfigure(c)\n"
        f"c.CourseDirectory.course_id = {course.folders.course_id!r}\n"
        f"c.Exchange.root = {str(course.exchange)!r}\n"
        'c.Exchange.assignment_dir = "exercises"\n'
    )
    return {name: path.read_bytes() for name, path in paths.items()} | {
        CONFIG_FILE: config.encode()
    }


def _record_line(name: str, data: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return f'"{name}",sha256={digest},{len(data)}\n'
