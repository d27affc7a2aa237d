"""The two ways in which a rehearsal ends early, and the places in the source that they name."""

from collections.abc import Iterable
from typing import NamedTuple

from cutecamp.rehearsal.wording import listed, sentence

ANSWER = "your answer"


class Line(NamedTuple):
    """Where one of the learner's statements begins."""

    path: str
    label: str
    number: int
    given: bool = False
    """Whether the starter has it too. A slip is seldom there."""

    def __str__(self) -> str:
        return f"line {self.number}" + ("" if self.label == ANSWER else f" of {self.label}")


class Place(NamedTuple):
    lines: tuple[Line, ...] = ()
    """The learner's statements that are under way, outermost first."""
    inside: str = ""
    """The library function that the last of them is in the middle of, if any."""

    def __str__(self) -> str:
        if not self.lines:
            return f"the library's `{self.inside}`"
        own = next((line for line in reversed(self.lines) if not line.given), self.lines[-1])
        if own != self.lines[-1]:
            return f"{own} (through {self.lines[-1]})"
        return f"{own} (in `{self.inside}`)" if self.inside else str(own)


def places(some: Iterable[Place]) -> str:
    return listed(list(dict.fromkeys(map(str, some))))


class Slip(Exception):
    """The kernel is wrong. `blamed` are the places to quote, most to the point first."""

    def __init__(self, message: str, *blamed: Place | None, related: Iterable[Line] = ()) -> None:
        super().__init__(sentence(message))
        self.blamed = [place for place in blamed if place]
        self.related = list(related)
        self.hangs = "for ever" in message or "never ends" in message


class Shortfall(Exception):
    """The kernel is right, but lacks the technique that the exercise teaches."""


class NotFollowed(Exception):
    """The rehearsal has no model of this, so it says nothing about the kernel."""
