"""Time stamps and due dates. The gradebook keeps them in UTC, with no zone."""

import datetime
import re
import zoneinfo

from dateutil import parser, tz

_ADVICE = "Write it like `2027-02-01 17:00 UTC`, `… +01:00` or `… America/Chicago`."
_ZONE = re.compile(r"\s([A-Za-z]+(?:/[\w+-]+)+)$")
"""A zone's full name, which dateutil's parser does not take."""
_ELSEWHEN = datetime.datetime(2000, 1, 1), datetime.datetime(2004, 3, 3)


class Unclear(ValueError):
    """The text is no time, or could be either of two. The message says why."""


def parse(value: str | datetime.datetime | None) -> datetime.datetime | None:
    """A time with no zone is in UTC, as it is to nbgrader."""
    time = _read(value.strip()) if isinstance(value, str) else value
    if time is None or time.tzinfo is None:
        return time
    return time.astimezone(datetime.UTC).replace(tzinfo=None)


def _read(text: str) -> datetime.datetime:
    try:
        return _one_meaning(text)
    except (ValueError, OverflowError) as error:
        why = error if isinstance(error, Unclear) else "it is not a date and a time"
        raise Unclear(f"Can't tell what time {text[:60]!r} is: {why}. {_ADVICE}") from None


def _one_meaning(text: str) -> datetime.datetime:
    if re.search(r"(UTC|GMT)\s*[+-]0*:?0*[1-9]", text) and not _ZONE.search(text):
        raise Unclear("after `UTC` or `GMT`, programs disagree on what the offset's sign means")
    named, rest = _ZONE.search(text), _ZONE.sub("", text)
    year_first = bool(re.match(r"\d{4}", rest))
    time: datetime.datetime
    time, other = (
        parser.parse(rest, default=default, dayfirst=day_first, tzinfos=_zone)
        for default, day_first in zip(_ELSEWHEN, (False, not year_first), strict=True)
    )
    if time != other:
        raise Unclear("it lacks a part of the date, or its day could be its month")
    if named and not time.tzinfo:
        time = time.replace(tzinfo=_zone(named[1], None))
    if time.tzinfo and (tz.datetime_ambiguous(time) or not tz.datetime_exists(time)):
        raise Unclear("the clocks change in that hour")
    return time


def _zone(name: str | None, offset: int | None) -> datetime.tzinfo | None:
    if offset is not None:
        return datetime.timezone(datetime.timedelta(seconds=offset))
    try:
        return zoneinfo.ZoneInfo(name) if name else None
    except zoneinfo.ZoneInfoNotFoundError:
        raise Unclear(f"`{name}` does not name one time zone") from None
