"""The learners' build of the package: the days released so far, and no solutions."""

import datetime
import hashlib
import re
import tempfile
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

from cutecamp.cohort import generating, sources, withholding
from cutecamp.cohort.course import CONFIG_FILE, SYLLABUS, Course
from cutecamp.core import content
from cutecamp.gpu import calibration
from cutecamp.storage import files

FOLDER = "handout"
_CONFIG = '''"""Where `nbgrader submit` and the assignment list find your course."""

from pathlib import Path

from cutecamp.notebook.nbgrader_glue import configure

c = get_config()
configure(c)
c.CourseDirectory.course_id = {course_id!r}
c.Exchange.root = {exchange!r}
c.Exchange.timezone = "UTC"
c.Exchange.assignment_dir = str(Path(__file__).resolve().parent / {labs!r})
'''


def release(course: Course, assignment: str) -> str:
    """Add a day to the handout. Returns what to tell the instructor."""
    course.require(assignment)
    with course.writing():
        released = sorted({assignment, *course.released})
        news: list[str] = []
        for name in released:
            news += sources.renew(course, name)
            generating.generate(course, name)
        wheel = _build(course.root / FOLDER, members(course, released))
        course.remember(assignment, released=True)
    return "\n".join([*news, f"Learners install {wheel}, which holds {', '.join(released)}."])


def members(course: Course, assignments: Sequence[str]) -> dict[str, bytes]:
    """The real wheel's files that learners may have, and the course's own."""
    paths = {name: path for name, path in content.shipped().items() if _is_given(name, assignments)}
    own = {f"{SYLLABUS}/{p.name}": p for p in (course.root / SYLLABUS).glob("[!.]*")}
    own = {name: path for name, path in own.items() if path.suffix in (".py", ".toml")}
    for day in assignments:
        own |= {f"exercises/{day}/{p.name}": p for p in course.path("release", day).glob("*.ipynb")}
    days = [int(day[3:]) for day in assignments if re.fullmatch(r"day[0-9]+", day)]
    for name in withholding.left_out(days, own.values()):
        del paths[name]
    if calibration.read(calibration.path()):  # Learners have no reference answers to `bench`.
        own[calibration.NAME] = calibration.path()
    paths |= {f"{content.IN_WHEEL}/{name}": path for name, path in own.items()}
    found = {name: path.read_bytes() for name, path in paths.items()}
    # The assignment list reads the configuration again from inside the labs' folder.
    for name, labs in ((CONFIG_FILE, "exercises"), (f"exercises/{CONFIG_FILE}", ".")):
        exchange, course_id = str(course.exchange), course.folders.course_id
        text = _CONFIG.format(course_id=course_id, exchange=exchange, labs=labs)
        found[f"{content.IN_WHEEL}/{name}"] = text.encode()
    return found


def _is_given(name: str, assignments: Sequence[str]) -> bool:
    if not name.startswith(f"{content.IN_WHEEL}/"):
        return True
    top, *rest = name.removeprefix(f"{content.IN_WHEEL}/").split("/")
    is_to_come = len(rest) > 1 and rest[0].startswith("day") and rest[0] not in assignments
    return top not in ("solutions", "exercises") and not is_to_come


def _build(folder: Path, contents: Mapping[str, bytes]) -> Path:
    """Write the wheel and delete the one before it, unless that has the same contents."""
    digest = hashlib.sha256()
    for name, data in sorted(contents.items()):
        digest.update(name.encode() + hashlib.sha256(data).digest())
    tag = f"h{digest.hexdigest()[:8]}"
    if same := sorted(folder.glob(f"cutecamp-*.{tag}-*.whl")):
        return same[-1]
    settings = tomllib.loads((content.ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    # pip replaces an installed package only with one of another version.
    settings["project"]["version"] += f"+{datetime.datetime.now(datetime.UTC):%Y%m%d%H%M%S}.{tag}"
    del settings["project"]["readme"]
    target = settings["tool"]["hatch"]["build"]["targets"]["wheel"]
    target["packages"] = [_in_wheel(package) for package in target["packages"]]
    target["shared-data"] = {_in_wheel(k): v for k, v in target.get("shared-data", {}).items()}
    del target["hooks"]
    with tempfile.TemporaryDirectory() as stage:
        for name, data in {**contents, "LICENSE": (content.ROOT / "LICENSE").read_bytes()}.items():
            files.write_atomically(Path(stage, name), data)
        builder = WheelBuilder(stage, config=settings)
        [built] = map(Path, builder.build(directory=f"{stage}/dist", versions=["standard"]))
        files.write_atomically(wheel := folder / built.name, built.read_bytes())
    for older in set(folder.glob("cutecamp-*.whl")) - {wheel}:
        older.unlink()
    return wheel


def _in_wheel(path: str) -> str:
    """In the checkout each package lies one folder down."""
    return path.partition("/")[2]
