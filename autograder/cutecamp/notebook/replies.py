"""Written replies: finding all of a learner's text for a question, and showing it as typed."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from html import escape
from typing import Any

from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath

from cutecamp.notebook import cells, renewal

Cell = Mapping[str, Any]

PICTURE = re.compile(r"data:image/(?:png|jpeg|gif|webp);base64,[A-Za-z0-9+/=]+")
MAX_MARKDOWN = 50_000
"""Longer text is shown unformatted, since some Markdown takes quadratic time."""
MAX_OUTPUT = 5000
_STUB = re.compile(r"^[ \t]*YOUR ANSWER HERE[ \t]*$\n?", re.MULTILINE)


def is_question(cell: Cell) -> bool:
    role = (cell.get("metadata") or {}).get("nbgrader") or {}
    return cell["cell_type"] == "markdown" and bool(role.get("solution") or role.get("task"))


def lines_of(notebook: Sequence[Cell]) -> set[str]:
    return {line.strip() for cell in notebook for line in cells.text_of(cell).split("\n")}


def find(
    master: Sequence[Cell], submitted: Sequence[Cell], given: Collection[str] = ()
) -> dict[str, str]:
    """The reply to each of the released lab's questions that has one, as Markdown.

    A reply is the question's own cell, of any type, and the cells added next to it. If the
    notebook is nothing but questions, every added cell belongs to one. `given` has more lines that
    are not the learner's, such as an earlier wording of the question.
    """
    questions = {cells.grade_id(cell): cell for cell in master if is_question(cell)}
    if not questions:
        return {}
    lines = {*lines_of(master), *given}
    takes_all = not any(map(_is_exercise, [*master, *submitted]))
    sections = _sections(master, takes_all)
    current = next(iter(questions)) if takes_all else None
    pieces: dict[str, list[str]] = {name: [] for name in questions}
    for cell in submitted:
        text, name = cells.text_of(cell), cells.grade_id(cell)
        is_given = bool(text.strip()) and lines_of([cell]) <= lines | {""}
        if str(cell.get("id")).startswith(renewal.NOTE_ID):
            continue
        original = next((key for key in (str(cell.get("id")), text) if key in sections), None)
        if name in questions:
            current = name
        elif original:
            current = sections[original]
        elif not takes_all and (is_given or _is_exercise(cell)):
            current = None
        is_reply_cell = name in questions and questions[name]["metadata"]["nbgrader"]["solution"]
        if original and not is_reply_cell:  # Typed into the question itself.
            text = "\n".join(line for line in text.split("\n") if line.strip() not in lines - {""})
        if current and not is_given and (text := _STUB.sub("", text).strip("\n")).strip():
            pieces[current].append(_as_markdown(cell, text))
    return {name: "\n\n".join(dict.fromkeys(found)) for name, found in pieces.items() if found}


def html(markdown: str) -> str:
    """As Jupyter shows it, except that HTML in it stays text."""
    if len(PICTURE.sub("", markdown)) <= MAX_MARKDOWN:
        with suppress(Exception):  # Whatever the parser can't take is still shown, below.
            return _render(markdown, escape=True, allow_harmful_protocols=False)
    text = re.sub(rf"!\[[^][]*\]\(({PICTURE.pattern})\)", r"<img src='\1'>", escape(markdown))
    return f"<pre style='white-space:pre-wrap'>{text}</pre>"


def inert(markdown: str) -> str:
    """A text cell that formgrader, which runs any HTML in one, shows as `html` does."""
    # Without Bootstrap's class, formgrader's style runs a table's columns together.
    safe = html(markdown).replace("<table>", '<table class="table table-bordered">')
    if len(PICTURE.sub("", markdown)) <= MAX_MARKDOWN:
        with suppress(Exception):
            if safe == _render(markdown, escape=False):
                return markdown
    # A block of HTML is passed on as it is, up to a blank line or a formula.
    return f"<div>{safe}</div>".translate({ord(sign): f"&#{ord(sign)};" for sign in "\n\r$\\"})


def _render(markdown: str, **options: bool) -> str:
    renderer = IPythonRenderer(exclude_anchor_links=True, **options)
    return str(MarkdownWithMath(renderer=renderer).render(markdown))


def _is_exercise(cell: Cell) -> bool:
    text = cells.text_of(cell)
    is_graded = cells.grade_id(cell).endswith(cells.ANSWER_SUFFIX) or cells.MAGIC.match(text)
    return cell["cell_type"] == "code" and bool(is_graded or "cutecamp.check(" in text)


def _sections(master: Sequence[Cell], takes_all: bool) -> dict[str, str | None]:
    """The question that text added after a given cell replies to, by that cell's id and text."""
    asked = [n for n, cell in enumerate(master) if is_question(cell)]
    sections = {}
    for position, cell in enumerate(master):
        nearest = next((n for n in asked if n >= position), asked[-1])
        is_near = takes_all or nearest - position in (0, 1)
        for key in filter(None, (cell.get("id"), cells.text_of(cell))):
            sections[key] = cells.grade_id(master[nearest]) if is_near else None
    return sections


def _as_markdown(cell: Cell, text: str) -> str:
    if cell["cell_type"] == "markdown":
        return _with_pictures(text, cell.get("attachments"))
    return "\n\n".join([_fenced(text), *_outputs(cell)])


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"


def _outputs(cell: Cell) -> Iterator[str]:
    """What a code cell printed and drew, which may be the very measurements that were asked for."""
    with suppress(TypeError, AttributeError):  # Damaged outputs cost the reply none of its text.
        for output in cell.get("outputs") or ():
            data = output.get("data") or {}
            if picture := _picture(data):
                yield f"![Output]({picture})"
            elif text := cells.text_of({"source": output.get("text") or data.get("text/plain")}):
                cut = f"\n… and {len(text) - MAX_OUTPUT:,} more characters"
                yield _fenced(text[:MAX_OUTPUT].rstrip() + cut * (len(text) > MAX_OUTPUT))


def _with_pictures(text: str, attachments: Any) -> str:
    """Pasted pictures go into the text itself, so that they go wherever it does."""
    attached = dict(attachments) if isinstance(attachments, dict) else {}

    def inline(link: re.Match[str]) -> str:
        return f"]({_picture(attached.pop(link[1], {})) or 'missing'}"  # Once: it bounds the size.

    return re.sub(r"\]\(attachment:([^)\s]*)", inline, text)


def _picture(data: Any) -> str | None:
    with suppress(TypeError, AttributeError):
        for kind, encoded in data.items():
            address = f"data:{kind};base64,{''.join(''.join(encoded).split())}"
            if PICTURE.fullmatch(address):
                return address
    return None
