"""Right answers that a language model wrote from the lessons alone, without the references.

Each is `whole_answers/ID.py`, with underscores for the id's hyphens.
"""

from pathlib import Path

from variants import Variant

VARIANTS = [
    Variant(path.stem.replace("_", "-"), "from the lessons", instead=path.read_text("utf-8"))
    for path in sorted(Path(__file__).with_name("whole_answers").glob("*.py"))
]
