"""The course folder: an ordinary nbgrader one, with a syllabus and the stored verdicts."""

import fcntl
import hashlib
import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import nbformat
from nbgrader.api import Gradebook
from nbgrader.converters import GenerateAssignment, NbGraderException
from nbgrader.coursedir import CourseDirectory
from traitlets.config.loader import Config, PyFileConfigLoader

from cutecamp.cohort import questions
from cutecamp.cohort.config import SYLLABUS, match_labs
from cutecamp.core import catalog, content, syllabus
from cutecamp.errors import InputError
from cutecamp.storage import files

FORMAT_VERSION = 1
CONFIG_FILE = "nbgrader_config.py"
_STATE = ".cutecamp-cohort"
_LOCKED = "database is locked"

_CONFIG = '''"""Any of nbgrader's settings may follow these."""

from cutecamp.cohort.config import configure

c = get_config()
configure(c, __file__)
c.CourseDirectory.course_id = "{course_id}"
c.Exchange.root = "/usr/local/share/nbgrader/exchange"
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
        if not (self.state.is_dir() and (self.root / CONFIG_FILE).is_file()):
            raise InputError(f"{root} is not a cohort's folder. `cutecamp cohort init` makes one.")
        try:
            self.config: Config = PyFileConfigLoader(CONFIG_FILE, str(self.root)).load_config()
        except Exception as error:
            raise InputError(f"Can't load {self.root / CONFIG_FILE}: {error!r}") from None
        self.folders = CourseDirectory(config=self.config)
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
            CONFIG_FILE: _CONFIG.format(course_id=course_id).encode(),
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

    @property
    def released(self) -> list[str]:
        return [name for name in self.assignments if self.remembered(name).get("released")]

    @property
    def exchange(self) -> Path:
        return Path(self.config.Exchange.get("root", "/usr/local/share/nbgrader/exchange"))

    @contextmanager
    def gradebook(self) -> Iterator[Gradebook]:
        # nbgrader links a new submission's rows before it adds them, and SQLAlchemy remarks on it.
        warnings.filterwarnings("ignore", "Object of type .* not in session")
        logging.getLogger("tornado.application").addFilter(_is_news)  # nbgrader's logger.
        try:
            with Gradebook(self.folders.db_url, self.folders.course_id) as book:
                yield book
        except Exception as error:  # nbgrader wraps the database's errors in several of its own.
            if _LOCKED not in str(error):
                raise
            raise InputError(
                "Another program has locked the gradebook. Nothing is lost: let it finish, or "
                "close it, and run this again."
            ) from None

    @contextmanager
    def writing(self) -> Iterator[None]:
        """One command at a time changes the folder."""
        with (self.state / "lock").open("w") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"Another `cutecamp cohort` is at work in {self.root}.") from None
            yield

    def remembered(self, assignment: str) -> dict[str, object]:
        return files.read_json(self.state / f"{assignment}.json", FORMAT_VERSION, "assignment")

    def remember(self, assignment: str, **facts: object) -> None:
        data = {"assignment": self.remembered(assignment) | facts}
        files.write_json(self.state / f"{assignment}.json", FORMAT_VERSION, data)

    def generate(self, assignment: str) -> None:
        """`nbgrader generate_assignment`, unless the released labs are up to date."""
        digest = hashlib.sha256(
            repr([(e.id, e.points) for e in catalog.exercises().values()]).encode()
        )
        for path in sorted(self.path("source", assignment).glob("*.ipynb")):
            digest.update(path.name.encode() + path.read_bytes())
        digest.update((self.root / SYLLABUS / syllabus.SETTINGS).read_bytes())
        digest.update(catalog.changes().own_digest.encode())
        is_there = self.path("release", assignment).is_dir()
        if is_there and self.remembered(assignment).get("generated") == digest.hexdigest():
            return
        self.remember(assignment, generated=None)
        folders = CourseDirectory(config=self.config, assignment_id=assignment)
        converter = GenerateAssignment(coursedir=folders, config=self.config, force=True)
        converter.log = logging.Logger("nbgrader", logging.ERROR)
        converter.log.addHandler(errors := _Errors())
        with self.gradebook() as book:
            match_labs(book, assignment, self.path("source", assignment))
            try:
                converter.start()
            except NbGraderException as error:
                raise InputError(f"Can't generate {assignment}: {errors.cause or error}") from None
        self.remember(assignment, generated=digest.hexdigest())


def _is_news(record: logging.LogRecord) -> bool:
    """A locked gradebook is reported once, without a traceback."""
    return _LOCKED not in record.getMessage()


class _Errors(logging.Handler):
    """nbgrader logs the exception that stopped it, and then raises a vaguer one."""

    cause = ""

    def emit(self, record: logging.LogRecord) -> None:
        if _LOCKED in record.getMessage():
            self.cause = _LOCKED
        elif record.getMessage().startswith(("Traceback", "Cannot")):
            last = record.getMessage().strip().splitlines()[-1]
            self.cause = self.cause or last.removeprefix("cutecamp.errors.InputError: ")
