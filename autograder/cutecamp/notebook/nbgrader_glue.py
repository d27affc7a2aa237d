"""The course's nbgrader configuration, and the three preprocessors that it adds."""

import os
import sys
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode
from nbgrader.converters import Autograde, GenerateAssignment
from nbgrader.coursedir import CourseDirectory
from nbgrader.preprocessors import NbGraderPreprocessor, SaveAutoGrades
from traitlets.config import Config

from cutecamp.core import content
from cutecamp.notebook import cells
from cutecamp.notebook.card import METADATA_KEY
from cutecamp.notebook.rebuilding import rebuild

WALK_THROUGH = "<!-- walk-through -->"
"""A cell of a solved lab that begins with this is left out of the released lab."""

UNMEASURED = "{} points were not measured on the grading machine."
"""The gradebook's comment on an answer. It is the only place there for that number."""

Resources = dict[str, Any]


def configure(config: Config) -> None:
    config.CourseDirectory.source_directory = "solutions"
    config.CourseDirectory.release_directory = "exercises"
    config.Execute.timeout = None  # Each check has deadlines of its own.
    config.GenerateAssignment.preprocessors = [
        DropWalkThroughs,
        *GenerateAssignment.preprocessors.default(),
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
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])


class DropWalkThroughs(NbGraderPreprocessor):
    def preprocess(self, nb: NotebookNode, resources: Resources) -> tuple[NotebookNode, Resources]:
        nb.cells = [cell for cell in nb.cells if not cell.source.startswith(WALK_THROUGH)]
        return nb, resources


class RebuildSubmission(NbGraderPreprocessor):
    def preprocess(self, nb: NotebookNode, resources: Resources) -> tuple[NotebookNode, Resources]:
        name = resources["nbgrader"]["notebook"]
        master = nbformat.read(self._master(resources["nbgrader"]), as_version=4)
        return rebuild(master, name, [cells.parse(nb.cells, f"{name}.ipynb")]), resources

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
