"""What an answer or an instructor wrote stays text on the card."""

from dataclasses import replace

from bs4 import BeautifulSoup

from cutecamp.core import catalog
from cutecamp.core.answer import Source
from cutecamp.core.results import Result, Verdict
from cutecamp.notebook import card

TAG = "<script>{{ 1 + 1 }}</script>"


def test_every_text_is_escaped():
    exercise = replace(catalog.exercise("occupancy"), title=TAG)
    message = f"{TAG}\n  call `{TAG}` & go"
    verdict = Verdict(exercise.checks[0], "failed", message, output=TAG, picture=b"\x89PNG")
    html = card.html(Result(exercise, (verdict,), TAG), [Source(TAG, TAG)])
    page = BeautifulSoup(html, "html.parser")
    assert not page.find("script")
    assert page.get_text().count(TAG) == 7
    assert page.code.parent.get_text() == message.replace("`", "")
    assert page.img["src"] == "data:image/png;base64,iVBORw=="
