"""What a verb returns. It is plain data, so it can come from another machine."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from cutecamp.core import wording
from cutecamp.core.results import WORST_FIRST
from cutecamp.workbench.machine_code import Kernel

Verb = Literal["verify", "inspect", "race", "profile"]
Status = Literal["passed", "failed", "not_measured"]


@dataclass(frozen=True)
class Timing:
    """One contender, at one point of a sweep."""

    name: str
    seconds: float
    """For one call: the median of the rounds."""
    spread: float
    """Between the rounds' quartiles, as a share of `seconds`."""
    bytes: float
    flops: float
    settings: dict[str, Any]


@dataclass(frozen=True)
class Launch:
    """Nsight Compute's view of one launch."""

    name: str
    metrics: dict[str, float]
    """In bytes, nanoseconds, counts and percent."""
    details: str
    """As `ncu` prints it."""


@dataclass(frozen=True)
class Report:
    verb: Verb
    status: Status
    message: str
    partly: bool = False
    """Something was not measured, but the kernel did run, and all that was measured is right."""
    gpu: str | None = None
    output: str = ""
    """What the code printed."""
    pictures: list[bytes] = field(default_factory=list)
    """PNG images."""
    kernels: list[Kernel] = field(default_factory=list)
    timings: list[Timing] = field(default_factory=list)
    launches: list[Launch] = field(default_factory=list)
    file: str | None = None
    """Where Nsight Compute's report was kept."""
    packed: list[str] = field(default_factory=list)
    """That report on its way there, as pieces of base64."""

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    def __repr__(self) -> str:
        if self.partly:
            heading = f"{wording.SIGNS['passed']} {self.verb}: passed all that was measured"
        else:
            heading = f"{wording.SIGNS[self.status]} {self.verb}: {wording.status(self.status)}"
        body = [*self.message.splitlines(), *(f"| {line}" for line in self.output.splitlines())]
        return "\n".join([heading, *(f"  {line}".rstrip() for line in body)])

    def _ipython_display_(self) -> None:
        from IPython.display import Image, display

        print(self, flush=True)
        for picture in self.pictures:
            display(Image(picture))

    def as_json(self) -> dict[str, Any]:
        plain = ("verb", "status", "message", "gpu", "output", "file")
        facts = ("name", "configuration", "threads", "registers", "spilled_bytes", "shared_bytes")
        return {name: getattr(self, name) for name in plain} | {
            "kernels": [
                {name: getattr(kernel, name) for name in facts}
                | {"accesses": [asdict(access) for access in kernel.accesses]}
                for kernel in self.kernels
            ],
            "timings": [asdict(timing) for timing in self.timings],
            "launches": [asdict(launch) for launch in self.launches],
        }


def worst(statuses: Iterable[Status]) -> Status:
    return min(statuses, key=WORST_FIRST.index)


def table(rows: list[list[str]], right: tuple[int, ...] = ()) -> list[str]:
    """Lines of text. The columns in `right` are flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell.rjust(widths[n]) if n in right else cell.ljust(widths[n])
            for n, cell in enumerate(row)
        ).rstrip()
        for row in rows
    ]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
