"""The course folder: an ordinary nbgrader one, with a syllabus and the stored verdicts."""

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nbformat
from filelock import FileLock, Timeout
from jupyter_core.paths import jupyter_config_path
from nbgrader.api import Gradebook
from nbgrader.coursedir import CourseDirectory
from traitlets import TraitError
from traitlets.config.loader import Config, PyFileConfigLoader

from cutecamp.cohort import questions
from cutecamp.core import catalog, content, syllabus
from cutecamp.errors import InputError
from cutecamp.notebook.nbgrader_glue import Cutecamp
from cutecamp.storage import files

FORMAT_VERSION = 1
CONFIG_FILE = "nbgrader_config.py"
SYLLABUS = "syllabus"
_STATE = ".cutecamp-cohort"
LOCKED = "database is locked"
_EXCHANGE = "/usr/local/share/nbgrader/exchange"

_CONFIG = '''"""Any of nbgrader's settings may follow these."""

from cutecamp.cohort.config import configure

c = get_config()
configure(c, __file__)
c.CourseDirectory.course_id = "{course_id}"
c.Exchange.root = "{exchange}"
# c.Cutecamp.late_penalty_per_day = 0.1
'''
_SETTINGS = f"""version = {syllabus.FORMAT_VERSION}

# `cutecamp list` names the exercises. For example:
#
# [exercises.occupancy]
# drop = true
#
# [exercises.triton-matmul]
# points = {{ correct = 12, speed = 4 }}
# mark = 0.2
"""


class Course:
    def __init__(self, root: Path) -> None:
        self.root = root.expanduser().resolve()
        self.state = self.root / _STATE
        if not is_course(self.root):
            raise InputError(f"{root} is not a cohort's folder. `cutecamp cohort init` makes one.")
        self.config = _load_config(self.root)
        try:
            self.folders = CourseDirectory(config=self.config)
            self.settings = Cutecamp(config=self.config)
        except TraitError as error:
            raise InputError(f"{self.root / CONFIG_FILE}: {error}") from None
        catalog.exercises()  # A fault in the syllabus shows now, and not halfway through.

    @classmethod
    def create(cls, root: Path) -> "Course":
        """Add whatever is missing. Nothing that is there is changed."""
        root = root.expanduser().resolve()
        if (root / CONFIG_FILE).exists() and not (root / _STATE).is_dir():
            raise InputError(f"{root} already has a {CONFIG_FILE}. Choose another folder.")
        solved = sorted((content.ROOT / "solutions").glob("day*/*.ipynb"))
        if not solved:
            raise InputError("This is a learner's build, which has no solved labs to release.")
        course_id = re.sub(r"[^\w-]+", "-", root.name, flags=re.ASCII).strip("-") or "cutecamp"
        wanted = {
            CONFIG_FILE: _CONFIG.format(course_id=course_id, exchange=_EXCHANGE).encode(),
            f"{SYLLABUS}/{syllabus.SETTINGS}": _SETTINGS.encode(),
        }
        for path in solved:
            day = int(path.parent.name.removeprefix("day"))
            if not (root / "source" / path.parent.name).is_dir():  # Deleted labs stay deleted.
                wanted[f"source/day{day}/{path.name}"] = path.read_bytes()
                question = nbformat.writes(questions.notebook(day)).encode()
                wanted[f"source/day{day}/{questions.name(day)}"] = question
        try:
            for folder in (_STATE, "submitted"):
                (root / folder).mkdir(parents=True, exist_ok=True)
            for name, data in wanted.items():
                if not (root / name).exists():
                    files.write_atomically(root / name, data)
        except OSError as error:
            raise InputError(f"Can't make a course in {root}: {error.strerror}.") from None
        return cls(root)

    def path(self, step: str, assignment: str, student: str = ".") -> Path:
        """`step` is `source`, `release`, `submitted`, `autograded` or `feedback`."""
        folder = getattr(self.folders, f"{step}_directory")
        return Path(self.folders.format_path(folder, student, assignment))

    @property
    def assignments(self) -> list[str]:
        source = self.root / self.folders.source_directory
        return sorted({path.parent.name for path in source.glob("[!.]*/*.ipynb")})

    def require(self, assignment: str) -> None:
        if assignment not in (days := self.assignments):
            raise InputError(f"There is no `{assignment}`. There are: {', '.join(days)}.")

    @property
    def released(self) -> list[str]:
        return [name for name in self.assignments if self.remembered(name).get("released")]

    @property
    def exchange(self) -> Path:
        return self.root / str(self.config.Exchange.get("root", _EXCHANGE))

    def submitted(self) -> Iterator[tuple[str, list[Path]]]:
        """Each name in `submitted/`, with what its folder holds."""
        for path in sorted((self.root / self.folders.submitted_directory).glob("[!.]*")):
            yield path.name, sorted(path.glob("[!.]*")) if path.is_dir() else [path]

    @contextmanager
    def gradebook(self) -> Iterator[Gradebook]:
        # nbgrader links a new submission's rows before it adds them, and SQLAlchemy remarks on it.
        warnings.filterwarnings("ignore", "Object of type .* not in session")
        logging.getLogger("tornado.application").addFilter(_is_news)  # nbgrader's logger.
        try:
            with Gradebook(self.folders.db_url, self.folders.course_id) as book:
                yield book
        except Exception as error:  # nbgrader wraps the database's errors in several of its own.
            if LOCKED not in str(error):
                raise
            raise InputError(
                "Another program has locked the gradebook. Nothing is lost: let it finish, or "
                "close it, and run this again."
            ) from None

    @contextmanager
    def writing(self) -> Iterator[None]:
        """One command at a time changes the folder."""
        try:
            lock = FileLock(self.state / "lock").acquire(blocking=False)
        except Timeout:
            raise InputError(f"Another `cutecamp cohort` is at work in {self.root}.") from None
        with lock:
            yield

    def remembered(self, assignment: str) -> dict[str, Any]:
        return files.read_json(self.state / f"{assignment}.json", FORMAT_VERSION, "assignment")

    def remember(self, assignment: str, **facts: object) -> None:
        data = {"assignment": self.remembered(assignment) | facts}
        files.write_json(self.state / f"{assignment}.json", FORMAT_VERSION, data)

    def earlier_wording(self, assignment: str) -> list[str]:
        """Lines that its questions once had. Found in a hand-in, they are no part of a reply."""
        return list(self.remembered(assignment).get("wording", ()))


def is_course(root: Path) -> bool:
    return (root / _STATE).is_dir() and (root / CONFIG_FILE).is_file()


def _load_config(root: Path) -> Config:
    """As nbgrader does: the course's own file, over those in Jupyter's folders."""
    config = Config()
    for folder in [*map(Path, reversed(jupyter_config_path())), root]:
        try:
            if (folder / CONFIG_FILE).is_file():
                config.merge(PyFileConfigLoader(CONFIG_FILE, str(folder)).load_config())
        except Exception as error:
            raise InputError(f"Can't load {folder / CONFIG_FILE}: {error!r}") from None
    return config


def _is_news(record: logging.LogRecord) -> bool:
    """A locked gradebook is reported once, without a traceback."""
    return LOCKED not in record.getMessage()
