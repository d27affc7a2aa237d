"""An answer: the text of the learner's helper cells and of one answer cell. Nothing else counts."""

import ast
import re
from dataclasses import dataclass

from cutecamp.core import content
from cutecamp.core.exercise import Exercise
from cutecamp.errors import InputError
from cutecamp.storage import fingerprint

_MAGIC_LINE = re.compile(r"(\s*)(\w+\s*=\s*)?[%!]")
_MAX_MAGIC_LINES = 50


@dataclass(frozen=True)
class Source:
    label: str
    """What messages call it, as in "line 3 of your answer"."""
    text: str

    @classmethod
    def from_cell(cls, label: str, body: str) -> "Source":
        """A blank line stands in for the `%%` line, so that line numbers match the editor's."""
        return cls(label, "\n" + without_magics(body))


@dataclass(frozen=True)
class Answer:
    sources: tuple[Source, ...]
    """Run in this order, in one namespace. The answer cell is last."""
    note: str = ""
    """Says which cell was taken, where that was not obvious."""

    @property
    def fingerprint(self) -> str:
        return fingerprint.of_sources(source.text for source in self.sources)


def without_magics(text: str) -> str:
    """`text` with `pass` for each magic or shell line. Those are IPython's, and are not graded."""
    lines = text.split("\n")
    for _ in range(_MAX_MAGIC_LINES):
        try:
            ast.parse("\n".join(lines))
        except SyntaxError as error:
            index = min(error.lineno or 1, len(lines)) - 1
            if magic := _MAGIC_LINE.match(lines[index]):
                lines[index] = f"{magic[1]}pass"
                continue
        except (ValueError, RecursionError, MemoryError):
            pass
        break
    return "\n".join(lines)


def reference_text(exercise: Exercise) -> str:
    """The solution module as a lab's answer cell holds it: all but its docstring."""
    path = content.module_path(exercise.solution)
    if path is None:
        raise InputError(f"This installation has no reference answer for `{exercise.id}`.")
    text = path.read_text(encoding="utf-8")
    tree = ast.parse(text)
    skip = tree.body[0].end_lineno if ast.get_docstring(tree) else 0
    return "\n".join(text.splitlines()[skip:]).strip("\n")


def reference_answer(exercise: Exercise) -> Answer:
    return Answer((Source.from_cell("your answer", reference_text(exercise)),))
