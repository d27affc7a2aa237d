"""A submission is never run as it came. The released lab is filled in with what it holds.

So copied, moved, added and edited cells can't derail grading, and of the learner's text only
`%%answer` and `%%helpers` cells, which nbgrader's kernel merely records, are code.
"""

import copy
from collections.abc import Mapping

import nbformat
from nbformat import NotebookNode

from cutecamp.core.answer import Answer, Source
from cutecamp.notebook import cells, replies


def rebuild(
    master: NotebookNode, answers: Mapping[str, Answer], written: Mapping[str, str]
) -> NotebookNode:
    """A copy of the released notebook with these answers and replies in it, each by its id."""
    notebook = copy.deepcopy(master)
    rebuilt: list[NotebookNode] = []

    def add(kind: str, source: str) -> None:
        make = nbformat.v4.new_code_cell if kind == "code" else nbformat.v4.new_markdown_cell
        rebuilt.append(make(source, id=f"submitted-{len(rebuilt)}"))

    for cell in notebook.cells:
        name = cells.grade_id(cell)
        exercise_id = name.removesuffix(cells.ANSWER_SUFFIX)
        if exercise_id != name and (answer := answers.get(exercise_id)):
            # nbgrader's kernel grades an answer with the helpers recorded since the last answer.
            for helper in answer.sources[:-1]:
                add("code", _under("%%helpers", helper))
            if answer.note:
                add("markdown", replies.inert(answer.note))
            if answer.sources[-1].text.strip():
                cell.source = _under(f"%%answer {exercise_id}", answer.sources[-1])
        elif cell.source.startswith("%%helpers"):
            continue  # The learner's own copy goes before each answer that uses it.
        rebuilt.append(cell)
        if name in written and cell.metadata.nbgrader.get("task"):
            add("markdown", replies.inert(written[name]))
        elif name in written:
            cell.source = replies.inert(written[name])
    notebook.cells = rebuilt
    return notebook


def _under(magic: str, source: Source) -> str:
    """A source begins with a blank line in the place of its `%%` line."""
    return magic + "\n" + source.text.removeprefix("\n")
