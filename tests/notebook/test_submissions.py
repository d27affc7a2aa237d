"""A lab that has been lived in holds the same answer as a clean one."""

import ast
import json

import pytest

from cutecamp.core import catalog
from cutecamp.core.answer import reference_text
from cutecamp.errors import InputError
from cutecamp.notebook import cells

ID = "triton-matmul"
BODY = reference_text(catalog.exercise(ID))
MARKED = {"nbgrader": {"grade_id": f"{ID}-answer"}}
SCRATCH = ["print(matmul)", "!nvidia-smi", "a = torch.ones(3)\nraise SystemExit", "def broken(:"]


def code(source, metadata=None):
    return {"cell_type": "code", "source": source, "metadata": metadata or {}}


ANSWER, TEST = code(f"%%answer {ID}\n{BODY}", MARKED), code(f'cutecamp.check("{ID}")')


def graded(*notebook):
    answer = cells.answer([cells.parse(notebook)], ID)
    trees = [ast.parse(source.text).body for source in answer.sources]
    return [ast.dump(node) for tree in trees for node in tree if not isinstance(node, ast.Pass)]


CLEAN = graded(ANSWER, TEST)


@pytest.mark.parametrize("metadata", [None, MARKED])
def test_an_answer_split_at_any_line(metadata):
    lines = ANSWER["source"].split("\n")
    for cut in range(1, len(lines)):
        top, bottom = ("\n".join(part).strip("\n") for part in (lines[:cut], lines[cut:]))
        assert graded(code(top, MARKED), code(bottom, metadata), code(SCRATCH[2]), TEST) == CLEAN, (
            cut
        )


def test_an_answer_split_in_three():
    lines = ANSWER["source"].split("\n")
    for first, second in [(2, 5), (5, 12), (3, 40), (20, 30)]:
        parts = lines[:first], lines[first:second], lines[second:]
        assert graded(*(code("\n".join(part)) for part in parts), TEST) == CLEAN


def test_a_split_helpers_cell():
    kernel, launcher = BODY.split("def matmul(")
    imports, kernel = kernel.split("@triton.jit")
    helpers = code(f"%%helpers\n{imports}"), code(f"@triton.jit{kernel}")
    assert graded(*helpers, code(f"%%answer {ID}\ndef matmul({launcher}")) == CLEAN


@pytest.mark.parametrize(
    "notebook",
    [
        [ANSWER, *map(code, SCRATCH), TEST],
        [TEST, ANSWER, ANSWER],
        [ANSWER, code(f"%%answer {ID}\nraise NotImplementedError()", MARKED)],
        [code(BODY, MARKED)],
        [ANSWER, {"cell_type": "code", "source": None, "metadata": None}],
        [code(f"%%answer triton-matmull\n{BODY}", MARKED)],
        [code(ANSWER["source"].replace("\n", "\r\n"))],
        [code(f"# Mine.\n%%time\n%%answer {ID}\n!pip list\n{BODY}\n%timeit matmul\nx = !ls")],
        [{**ANSWER, "cell_type": "markdown"}],
    ],
)
def test_other_mangling(notebook):
    assert graded(*notebook) == CLEAN


def test_the_choice_between_notebooks_is_said():
    own = cells.parse([ANSWER], f"{catalog.exercise(ID).lab}.ipynb")
    copy = cells.parse([code(f"%%answer {ID}\nmatmul = None")], "z-copy.ipynb")
    source, cell, note = cells.choose([own, copy], ID)
    assert (source, cell.body) == (own, BODY)
    assert note == f"2 cells answer this exercise; number 1 in {own.name} was graded."


def test_the_limits(tmp_path):
    with (huge := tmp_path / "huge.ipynb").open("wb") as file:
        file.truncate(cells.MAX_NOTEBOOK_BYTES + 1)
    (many := tmp_path / "many.ipynb").write_text(json.dumps({"cells": [TEST] * 2001}))
    long = code(f"%%answer {ID}\n" + "x = 1\n" * 100_000)
    (wordy := tmp_path / "wordy.ipynb").write_text(json.dumps({"cells": [long]}))
    for path in (huge, many, wordy):
        with pytest.raises(InputError, match=f"{path.name} .* over"):
            cells.read(path)
