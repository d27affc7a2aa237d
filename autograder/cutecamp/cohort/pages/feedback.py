"""A learner's pages for one day: one for each lab, and one for the whole."""

from collections.abc import Mapping

from markupsafe import Markup
from nbgrader.api import Student, SubmittedAssignment

from cutecamp.cohort.handins.handin import Handin
from cutecamp.cohort.pages.templates import render
from cutecamp.cohort.records import Record
from cutecamp.core.results import Result
from cutecamp.notebook import card, cells, replies

DAY_PAGE = "index.html"


def pages(
    submission: SubmittedAssignment, handin: Handin, record: Record, results: Mapping[str, Result]
) -> dict[str, str]:
    """By file name. Each has the day's total, since the exchange delivers only the labs' pages."""
    common = {"name": name_of(submission.student), "record": record, "problems": handin.problems}
    found = {DAY_PAGE: render("day.html", title=handin.assignment, is_for_a_file=False, **common)}
    for entry in submission.notebooks:
        marks = [mark for mark in record.marks if mark.lab == entry.name]
        written = handin.replies.get(entry.name, {})
        found[f"{entry.name}.html"] = render(
            "lab.html",
            title=entry.name,
            marks=marks,
            penalty=entry.late_submission_penalty,
            cards={mark.id: card.html(results[mark.id]) for mark in marks if mark.id in results},
            replies={name: Markup(replies.html(text)) for name, text in written.items()},
            comments={
                c.name.removesuffix(cells.ANSWER_SUFFIX): c.manual_comment for c in entry.comments
            },
            **common,
        )
    # The assignment list offers feedback only once every submitted notebook has a page.
    for stem, lab in handin.pages.items():
        if f"{stem}.html" not in found:
            other = found.get(f"{lab}.html")
            found[f"{stem}.html"] = other or render(
                "day.html", title=stem, is_for_a_file=True, **common
            )
    return found


def name_of(student: Student) -> str:
    name = " ".join(filter(None, [student.first_name, student.last_name]))
    return f"{name} ({student.id})" if name else str(student.id)
