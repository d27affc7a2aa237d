"""An answer: the text of the learner's helper cells and of one answer cell. Nothing else counts."""

import ast
from dataclasses import dataclass

from cutecamp import content, fingerprint
from cutecamp.errors import InputError
from cutecamp.exercise import Exercise


@dataclass(frozen=True)
class Source:
    label: str
    """What messages call it, as in "line 3 of your answer"."""
    text: str

    @classmethod
    def from_cell(cls, label: str, body: str) -> "Source":
        """A blank line stands in for the `%%` line, so that line numbers match the editor's."""
        return cls(label, "\n" + body)


@dataclass(frozen=True)
class Answer:
    sources: tuple[Source, ...]
    """Run in this order, in one namespace. The answer cell is last."""
    note: str = ""
    """Says which cell was taken, where that was not obvious."""

    @property
    def fingerprint(self) -> str:
        return fingerprint.of_sources(source.text for source in self.sources)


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
