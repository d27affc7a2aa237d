"""The result card. Everything that came from an answer is escaped."""

import base64
import re
import time
from html import escape
from typing import Any

from IPython.display import DisplayHandle

from cutecamp.core import wording
from cutecamp.core.results import Result, Status, Verdict

METADATA_KEY = "cutecamp"
_COLOURS: dict[Status, str] = {
    "passed": "#009E73",
    "failed": "#D55E00",
    "not_attempted": "#8C8C8C",
    "not_measured": "#0072B2",
}


class Card:
    """One output that shows progress, and then becomes the result."""

    def __init__(self, title: str) -> None:
        self._title, self._began, self._handle = title, time.monotonic(), DisplayHandle()
        self._handle.display(self._working("starting"), raw=True)

    def progress(self, step: str) -> None:
        self._handle.update(self._working(step), raw=True)

    def finish(self, result: Result) -> None:
        self._handle.update(bundle(result), raw=True, metadata=metadata(result))

    def _working(self, step: str) -> dict[str, Any]:
        text = f"{self._title}: {step} ({time.monotonic() - self._began:.0f} s)"
        body = f"<progress style='width:5em'></progress> {escape(text)}"
        return {"text/html": _frame("working", _COLOURS["not_attempted"], body), "text/plain": text}


def bundle(result: Result) -> dict[str, str]:
    return {"text/html": html(result), "text/plain": wording.plain(result)}


def metadata(result: Result) -> dict[str, Any]:
    return {METADATA_KEY: result.as_json()}


def html(result: Result) -> str:
    title = f"<b>{escape(result.exercise.title)}</b> · {wording.headline(result)}"
    sign = f"<b style='color:{_COLOURS[result.status]}'>{wording.sign(result)}</b>"
    parts = [f"<div style='font-size:1.1em'>{sign} {title}</div>"]
    if result.note:
        parts.append(_text(result.note))
    if result.status == "not_attempted":
        parts.append(_text(result.verdicts[0].message))
    else:
        parts += map(_row, result.verdicts)
    return _frame(result.status, _COLOURS[result.status], "".join(parts))


def _frame(state: str, colour: str, body: str) -> str:
    return (
        f"<div class='cutecamp-card cutecamp-{state} tex2jax_ignore mathjax_ignore' "
        f"style='border-left:5px solid {colour};background:{colour}14;padding:.6em 1em;"
        f"max-width:60em;line-height:1.5'>{body}</div>"
    )


def _row(verdict: Verdict) -> str:
    body = _text(verdict.message)
    if png := verdict.png:
        image = base64.b64encode(png).decode()
        body += (
            f"<img alt='What is wrong' style='max-width:100%;margin-top:.5em' "
            f" src='data:image/png;base64,{image}'>"
        )
    if verdict.output:
        body += (
            "<details><summary>What your code printed</summary>"
            f"<pre style='margin:.3em 0'>{escape(verdict.output)}</pre></details>"
        )
    return (
        "<div style='display:flex;gap:1em;margin-top:.5em'><div style='flex:0 0 9em'>"
        f"{_sign(verdict.status)} <b>{verdict.check.kind}</b> "
        f"{wording.points(verdict)}<br>"
        f"<small>{wording.status(verdict.status)}</small></div>"
        f"<div style='min-width:0'>{body}</div></div>"
    )


def _sign(status: Status) -> str:
    return f"<b style='color:{_COLOURS[status]}'>{wording.SIGNS[status]}</b>"


def _text(message: str) -> str:
    marked = re.sub(r"`([^`\n]+)`", r"<code>\1</code>", escape(message))
    return f"<div style='white-space:pre-wrap;overflow-wrap:anywhere'>{marked}</div>"
