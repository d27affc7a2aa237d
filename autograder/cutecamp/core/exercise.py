"""What an exercise is: an id, a place in the course, a reference solution and its checks."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

from cutecamp.gpu.machine import Needs
from cutecamp.worker.references import Task

if TYPE_CHECKING:
    from numpy.random import Generator

    from cutecamp.core.attempt import Attempt

Kind = Literal["correct", "build", "speed"]
Language = Literal["python", "triton", "cute"]

ORDER: tuple[Kind, ...] = ("correct", "build", "speed")
MAX_BUILD_SHARE = 0.2
LIBRARY = "cutecamp_kernels"


@dataclass(frozen=True, kw_only=True)
class Check(ABC):
    kind: ClassVar[Kind]
    points: int
    about: str
    """What is checked, in a phrase. The lab shows it."""
    needs: Needs = "cpu"

    @property
    def best_on(self) -> Needs:
        """The hardware that has the last word. A verdict from any lesser is provisional."""
        return self.needs

    def labels(self, rng: "Generator", on_gpu: bool) -> list[str]:
        """What messages call its cases, if that is known without running an answer."""
        return []

    @property
    def description(self) -> str:
        return self.about

    def to_pass(self, exercise_id: str) -> str:
        """What it takes to pass, if the lab can't say. Shown while the check is not measured."""
        return ""

    @abstractmethod
    def run(self, attempt: "Attempt") -> str:
        """Say what passed, or else raise `Failure` or `NotMeasured`."""


@dataclass(frozen=True, kw_only=True)
class Exercise:
    id: str
    title: str
    lab: str
    """The notebook's name without its suffix, such as `0.2-a-matmul-in-triton`."""
    language: Language
    solution: str = ""
    """The reference answer's module, such as `answers.day0.triton_matmul`."""
    defines: tuple[str, ...]
    """The names that an answer must define."""
    checks: tuple[Check, ...]
    uses: tuple[str, ...] | None = None
    """The only parts of the kernel library that an answer may use, such as `hopper.config`.

    With no list, it may use all but the finished operators.
    """
    forbidden: tuple[str, ...] = ()
    """Dotted names, of any library, that an answer may not use."""
    allowed: tuple[str, ...] = ()
    """Dotted names that it may use, although they are otherwise refused."""
    hints: tuple[tuple[str, str], ...] = ()
    """Pairs of a regular expression and a hint, which is added to any failure that it matches.

    They are for an error of a library's, whose own words can't know what this exercise asks.
    """

    def __post_init__(self) -> None:
        kinds = [check.kind for check in self.checks]
        if kinds != [kind for kind in ORDER if kind in kinds] or "correct" not in kinds:
            raise ValueError(f"{self.id}: give `correct`, then at most one `build`, one `speed`")
        build = sum(check.points for check in self.checks if check.kind == "build")
        if build > MAX_BUILD_SHARE * self.points:
            raise ValueError(f"{self.id}: a build check is worth at most a fifth of the points")

    @property
    def day(self) -> int:
        return int(self.lab.partition(".")[0])

    @property
    def is_hunt(self) -> bool:
        """Whether its starter is a faulty kernel, and has no blank."""
        return self.id.startswith("hunt-")

    @property
    def is_optional(self) -> bool:
        return self.title.endswith(("(optional)", "(stretch)"))

    @property
    def points(self) -> int:
        return sum(check.points for check in self.checks)


@dataclass(frozen=True, kw_only=True)
class Study:
    """A measurement that a lesson shows. `bench` keeps it in the GPU record."""

    name: str
    task: Task
    """It is called in a worker, and returns plain lists and dictionaries."""
    language: Language
    needs: Needs
    live: bool = True
    """False if lessons always show the recorded result, as for a profiler's report."""
