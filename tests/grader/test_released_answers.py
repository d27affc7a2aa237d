"""Every answer of the last release's solved labs still passes, on a GPU too if there is one."""

import json

import pytest
import released

from cutecamp.core import catalog
from cutecamp.core.answer import reference_answer
from cutecamp.core.grading import grade
from cutecamp.core.wording import plain
from cutecamp.gpu.machine import this_machine
from cutecamp.notebook.cells import assemble

pytestmark = pytest.mark.slow


def released_answers():
    """For each exercise, its lab's helper cells and its answer cell."""
    found = {}
    for lab in released.tree().glob("solutions/day*/*.ipynb"):
        cells = ["".join(cell["source"]) for cell in json.loads(lab.read_bytes())["cells"]]
        split = [cell.partition("\n")[::2] for cell in cells]
        helpers = [body for magic, body in split if magic.startswith("%%helpers")]
        found |= {m.split()[1]: (helpers, body) for m, body in split if m.startswith("%%answer")}
    return found


ANSWERS = released_answers()
CHANGED = sorted(
    name
    for name, (_, text) in ANSWERS.items()
    if name in catalog.exercises()
    and assemble([], text).fingerprint != reference_answer(catalog.exercise(name)).fingerprint
)
"""The others are today's references, which `test_answers.py` grades."""


def test_every_released_exercise_still_exists():
    assert len(ANSWERS) == 113
    assert ANSWERS.keys() <= catalog.exercises().keys()
    assert "tma-stack" in CHANGED
    assert "roofline" not in CHANGED


@pytest.mark.parametrize("exercise_id", CHANGED)
def test_a_released_answer_that_is_no_longer_the_reference_passes(exercise_id):
    result = grade(catalog.exercise(exercise_id), assemble(*ANSWERS[exercise_id]))
    for verdict in result.verdicts:
        measurable = this_machine().can_run(verdict.check.needs)
        assert verdict.status == ("passed" if measurable else "not_measured"), plain(result)
