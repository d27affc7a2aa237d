"""One step of a schedule, as reports list it and timelines draw it."""

from typing import Literal, NamedTuple

Mark = Literal["fails", "stuck", "involved"]


class Event(NamedTuple):
    lane: str
    verb: str
    text: str
    until: int | None
    """If this starts something that lasts: where in the schedule it ends, or past the end."""
    mark: Mark | None
