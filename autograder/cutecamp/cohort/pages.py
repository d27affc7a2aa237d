"""The learner's feedback page and the instructor's report. All text is escaped."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from html import escape

from nbgrader.api import Grade, SubmittedNotebook

from cutecamp.cohort.handins.handin import Handin
from cutecamp.cohort.lateness import score_of
from cutecamp.core import catalog
from cutecamp.core.results import Result, Verdict
from cutecamp.notebook import card, cells, replies

LEADERS = 10
COMMON_FAILURES = 3
_STYLE = (
    "body{font-family:sans-serif;max-width:62em;margin:2em auto;padding:0 1em;line-height:1.5}"
    "table{border-collapse:collapse}td,th{border-bottom:1px solid #ccc;padding:.25em .8em;"
    "text-align:left;vertical-align:top}.cutecamp-card{margin:1em 0}img{max-width:100%}"
    "blockquote{white-space:pre-wrap;border-left:3px solid #ccc;margin:1em 0;padding-left:1em}"
)


def feedback(
    entry: SubmittedNotebook, handin: Handin, results: Sequence[Result], written: dict[str, str]
) -> str:
    student, grades = entry.student, {grade.name: grade for grade in entry.grades}
    name = " ".join(filter(None, [student.first_name, student.last_name, f"({student.id})"]))
    most = sum(grade.cell.max_score for grade in grades.values())
    summary = f"{sum(map(score_of, grades.values())):g} of {most:g} points"
    if unmeasured := sum(r.unmeasured_points for r in results if _is_open(grades[r.exercise.id])):
        summary += f"; {unmeasured} were not measured, which is neither a pass nor a failure"
    if entry.late_submission_penalty:
        summary += f"; less {entry.late_submission_penalty:g} for lateness"
    parts = [f"<p>{escape(name)}: <b>{summary}</b>.</p>", _list(handin.problems)]
    comments = {c.name.removesuffix(cells.ANSWER_SUFFIX): c.manual_comment for c in entry.comments}
    cards = {result.exercise.id: card.html(result) for result in results}
    for key in dict.fromkeys([*cards, *sorted(grades)]):
        parts.append(cards.get(key) or _reply(written.get(key, "No reply.")))
        if not _is_open(grade := grades[key]):
            parts.append(f"<p>Your instructor gave this <b>{score_of(grade):g}</b> points.</p>")
        elif grade.auto_score is None:
            parts.append("<p>Your instructor has not graded this yet.</p>")
        if comment := comments.get(key):
            parts.append(
                f"<p>Your instructor writes:</p><blockquote>{escape(comment)}</blockquote>"
            )
    return _page(entry.name, parts)


def not_graded(stem: str, handin: Handin) -> str:
    """The assignment list offers feedback only once every submitted notebook has a page."""
    return _page(stem, ["<p>Nothing in this file was graded.</p>", _list(handin.problems)])


class Report:
    """Counts and leaders only, so its size does not grow with the cohort's."""

    def __init__(self) -> None:
        self.problems: list[str] = []
        self._outcomes: dict[str, Counter[str]] = defaultdict(Counter)
        self._failures: dict[str, Counter[str]] = defaultdict(Counter)
        self._leaders: dict[str, list[tuple[float, str, str]]] = defaultdict(list)

    def add(self, student: str, results: Iterable[Result]) -> None:
        for result in results:
            name, last = result.exercise.id, result.verdicts[-1]
            partly = result.status == "not_measured" and result.verdicts[0].status == "passed"
            self._outcomes[name]["partly" if partly else result.status] += 1
            if failed := [verdict for verdict in result.verdicts if verdict.status == "failed"]:
                self._failures[name][_gist(failed[0])] += 1
            if ratio := last.figures.get("ratio"):
                field = [*self._leaders[name], (ratio, student, last.gpu or "")]
                self._leaders[name] = sorted(field, reverse=True)[:LEADERS]

    def html(self) -> str:
        names = [name for name in catalog.exercises() if name in self._outcomes]
        kinds = ("passed", "partly", "failed", "not_attempted", "not_measured")
        rates = []
        for name in names:
            counts = self._outcomes[name]
            judged = counts.total() - counts["not_measured"]
            share = f"{(counts['passed'] + counts['partly']) / judged:.0%}" if judged else "–"
            rates.append([name, share, *(counts[kind] for kind in kinds)])
        failures = [
            [name, count, gist]
            for name in names
            for gist, count in self._failures[name].most_common(COMMON_FAILURES)
        ]
        leaders = [
            [name, place, student, f"{ratio:.2f}×", gpu]
            for name in names
            for place, (ratio, student, gpu) in enumerate(self._leaders[name], 1)
        ]
        heads = "Passed", "Passed all that was measured", "Failed", "Not attempted", "Not measured"
        sections = {
            "Needs your attention": _list(self.problems),
            "Pass rates": _table(["Exercise", "Pass rate", *heads], rates),
            "Commonest failures": _table(["Exercise", "Learners", "Failure"], failures),
            "Speed leaderboard": _table(["Exercise", "Place", "Learner", "Speed", "Card"], leaders),
        }
        parts = [f"<h2>{title}</h2>{body or '<p>None.</p>'}" for title, body in sections.items()]
        return _page("Cohort report", parts)


def _is_open(grade: Grade) -> bool:
    return grade.manual_score is None


def _reply(markdown: str) -> str:
    return f"<blockquote style='white-space:normal'>{replies.html(markdown)}</blockquote>"


def _gist(verdict: Verdict) -> str:
    """What a failure has in common with others like it: its explanation, less the numbers."""
    lines = [line for line in verdict.message.splitlines() if "`seed=" not in line]
    causes = [line for line in lines if line.startswith("Likely cause")]
    general = [line for line in lines if not line.startswith((" ", "Case ", "In `", "`"))]
    return re.sub(r"(?<!\w)\d([\d,.]*\d)?", "…", [*causes, *general, *lines, ""][0])[:200]


def _list(items: Sequence[str]) -> str:
    return f"<ul>{''.join(f'<li>{escape(item)}</li>' for item in items)}</ul>" if items else ""


def _table(heads: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    def row(tag: str, values: Sequence[object]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(str(value))}</{tag}>' for value in values)}</tr>"

    body = "\n".join(row("td", values) for values in rows)
    return f"<table>{row('th', heads)}\n{body}</table>" if rows else ""


def _page(title: str, parts: Iterable[str]) -> str:
    head = f"<meta charset='utf-8'><title>{escape(title)}</title><style>{_STYLE}</style>"
    return "\n".join([f"<!doctype html><html lang='en'>{head}<h1>{escape(title)}</h1>", *parts])
