"""Makes `nbgrader autograde` read a hand-in as `cohort grade` does.

Left alone it skips a renamed notebook, and gives up on a learner over one unreadable file. Here
it starts from each released lab instead, which is then filled in from the whole hand-in.
"""

from pathlib import Path
from typing import Any

from nbconvert.exporters import NotebookExporter
from nbformat import NotebookNode
from nbgrader.coursedir import CourseDirectory
from nbgrader.preprocessors import NbGraderPreprocessor
from traitlets.config import Config

from cutecamp.cohort.handins import Handin
from cutecamp.notebook.nbgrader_glue import RebuildSubmission, Resources
from cutecamp.notebook.rebuilding import rebuild


def configure(config: Config) -> None:
    def add_missing_labs(notebooks: list[str], **_: object) -> None:
        folder = Path(notebooks[0]).parent
        labs = _released(CourseDirectory(config=config), folder.name).glob("*.ipynb")
        paths = sorted(folder / lab.name for lab in labs)
        notebooks += [str(path) for path in paths if not path.exists()]

    config.Autograde.pre_convert_hook = add_missing_labs
    config.Autograde.exporter_class = FromReleasedLab
    config.Autograde.sanitize_preprocessors = [
        FillIn if step is RebuildSubmission else step
        for step in config.Autograde.sanitize_preprocessors
    ]


class FromReleasedLab(NotebookExporter):
    def from_filename(self, filename: str, resources: Any = None, **options: Any) -> Any:
        folders, names = CourseDirectory(config=self.config), resources["nbgrader"]
        where = folders.submitted_directory, names["student"], names["assignment"]
        if Path(filename).parent == Path(folders.format_path(*where)):
            filename = str(_released(folders, names["assignment"]) / Path(filename).name)
        return super().from_filename(filename, resources, **options)


class FillIn(NbGraderPreprocessor):
    def preprocess(self, nb: NotebookNode, resources: Resources) -> tuple[NotebookNode, Resources]:
        folders, names = CourseDirectory(config=self.config), resources["nbgrader"]
        handin = Handin.read(folders, names["student"], names["assignment"])
        for problem in handin.problems:
            self.log.warning("%s/%s: %s", handin.student, handin.assignment, problem)
        return rebuild(nb, names["notebook"], handin.notebooks), resources


def _released(folders: CourseDirectory, assignment: str) -> Path:
    return Path(folders.format_path(folders.release_directory, ".", assignment))
