"""A bug hunt is not graded until it has been edited, for the checks would name its fault."""

import json

from cutecamp.core import content
from cutecamp.core.answer import without_magics
from cutecamp.core.exercise import Exercise
from cutecamp.storage import fingerprint

UNTOUCHED = (
    "This is still the faulty kernel. Find the cause from the symptom and the evidence, mend it, "
    "and check again."
)


def is_untouched(exercise: Exercise, text: str) -> bool:
    """Whether `text` is a hunt's starter, but for comments and formatting."""
    if not exercise.is_hunt or (given := starter(exercise)) is None:
        return False
    return fingerprint.of_sources([without_magics(text)]) == fingerprint.of_sources([given])


def starter(exercise: Exercise) -> str | None:
    """From the released lab: a handout has that, but no reference answer."""
    lab = content.lab_path("exercises", exercise.lab)
    cells = json.loads(lab.read_bytes())["cells"] if lab.is_file() else []
    parts = ("".join(cell["source"]).partition("\n") for cell in cells)
    return next((body for first, _, body in parts if first == f"%%answer {exercise.id}"), None)
