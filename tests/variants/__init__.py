"""Answers other than the reference: each module here has `VARIANTS`, for test_answers.py."""

import importlib
import pkgutil
from dataclasses import dataclass, field

from cutecamp.core import catalog
from cutecamp.core.answer import reference_text


@dataclass(frozen=True)
class Variant:
    exercise: str
    name: str
    edits: dict[str, str] = field(default_factory=dict)
    """Old text to new, in the reference answer."""
    hint: str | None = None
    """A regular expression that the failure must match. None for a right answer."""
    kind: str = "correct"
    """The first check to fail, or "any" where that depends on the machine."""
    append: str = ""
    run_seconds: float | None = None
    instead: str = ""
    """A whole answer, in place of the reference."""

    @property
    def text(self):
        text = self.instead or reference_text(catalog.exercise(self.exercise))
        for old, new in self.edits.items():
            assert old in text, f"{self.exercise}, {self.name}: the reference has no `{old}`"
            text = text.replace(old, new)
        return f"{text}\n{self.append}"


def everything():
    modules = [
        importlib.import_module(f"{__name__}.{m.name}") for m in pkgutil.iter_modules(__path__)
    ]
    return [variant for module in modules for variant in module.VARIANTS]
