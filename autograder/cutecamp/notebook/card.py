"""The result card. Its markup is in `card.html`, where everything is escaped."""

import base64
import re
import textwrap
import time
from collections.abc import Sequence
from typing import Any

import jinja2
from IPython.display import DisplayHandle
from markupsafe import Markup

from cutecamp.core import wording
from cutecamp.core.answer import Source
from cutecamp.core.results import Result, Status

METADATA_KEY = "cutecamp"
_CAUTION = (
    "This is the text that was graded, as you last ran it. "
    "If you have edited it since, run its cell again."
)
_COLOURS: dict[Status, str] = {
    "passed": "#009E73",
    "failed": "#D55E00",
    "not_attempted": "#8C8C8C",
    "not_measured": "#0072B2",
}
_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("cutecamp.notebook", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)
_ENVIRONMENT.globals.update(
    wording=wording,
    colours=_COLOURS,
    base64=lambda data: base64.b64encode(data).decode(),
    pieces=re.compile(r"`([^`\n]+)`").split,  # Every second one is code.
    links=re.compile(r"(course/reference/\w+\.ipynb#[\w,-]+)").split,
)


class Card:
    """One output that shows progress, and then becomes the result."""

    def __init__(self, title: str) -> None:
        self._title, self._began, self._handle = title, time.monotonic(), DisplayHandle()

    def start(self) -> None:
        self._handle.display(self._working("starting"), raw=True)

    def progress(self, step: str) -> None:
        self._handle.update(self._working(step), raw=True)

    def finish(self, result: Result, graded: Sequence[Source] = ()) -> None:
        """`graded` is the text to show, where it may differ from what is on screen."""
        self._handle.update(bundle(result, graded), raw=True, metadata=metadata(result))

    def stop(self, reason: str) -> None:
        text = f"{self._title}: the check stopped, with no verdict. {reason}"
        self._handle.update({"text/html": _render("stopped", text), "text/plain": text}, raw=True)

    def _working(self, step: str) -> dict[str, Any]:
        text = f"{self._title}: {step} ({time.monotonic() - self._began:.0f} s)"
        return {"text/html": _render("working", text), "text/plain": text}


def bundle(result: Result, graded: Sequence[Source] = ()) -> dict[str, str]:
    lines = [wording.plain(result), *([f"  {_CAUTION}"] if graded else [])]
    lines += [textwrap.indent(source.text.strip("\n"), " " * 6) for source in graded]
    return {"text/html": str(html(result, graded)), "text/plain": "\n".join(lines)}


def metadata(result: Result) -> dict[str, Any]:
    return {METADATA_KEY: result.as_json()}


def html(result: Result, graded: Sequence[Source] = ()) -> Markup:
    """Safe to put in another template as it is."""
    return _render("finished", result, graded, _CAUTION)


def _render(macro: str, *arguments: object) -> Markup:
    return Markup(getattr(_ENVIRONMENT.get_template("card.html").module, macro)(*arguments))
