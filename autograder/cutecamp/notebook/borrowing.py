"""`%%worker --with ID…`: a learner's answers from any lab, each as a module in `yours`."""

from collections.abc import Iterable
from pathlib import Path

from cutecamp.core import blanks
from cutecamp.core.answer import Answer, Source
from cutecamp.core.exercise import Exercise
from cutecamp.notebook import cells
from cutecamp.storage.workspace import Workspace


def gather(
    exercises: Iterable[Exercise], here: cells.Submission, folder: Path, workspace: Workspace | None
) -> tuple[Source, list[str]]:
    """The code that defines `yours`, and a sentence on each answer that it leaves out.

    An answer comes from the notebook `here`, which lies in `folder`, or else from its saved lab.
    """
    loads, notes = [], []
    for exercise in exercises:
        answer = _find(exercise, here, folder, workspace)
        if answer is None or blanks.unfinished(answer):
            lab = exercise.lab.partition("-")[0]
            notes.append(f"Left out `{exercise.id}`: lab {lab} has no finished, saved answer.")
        elif workspace and _is_wrong(exercise, answer, workspace):
            notes.append(f"Left out `{exercise.id}`: its check has found it wrong.")
        else:
            files = [(source.label, source.text) for source in answer.sources]
            loads.append(f"yours[{exercise.id!r}] = _borrowed.load({exercise.id!r}, {files!r})")
    lines = ["from cutecamp.worker import borrowed as _borrowed", "yours = {}", *loads]
    return Source("`--with`", "\n".join(lines)), notes


def _find(
    exercise: Exercise, here: cells.Submission, folder: Path, workspace: Workspace | None
) -> Answer | None:
    if exercise.id in here.bodies:
        return cells.answer([here], exercise.id)
    for root in (folder.parent, *([workspace.root / "exercises"] if workspace else ())):
        path = root / f"day{exercise.day}" / f"{exercise.lab}.ipynb"
        if path.is_file() and exercise.id in (saved := cells.read(path)).bodies:
            return cells.answer([saved], exercise.id)
    return None


def _is_wrong(exercise: Exercise, answer: Answer, workspace: Workspace) -> bool:
    verdict = workspace.store.load(exercise, answer).get("correct")
    return verdict is not None and verdict.status == "failed"
