"""An answer: the text of one answer cell and of the helper cells that it uses. No more counts."""

import ast
import re
from dataclasses import dataclass, field
from itertools import combinations, islice

from cutecamp.core import content
from cutecamp.core.exercise import Exercise
from cutecamp.errors import InputError
from cutecamp.storage import fingerprint

_MAGIC_LINE = re.compile(r"(\s*)(\w+\s*=\s*)?[%!]")
_MAX_MAGIC_LINES = 50
_MAX_RELEASED_FINGERPRINTS = 32


@dataclass(frozen=True)
class Source:
    label: str
    """What messages call it, as in "line 3 of your answer"."""
    text: str

    @classmethod
    def from_cell(cls, label: str, body: str, first_line: int = 2) -> "Source":
        """Blank lines stand in for the `%%` line, so that line numbers match the editor's."""
        return cls(label, "\n" * (first_line - 1) + without_magics(body))


@dataclass(frozen=True)
class Answer:
    sources: tuple[Source, ...]
    """Run in this order, in one namespace. The answer cell is last."""
    note: str = ""
    """Says which cell was taken, where that was not obvious."""
    whole: tuple[Source, ...] = field(default=(), compare=False)
    """Every helpers cell of its notebook, used or not, and then the answer cell."""

    @property
    def fingerprint(self) -> str:
        return fingerprint.of_sources(source.text for source in self.sources)

    @property
    def released_fingerprints(self) -> list[str]:
        """What version 1 of a result file may be named, likeliest first.

        That took in every helpers cell that the notebook had then, which may be fewer than now.
        """
        whole, used = self.whole or self.sources, {source.label for source in self.sources}
        unused = [source for source in whole if source.label not in used]
        absent = (set(some) for n in range(len(unused) + 1) for some in combinations(unused, n))
        return [
            fingerprint.of_sources(source.text for source in whole if source not in left_out)
            for left_out in islice(absent, _MAX_RELEASED_FINGERPRINTS)
        ]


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
    return without_docstring(path.read_text(encoding="utf-8"))


def without_docstring(text: str) -> str:
    tree = ast.parse(text)
    skip = tree.body[0].end_lineno if ast.get_docstring(tree) else 0
    return "\n".join(text.splitlines()[skip:]).strip("\n")


def reference_answer(exercise: Exercise) -> Answer:
    return Answer((Source.from_cell("your answer", reference_text(exercise)),))
