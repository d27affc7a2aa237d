"""Course folders and submissions, for the cohort's tests and its benchmark."""

import csv
import json
import multiprocessing
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import nbformat
from nbgrader.api import Gradebook

from cutecamp.cohort import questions
from cutecamp.core import catalog, content
from cutecamp.core.answer import reference_text
from cutecamp.worker import sandbox

SANDBOX_FLAGS = ["--no-sandbox"] if sandbox.problem() else []
"""So that all but the sandbox's own tests run where bubblewrap can't."""


def solved(exercise_id):
    return reference_text(catalog.exercise(exercise_id))


def _run_warm(command, cwd=".", env=None):
    """`python -m COMMAND`, forked from a process that has done the imports, which take seconds."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["cutecamp.cli", "cutecamp.cohort.config", "cohorts"])
    with tempfile.TemporaryDirectory() as folder:
        outputs = [Path(folder, name) for name in ("stdout", "stderr")]
        arguments = list(map(str, command)), Path(cwd).resolve(), dict(env or os.environ), outputs
        process = context.Process(target=_main, args=arguments)
        process.start()
        process.join()
        printed = (path.read_text(encoding="utf-8") for path in outputs)
        return subprocess.CompletedProcess(command, process.exitcode, *printed)


def _main(command, cwd, environment, outputs):
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    sandbox._can_change_user.cache_clear()
    sys.argv = command
    runpy.run_module(command[0], run_name="__main__")


class Course:
    def __init__(self, root):
        self.root = Path(root)

    @classmethod
    def create(cls, root, roster, labs):
        """With only these labs of day 0, and its question."""
        for day in (content.ROOT / "solutions").glob("day*"):
            (root / "source" / day.name).mkdir(parents=True)
        for lab in labs:
            [path] = (content.ROOT / "solutions/day0").glob(f"{lab}*.ipynb")
            shutil.copy(path, root / "source/day0")
        nbformat.write(questions.notebook(0), root / "source/day0" / questions.name(0))
        (root / "roster.csv").write_text(roster, encoding="utf-8")
        cls(root).run("init", "--roster", root / "roster.csv")
        if SANDBOX_FLAGS:
            cls(root).configure("nbgrader_config.py", sandbox.SETTING)
        return cls(root)

    def command(self, verb, *arguments):
        return [sys.executable, "-m", "cutecamp", "cohort", verb, self.root, *arguments]

    def run(self, verb, *arguments, code=0, **options):
        done = _run_warm(["cutecamp", "cohort", verb, self.root, *arguments], **options)
        assert done.returncode == code, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        self.stdout = done.stdout
        return done.stdout + done.stderr

    def nbgrader(self, *arguments, code=0, **options):
        done = _run_warm(["nbgrader", *arguments], cwd=self.root, **options)
        assert done.returncode == code and "Traceback" not in done.stderr, done.stderr
        return done.stderr

    def mark(self, student, lab, name, score):
        """As formgrader does."""
        with self.gradebook() as book:
            grade = book.find_grade(name, lab, "day0", student)
            grade.manual_score, grade.needs_manual_grade = score, False
            book.db.commit()

    def grade(self, *arguments, **options):
        return self.run("grade", *SANDBOX_FLAGS, *arguments, **options)

    def export(self):
        self.run("export")
        return {row["student_id"]: row for row in csv.DictReader(self.stdout.splitlines())}

    def scores(self):
        rows = self.export().items()
        return {name: (float(row["score"]), float(row["not_measured"])) for name, row in rows}

    def gradebook(self):
        return Gradebook(f"sqlite:///{self.root}/gradebook.db")

    def configure(self, name, text):
        with (self.root / name).open("a") as file:
            file.write(f"\n{text}\n")

    def submit(self, student, lab, answers):
        """The released lab with these cells filled in, by exercise or question id."""
        [released] = (self.root / "release/day0").glob(f"{lab}*")
        notebook = json.loads(released.read_bytes())
        for cell in notebook["cells"]:
            if (name := cell["id"].removesuffix("-answer")) in answers:
                if cell["cell_type"] == "markdown":
                    cell["source"] = answers[name]
                elif name != cell["id"]:
                    cell["source"] = f"%%answer {name}\n{answers[name]}"
        path = self.root / "submitted" / student / "day0" / released.name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(notebook, indent=1))
        return path

    def feedback(self, student, lab):
        [path] = (self.root / "feedback" / student / "day0").glob(f"{lab}*.html")
        return path.read_text(encoding="utf-8")
