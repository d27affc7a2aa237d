"""A schedule as a picture: a column for each role, with time running down the page."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from cutecamp_tools.figures import style
from cutecamp_tools.pipeline_checker.events import Event

MAX_ROWS = 36
_ROW, _LETTER, _BAR = 0.235, 0.07, 0.07  # inches
_LASTING = {
    "tma_load": ("load in flight", style.BLUE),
    "tma_store": ("store in flight", style.GREEN),
    "mma": ("WGMMA in flight", style.PURPLE),
    "enter": ("exclusive section", style.GREY),
}
_MARKS = {
    "fails": ("breaks the rule", style.RED),
    "stuck": ("waits for ever", style.RED),
    "involved": ("what it collides with", style.YELLOW),
}


def draw(events: tuple[Event, ...], every_lane: tuple[str, ...], fault: str | None) -> Figure:
    lanes = [lane for lane in every_lane if any(event.lane == lane for event in events)]
    rows = _rows(events, lanes)
    end = rows[-1] + 1
    first = max(end - MAX_ROWS, 0) if fault else 0
    tracks = _tracks(events)
    gutters, lefts = {}, [0.0]
    for lane in lanes:
        mine = [number for number, event in enumerate(events) if event.lane == lane]
        gutters[lane] = 0.12 + _BAR * max(tracks.get(number, -1) + 1 for number in mine)
        letters = max(len(lane) + 2, *(len(events[number].text) + 4 for number in mine))
        lefts.append(lefts[-1] + gutters[lane] + _LETTER * letters)
    left = dict(zip(lanes, lefts, strict=False))

    figure, axes = style.canvas(max(lefts[-1], 5.5), _ROW * (end - first + 1) + 0.75)
    axes.set(xlim=(0, lefts[-1]), ylim=(end - 0.4, first - 1.7))
    axes.axis("off")
    for column, lane in enumerate(lanes):
        axes.axvspan(*lefts[column : column + 2], color=("#F3F3F3", "white")[column % 2], lw=0)
        axes.text(left[lane] + 0.08, first - 1.1, lane, weight="bold", size=9, va="center")
    key = {}
    for number, event in enumerate(events):
        if event.until is not None:
            stop = rows[event.until] if event.until < len(events) else end
            label, key[label] = _LASTING[event.verb]
            x, top = left[event.lane] + 0.08 + _BAR * tracks[number], rows[number] - 0.25
            if stop >= first:
                span = [max(top, first - 0.5), stop]
                axes.plot([x, x], span, color=key[label], lw=3.2, solid_capstyle="butt")
        if rows[number] >= first:
            _write(axes, left[event.lane] + gutters[event.lane], rows[number], number, event)
            key |= dict([_MARKS[event.mark]] if event.mark else [])
    hidden = sum(row < first for row in rows)
    title = f"The shortest way to: {fault}" if fault else "One of the schedules"
    axes.set_title(title + f" (steps 1 to {hidden} not shown)" * bool(hidden), size=10, loc="left")
    if key:
        handles = [Patch(color=colour, label=label) for label, colour in key.items()]
        columns = len(key) if lefts[-1] > 8 else 3
        figure.legend(
            handles=handles, loc="outside lower left", ncols=columns, frameon=False, fontsize=8.5
        )
    return figure


def _write(axes: Any, x: float, row: int, number: int, event: Event) -> None:
    look: dict[str, Any] = {}
    if event.mark:
        look["bbox"] = {"boxstyle": "round,pad=0.2", "color": _MARKS[event.mark][1]}
        look["color"] = "black" if event.mark == "involved" else "white"
    label = "…" if event.mark == "stuck" else number + 1
    axes.text(x, row, f"{label}  {event.text}", size=8.5, va="center", in_layout=False, **look)


def _rows(events: tuple[Event, ...], lanes: list[str]) -> list[int]:
    """Steps share a row as long as reading it from left to right keeps their order."""
    rows, row, column = [], -1, len(lanes)
    for event in events:
        row += lanes.index(event.lane) <= column
        column = lanes.index(event.lane)
        rows.append(row)
    return rows


def _tracks(events: tuple[Event, ...]) -> dict[int, int]:
    """For each step that lasts, a place in its lane that is free for that long."""
    tracks: dict[int, int] = {}
    busy_until: dict[tuple[str, int], int] = {}
    for number, event in enumerate(events):
        if event.until is not None:
            track = 0
            while busy_until.get((event.lane, track), -1) >= number:
                track += 1
            tracks[number], busy_until[event.lane, track] = track, event.until
    return tracks
