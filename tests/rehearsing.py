"""The rehearsal alone, in this process: no worker and no compiler, so it takes about a second."""

import itertools
import pkgutil
import sys
import types

from cutecamp.checks.rehearsing import given_lines
from cutecamp.core import catalog
from cutecamp.rehearsal.run import rehearse
from cutecamp.worker.references import address

CONTRACTS = {
    exercise.id: check.contract
    for exercise in catalog.exercises().values()
    for check in exercise.checks
    if getattr(check, "contract", None)
}
_numbers = itertools.count()


def rehearsed(exercise_id, text, folder):
    path = folder / f"answer_{next(_numbers)}.py"
    path.write_text(text, encoding="utf-8")
    answer = sys.modules["rehearsed_answer"] = types.ModuleType("rehearsed_answer")
    exec(compile(text, path, "exec"), vars(answer))
    contract = pkgutil.resolve_name(address(CONTRACTS[exercise_id]))()
    given = given_lines(catalog.exercise(exercise_id))
    return rehearse(answer, {str(path): "your answer"}, contract, given)
