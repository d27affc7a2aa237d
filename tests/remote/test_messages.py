"""What comes back over a link is read as data of an expected type, or refused."""

import json
import os
import pickle
import struct
from typing import Any, Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cutecamp.gpu.machine import Machine, this_machine
from cutecamp.notebook.running import Outcome
from cutecamp.remote import messages
from cutecamp.remote.messages import TO_HOST, TO_LAPTOP, Inbox, read_as


def sent(value):
    return json.loads(messages.line("", {"value": value}))["value"]


def png(width, height, padding=0):
    return b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, height) + bytes(padding)


@pytest.fixture
def inbox(tmp_path):
    def holding(data):
        (tmp_path / "input").write_bytes(data)
        opened.append(os.open(tmp_path / "input", os.O_RDONLY))
        return Inbox(opened[-1], TO_LAPTOP)

    opened = []
    yield holding
    for descriptor in opened:
        os.close(descriptor)


def test_messages_are_found_among_chatter_labels_and_echoes(inbox):
    text = (
        '{"job": 7}\nno end of line'
        + messages.line(TO_LAPTOP, {"job": 1})
        + messages.line(TO_HOST, {"job": 8})
        + f'0: {TO_LAPTOP}{{"job": 2}}\r\n'
    )
    received = inbox(b"\xff\xfe motd\n" + text.encode())
    assert [received.get(1), received.get(1)] == [{"job": 1}, {"job": 2}]
    with pytest.raises(EOFError):
        received.get(1)


@pytest.mark.parametrize("body", [b"[1]", b"{", b"[" * 10**5, pickle.dumps({})], ids=range(4))
def test_a_marked_line_that_is_no_message_is_refused(inbox, body):
    with pytest.raises(ValueError):
        inbox(TO_LAPTOP.encode() + body + b"\n").get(1)


def test_an_endless_line_is_not_kept(inbox, monkeypatch):
    monkeypatch.setattr(messages, "LINE_LIMIT", 1000)
    with pytest.raises(ValueError, match="a message of over"):
        inbox(b"x" * 2**17).get(1)


def test_what_is_sent_comes_back_equal():
    outcome = (["a × b\n\tµs", png(640, 480)], None)
    assert read_as(Outcome, sent(outcome)) == outcome
    assert read_as(Machine, sent(this_machine())) == this_machine()
    data = {"rates": [1.5, 2, None, True], "by": {"name": "x"}}
    assert read_as(Any, sent(data)) == data


def test_text_cannot_drive_a_terminal():
    assert read_as(Any, {"\x9b": ["a\x1b]0;b\x07\r\u202ec\ud800\n"]}) == {"": ["a]0;bc\n"]}
    assert len(read_as(str, "x" * 10**5)) == messages.TEXT_LIMIT


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (bytes, b"<svg onload='alert(1)'></svg>"),
        (bytes, png(10**5, 10**5)),
        (bytes, png(8, 8, messages.PNG_BYTES)),
        (bytes, png(8, 8)[:18]),
        (float, float("nan")),
        (float, 10**400),
        (int, True),
        (Literal["passed"], "<b>"),
        (dict[str, float], {"ratio": "fast"}),
        (tuple[int, int], [9]),
        (Machine, {"present": {"name": 1}}),
    ],
    ids=range(11),
)
def test_a_value_of_another_kind_is_refused(kind, value):
    with pytest.raises(ValueError):
        read_as(kind, sent(value))


_LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4)
_KEYS = st.sampled_from(["png", "present", "name", "capability"])


@given(st.recursive(_LEAVES, lambda x: st.lists(x, max_size=2) | st.dictionaries(_KEYS, x)))
def test_any_json_gives_the_type_or_a_value_error(value):
    for kind, expected in ((Outcome, tuple), (Machine, Machine), (bytes, bytes)):
        try:
            found = read_as(kind, value)
        except ValueError:
            continue
        assert isinstance(found, expected)
