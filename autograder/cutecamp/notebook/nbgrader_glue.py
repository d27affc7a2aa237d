"""The course's nbgrader configuration, its own settings, and the preprocessors that it adds."""

import os
import sys
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode
from nbgrader.converters import Autograde, GenerateAssignment
from nbgrader.coursedir import CourseDirectory
from nbgrader.exchange.default import Exchange
from nbgrader.preprocessors import ClearSolutions, NbGraderPreprocessor, SaveAutoGrades
from traitlets import Bool, Float
from traitlets.config import Config, Configurable

from cutecamp.core import content, faults
from cutecamp.notebook import cells, marking, replies
from cutecamp.notebook.card import METADATA_KEY
from cutecamp.notebook.rebuilding import rebuild
from cutecamp.worker import sandbox

WALK_THROUGH = "<!-- walk-through -->"
"""A cell of a solved lab that begins with this is left out of the released lab."""

UNMEASURED = "{} points were not measured on the grading machine."
"""The gradebook's comment on an answer. It is the only place there for that number."""

Resources = dict[str, Any]


class Cutecamp(Configurable):
    """`c.Cutecamp` in an `nbgrader_config.py`."""

    sandbox = Bool(True, help="False runs answers with your own rights.").tag(config=True)
    late_penalty_per_day = Float(
        0.0, min=0.0, max=1.0, help="The share of a score lost for each day late, or part of one."
    ).tag(config=True)


def configure(config: Config) -> None:
    config.CourseDirectory.source_directory = "solutions"
    config.CourseDirectory.release_directory = "exercises"
    config.Execute.timeout = None  # Each check has deadlines of its own.
    config.GenerateAssignment.preprocessors = [
        DropWalkThroughs,
        *(
            MakeStarters if step is ClearSolutions else step
            for step in GenerateAssignment.preprocessors.default()
        ),
    ]
    config.Autograde.sanitize_preprocessors = [
        RebuildSubmission,
        *Autograde.sanitize_preprocessors.default(),
    ]
    config.Autograde.autograde_preprocessors = [
        SaveGradesAndUnmeasured if step is SaveAutoGrades else step
        for step in Autograde.autograde_preprocessors.default()
    ]
    # The kernel starts among a submission's files. A `cutecamp.py` there must not be imported.
    os.environ["PYTHONSAFEPATH"] = "1"
    config.Execute.extra_arguments = [
        "--HistoryManager.hist_file=:memory:",
        "--InteractiveShellApp.ignore_cwd=True",
    ]
    # nbgrader runs `alembic` by name, and leaves a broken gradebook if it is not on the path.
    path = [str(Path(sys.executable).parent), *os.environ["PATH"].split(os.pathsep)]
    os.environ["PATH"] = os.pathsep.join(dict.fromkeys(path))  # formgrader loads this often.


def private_places(config: Config) -> tuple[Path, ...]:
    """Where the course keeps what no answer may read."""
    folders, exchange = CourseDirectory(config=config), Exchange(config=config)
    steps = ("source", "solution", "submitted", "autograded", "feedback")
    places = [getattr(folders, f"{step}_directory") for step in steps]
    places += [folders.db_url.removeprefix("sqlite:///").partition("?")[0]]
    places += [".", exchange.root, exchange.cache]
    return tuple(Path(folders.root, place) for place in places)


class DropWalkThroughs(NbGraderPreprocessor):
    def preprocess(self, nb: NotebookNode, resources: Resources) -> tuple[NotebookNode, Resources]:
        nb.cells = [cell for cell in nb.cells if not cell.source.startswith(WALK_THROUGH)]
        return nb, resources


class MakeStarters(ClearSolutions):
    """A bug hunt gets its fault where any other answer gets a blank."""

    def preprocess_cell(
        self, cell: NotebookNode, resources: Resources, cell_index: int
    ) -> tuple[NotebookNode, Resources]:
        if cell.cell_type == "code" and faults.has_fault(cell.source):
            cell.source = faults.planted(cell.source).rstrip("\n")
        else:
            super().preprocess_cell(cell, resources, cell_index)
        return cell, resources


class RebuildSubmission(NbGraderPreprocessor):
    def preprocess(self, nb: NotebookNode, resources: Resources) -> tuple[NotebookNode, Resources]:
        is_wanted = Cutecamp(config=self.config).sandbox
        if is_wanted and (problem := sandbox.problem()):
            raise sandbox.refusal(problem)
        sandbox.tell_kernels(private_places(self.config) if is_wanted else None)
        master = nbformat.read(self._master(resources["nbgrader"]), as_version=4)
        submitted = [cells.parse(nb.cells, f"{resources['nbgrader']['notebook']}.ipynb")]
        answers = {name: cells.answer(submitted, name) for name in marking.exercise_ids(master)}
        return rebuild(master, answers, replies.find(master.cells, nb.cells)), resources

    def _master(self, names: dict[str, str]) -> Path:
        course = CourseDirectory(config=self.config)
        folder = course.format_path(course.release_directory, ".", names["assignment"])
        released = Path(folder, f"{names['notebook']}.ipynb")
        return released if released.is_file() else content.lab_path("exercises", names["notebook"])


class SaveGradesAndUnmeasured(SaveAutoGrades):
    """nbgrader knows no "not measured": flag such a grade for review, and say why beside it."""

    def preprocess_cell(
        self, cell: NotebookNode, resources: Resources, cell_index: int
    ) -> tuple[NotebookNode, Resources]:
        super().preprocess_cell(cell, resources, cell_index)
        for output in cell.get("outputs", ()):
            if result := output.get("metadata", {}).get(METADATA_KEY):
                self._flag(cells.grade_id(cell), result)
        return cell, resources

    def _flag(self, grade_id: str, result: dict[str, Any]) -> None:
        points = sum(c["max_score"] for c in result["checks"] if c["status"] == "not_measured")
        if points:
            where = self.notebook_id, self.assignment_id, self.student_id
            self.gradebook.find_grade(grade_id, *where).needs_manual_grade = True
            comment = self.gradebook.find_comment(result["id"] + cells.ANSWER_SUFFIX, *where)
            comment.auto_comment = UNMEASURED.format(points)
            self.gradebook.db.commit()
