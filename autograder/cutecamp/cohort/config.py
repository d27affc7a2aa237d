"""What a course folder's `nbgrader_config.py` adds to nbgrader's defaults."""

from pathlib import Path

from nbgrader.preprocessors import SaveCells
from traitlets.config import Config

from cutecamp.cohort import screens
from cutecamp.cohort.course import SYLLABUS
from cutecamp.cohort.generating import ApplySyllabus, SaveCellsKeepingGrades
from cutecamp.core import catalog
from cutecamp.notebook import nbgrader_glue


def configure(config: Config, config_file: str) -> None:
    root = Path(config_file).resolve().parent
    catalog.follow(root / SYLLABUS)
    nbgrader_glue.configure(config)
    config.CourseDirectory.root = str(root)
    config.CourseDirectory.source_directory = "source"
    config.CourseDirectory.release_directory = "release"
    steps = config.GenerateAssignment.preprocessors
    config.GenerateAssignment.preprocessors = [
        ApplySyllabus,
        *(SaveCellsKeepingGrades if step is SaveCells else step for step in steps),
    ]
    screens.configure(config)
