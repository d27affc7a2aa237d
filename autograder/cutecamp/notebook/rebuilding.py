"""A submission is never run as it came. The released lab is filled in with what it holds.

So copied, moved, added and edited cells can't derail grading, and of the learner's text only
`%%answer` and `%%helpers` cells, which nbgrader's kernel merely records, are code.
"""

from collections.abc import Sequence

import nbformat
from nbformat import NotebookNode

from cutecamp.core import catalog
from cutecamp.notebook import cells
from cutecamp.notebook.cells import Submission


def rebuild(master: NotebookNode, name: str, submissions: Sequence[Submission]) -> NotebookNode:
    """Fill in `master`, the released notebook called `name`."""
    given = {cell.source for cell in master.cells}
    rebuilt: list[NotebookNode] = []
    for cell in master.cells:
        if cells.grade_id(cell).endswith(cells.ANSWER_SUFFIX):
            exercise_id = cells.grade_id(cell).removesuffix(cells.ANSWER_SUFFIX)
            source, chosen, note = cells.choose(submissions, exercise_id)
            # nbgrader's kernel grades an answer with the helpers recorded since the last answer.
            for helper in source.helpers_of(chosen, catalog.exercise(exercise_id).defines):
                rebuilt.append(_cell("code", f"%%helpers\n{helper.body}\n", len(rebuilt)))
            if note:
                rebuilt.append(_cell("markdown", _inert(note), len(rebuilt)))
            if chosen.body.strip():
                cell.source = f"%%answer {exercise_id}\n{chosen.body}"
        elif cell.source.startswith("%%helpers"):
            continue  # The learner's own copy goes before each answer that uses it.
        elif cell.metadata.get("nbgrader", {}).get("solution"):
            cell.source = _inert(_written(cell, name, given, submissions)) or cell.source
        rebuilt.append(cell)
    master.cells = rebuilt
    return master


def _written(
    cell: NotebookNode, name: str, given: set[str], submissions: Sequence[Submission]
) -> str:
    """The reply to a question: its own cell's text, or else the notebook's added text cells."""
    own = [text for s in submissions for key, text in s.prose if key == cells.grade_id(cell)]
    added = [text for s in submissions if s.name == f"{name}.ipynb" for _, text in s.prose]
    for texts in (own, added):
        if reply := [text for text in dict.fromkeys(texts) if text not in given and text.strip()]:
            return "\n\n".join(reply)
    return ""


def _inert(markdown: str) -> str:
    """formgrader shows HTML as it is, with the instructor's rights, and fails on a lost picture."""
    return markdown.replace("<", "&lt;").replace("attachment:", "attachment&#58;")


def _cell(kind: str, source: str, position: int) -> NotebookNode:
    make = nbformat.v4.new_code_cell if kind == "code" else nbformat.v4.new_markdown_cell
    cell: NotebookNode = make(source, id=f"submitted-{position}")
    return cell
