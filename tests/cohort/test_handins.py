"""Finding a learner's work, however it was typed, named, filed and stamped."""

import copy
import datetime
import json

import nbformat
import pytest
from bs4 import BeautifulSoup
from nbconvert.filters import markdown2html
from nbformat.v4 import new_code_cell, new_markdown_cell, new_output, new_raw_cell

from cutecamp.cohort import questions
from cutecamp.cohort.handins import times
from cutecamp.cohort.handins.handin import Reader
from cutecamp.cohort.handins.labs import Lab
from cutecamp.core import content
from cutecamp.notebook import marking, replies

LAB, QUESTION, REPLY = "0.1-the-machine", "0.9-your-measurements", "day0-measurements"
A, B = "The tile took 96 registers.", "So registers set the limit."


def question(day):
    notebook = questions.notebook(day)
    notebook.cells[1].source = "YOUR ANSWER HERE"
    return notebook


MACHINE = nbformat.read(content.lab_path("exercises", LAB), as_version=4)
LABS = [
    Lab("day0", LAB, MACHINE, frozenset()),
    Lab("day0", QUESTION, question(0), frozenset({"An earlier wording."})),
    Lab("day1", "1.9-your-measurements", question(1), frozenset()),
]
PROMPT, BLANK = question(0).cells


def typed(cell, source, **changes):
    return {**cell, "source": source, **changes}


def answer(number, exercise="occupancy"):
    return [new_code_cell(f"%%answer {exercise}\nattempt = {number}")]


@pytest.fixture
def read(tmp_path):
    def read(files):
        for name, cells in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            text = cells if isinstance(cells, str) else json.dumps({"cells": cells})
            (tmp_path / name).write_text(text)
        reader = Reader(["day0", "day1"], LABS, lambda d: [x for x in LABS if x.assignment == d])
        return {h.assignment: h for h in reader.read("ann", sorted(tmp_path.iterdir()))}

    return read


@pytest.mark.parametrize("name", [QUESTION, f"lee_11_501_{QUESTION}-1", "essay", "sub/Untitled"])
@pytest.mark.parametrize(
    "cells",
    [
        [PROMPT, typed(BLANK, f"{A}\n\n{B}")],
        [PROMPT, typed(BLANK, f"YOUR ANSWER HERE\n{A} {B}")],
        [PROMPT, typed(BLANK, A), new_markdown_cell(B)],
        [PROMPT, typed(BLANK, A), typed(BLANK, B)],
        [PROMPT, new_markdown_cell(A), BLANK, new_code_cell(f"# {B}")],
        [PROMPT, typed(BLANK, f"{A}\n{B}", cell_type="code")],
        [PROMPT, new_raw_cell(A), new_code_cell("f()", outputs=[new_output("stream", text=B)])],
        [typed(PROMPT, f"{PROMPT.source}\n\n{A}"), typed(BLANK, B)],
        [new_markdown_cell(A), new_markdown_cell(B)],
        [{"cell_type": "markdown", "source": text} for text in (PROMPT.source, A, B)],
    ],
)
def test_all_of_a_reply_is_found(read, name, cells):
    reply = read({f"day0/{name}.ipynb": cells})["day0"].replies[QUESTION][REPLY]
    assert reply.index(A) < reply.index(B)
    assert "Pick two" not in reply and "YOUR ANSWER" not in reply


@pytest.mark.parametrize(
    "cells",
    [
        [PROMPT, BLANK, new_code_cell("")],
        [*map(new_markdown_cell, PROMPT.source.split("\n\n")), BLANK],
        [typed(PROMPT, "An earlier wording."), BLANK],
        [PROMPT, BLANK, new_markdown_cell("This lab was renewed.", id="cutecamp-note-1")],
    ],
)
def test_no_reply_is_made_of_given_text(read, cells):
    assert not read({f"day0/{QUESTION}.ipynb": cells})["day0"].replies


def test_in_a_lab_with_exercises_only_the_cells_beside_a_question_reply_to_it():
    master = copy.deepcopy(MACHINE)
    asked = [new_markdown_cell(text) for text in ("Why?", "YOUR ANSWER HERE", "How?", "Say.")]
    marking.give_role(asked[1], "why", solution=True, points=1)
    marking.give_role(asked[3], "how", solution=True, points=1)
    master.cells[3:3] = asked
    submitted = list(master.cells)
    submitted.insert(7, new_markdown_cell(B))
    submitted.insert(5, new_markdown_cell(A))
    submitted += [new_markdown_cell("A note to myself.")]
    assert replies.find(master.cells, submitted) == {"why": A, "how": B}


@pytest.mark.parametrize(
    ("markdown", "tag", "text"),
    [
        ("With `regs < 128` it fits.", "code", "regs < 128"),
        ("```\nif a<b and c>d:\n```", "code", "if a<b and c>d:"),
        ("So a<b and c>d.", "p", "So a<b and c>d."),
        ("| tile | regs |\n|--|--|\n| <b>64 | `<128` |\n\n$$a<b$$", "td", "<b>64"),
        ("<script>alert(1)</script>\n\nNext.", "p", "<script>alert(1)</script>"),
        ("![lost][1] <i>\n\n[1]: attachment:lost.png", "pre", "<i>"),
    ],
)
def test_a_reply_renders_as_it_was_typed(markdown, tag, text):
    for html in (replies.html(markdown), markdown2html(replies.inert(markdown))):
        page = BeautifulSoup(html, "html.parser")
        assert text in page.find(tag).text
        assert not page.find(["script", "b", "i"])


def test_a_reply_can_t_link_to_a_script():
    assert "javascript:" not in markdown2html(replies.inert("[Look](javascript:alert(1))"))


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        (LAB, f"{LAB} (1)"),
        (f"{LAB} (9)", f"{LAB} (10)"),
        (f"lee_11_501_{LAB}", f"lee_LATE_11_502_{LAB}-1"),
        (f"lee_11_99_{LAB}", f"lee_11_100_{LAB}"),
        ("my lab_v2", "my lab_v11"),
        (f"attempt9/{LAB}", f"attempt10/{LAB}"),
        (f"Attempt 9/{LAB} (1)", f"Attempt 10/{LAB}"),
        (LAB, f"attempt2/{LAB}"),
        (f"old/{LAB} (3)", LAB),
        (f"2027-02-01/{LAB}", f"2027-02-10/{LAB}"),
        (f"{LAB}-Copy1", LAB),
    ],
)
def test_the_latest_attempt_is_graded_and_named(read, earlier, later):
    handin = read({f"day0/{later}.ipynb": answer(2), f"day0/{earlier}.ipynb": answer(1)})["day0"]
    assert "attempt = 2" in handin.answers["occupancy"].sources[-1].text
    assert handin.files[LAB] == f"day0/{later}.ipynb"
    [(kind, text)] = handin.notices
    assert kind == "attempt" and f"{later}.ipynb was graded" in text


def test_what_the_latest_attempt_leaves_blank_comes_from_an_earlier_one(read):
    files = {
        f"day0/{LAB}.ipynb": answer(1) + answer(1, "roofline"),
        f"day0/{LAB}-1.ipynb": answer(2),
        f"day0/{QUESTION}.ipynb": [typed(BLANK, A)],
        f"day0/{QUESTION}-1.ipynb": [typed(BLANK, B)],
    }
    handin = read(files)["day0"]
    assert "attempt = 1" in handin.answers["roofline"].sources[-1].text
    assert "`roofline` is blank there" in handin.notices[0].text
    assert handin.replies == {QUESTION: {REPLY: B}}


def test_a_lab_in_another_day_s_folder_is_found_and_keeps_its_own_time(read):
    handins = read(
        {
            f"day0/{QUESTION}.ipynb": [typed(BLANK, A)],
            "day0/timestamp.txt": "2027-02-01 12:00 UTC",
            "day1/mine.ipynb": answer(1),
            f"day1/{QUESTION}.ipynb": [typed(BLANK, B)],
            "day1/timestamp.txt": "2027-02-08 12:00 UTC",
            "day1/submission_secret.txt": "secret",
        }
    )
    day0 = handins["day0"]
    assert "attempt = 1" in day0.answers["occupancy"].sources[-1].text
    assert day0.replies == {QUESTION: {REPLY: A}}
    assert [kind for kind, _ in day0.notices] == ["wrong_day"]
    assert (day0.timestamp.day, day0.times[LAB].day) == (1, 8)
    assert day0.other_pages == [("secret", "mine", LAB)]
    assert handins["day1"].is_misfiled and handins["day1"].pages == {QUESTION: None}


def test_each_submitted_name_gets_a_page(read):
    files = {"day0/mine.ipynb": answer(1), "day0/cut.ipynb": "{", "day0/scratch.ipynb": []}
    assert read(files)["day0"].pages == {"mine": LAB, "cut": None, "scratch": None}


@pytest.mark.parametrize(
    "text",
    [
        "2027-02-01 16:30:00.000000 UTC",
        "2027-02-01 16:30",
        "2027-02-01T16:30:00Z",
        "2027-02-01 17:30:00 +0100",
        "2027-02-01 17:30:00 +01:00\r\n",
        "2027-02-01T22:00 +0530",
        "2027-02-01 08:30:00-08:00",
        "2027-02-01 10:30 America/Chicago",
        "2027-02-01 11:30 EST",
        "Mon, 01 Feb 2027 17:30:00 +0100",
        "February 1, 2027 5:30 PM Europe/Paris",
    ],
)
def test_a_time_is_read_rightly(text):
    assert times.parse(text) == datetime.datetime(2027, 2, 1, 16, 30)


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("2027-02-01 17:00 CST", "`CST` does not name one"),
        ("2027-02-01 17:00 Europe/Atlantis", "`Europe/Atlantis`"),
        ("2027-02-01 17:00 GMT+1", "sign"),
        ("02/01/2027 17:00 UTC", "day could be its month"),
        ("17:00 UTC", "lacks a part"),
        ("2027-11-07 01:30 America/Chicago", "clocks change"),
        ("2027-03-14 02:30 America/Chicago", "clocks change"),
        ("soon", "not a date"),
    ],
)
def test_an_ambiguous_time_is_refused_and_costs_no_points(read, text, why):
    handin = read({f"day0/{LAB}.ipynb": answer(1), "day0/timestamp.txt": text})["day0"]
    [(kind, said)] = handin.notices
    assert handin.timestamp is None and kind == "timestamp" and why in said
