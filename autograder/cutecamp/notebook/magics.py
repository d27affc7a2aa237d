"""What `%load_ext cutecamp` adds to a notebook."""

import os
import re
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from typing import Any

from IPython.core import magic_arguments
from IPython.core.error import UsageError
from IPython.core.getipython import get_ipython
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, cell_magic, line_magic, magics_class
from IPython.display import Image, display

from cutecamp.core import catalog, grading, screening
from cutecamp.core.answer import Source
from cutecamp.core.attempt import quietly
from cutecamp.core.exercise import Exercise
from cutecamp.core.results import Result, Verdict
from cutecamp.errors import Failure, InputError, NotMeasured
from cutecamp.gpu import lock
from cutecamp.gpu.machine import HARDWARE, Gpu, this_machine
from cutecamp.notebook import cells
from cutecamp.notebook.card import Card
from cutecamp.storage.workspace import Workspace
from cutecamp.worker import forks, sandbox
from cutecamp.worker.session import Session

_USES_GPU = re.compile(r"""["'.]cuda\b""")


class _Points(float):
    """A score that the notebook does not print under the card that already shows it."""

    def _ipython_display_(self) -> None:
        pass


@magics_class
class CourseMagics(Magics):
    shell: InteractiveShell

    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell)
        self._answers: dict[str, str] = {}
        self._helpers: dict[str, str] = {}  # By cell id, so that an edit replaces the old text.

    @cell_magic
    def answer(self, line: str, cell: str) -> None:
        """`%%answer ID`: this cell is the answer to that exercise."""
        exercise = _exercise(line.strip())
        self._answers[exercise.id] = cell
        if _nbgrader_mode():
            return
        runtime = forks.runtime_for(exercise.language, this_machine().gpu is not None)
        forks.warm(runtime)
        if any(check.kind == "build" for check in exercise.checks):
            forks.warm(exercise.language)
        answer = cells.assemble(self._helpers.values(), cell)
        if message := screening.unfinished(answer):
            print(message)
        else:
            self._define(answer.sources, runtime)

    @cell_magic
    def helpers(self, line: str, cell: str) -> None:
        """`%%helpers`: this cell runs before every answer in the notebook."""
        self._helpers[self._request().get("cellId") or cell] = cell
        if not _nbgrader_mode():
            helpers = cells.assemble(self._helpers.values(), "").sources[:-1]
            upto = list(self._helpers.values()).index(cell) + 1
            self._define(helpers[:upto], _runtime_of(helpers, compile_only=False))

    @magic_arguments.magic_arguments()
    @magic_arguments.argument("answers", nargs="*", help="exercises whose answers to load first")
    @magic_arguments.argument("--needs", choices=list(HARDWARE), default="cpu")
    @magic_arguments.argument("--compile", action="store_true", help="never interpret Triton")
    @cell_magic
    def worker(self, line: str, cell: str) -> None:
        """Run this cell in a fresh process, where a crash or a hang can't harm the notebook."""
        options = magic_arguments.parse_argstring(self.worker, line)
        if _nbgrader_mode():
            return
        if not this_machine().can_run(options.needs):
            print(f"Not run: this cell needs {HARDWARE[options.needs]}.")
            return
        sources = list(cells.assemble(self._helpers.values(), "").sources[:-1])
        for name in options.answers:
            answer = cells.assemble([], self._answers.get(_exercise(name).id, ""))
            if screening.unfinished(answer):
                print(f"Not run: first write your answer to `{name}`, and run its cell.")
                return
            sources += answer.sources
        sources.append(Source.from_cell("this cell", cell))
        runtime = _runtime_of(sources, options.compile)
        # A DSL cell that only traces targets Hopper, so that it can describe WGMMA on any card.
        traces_only = runtime == "cute" and options.needs == "cpu" and not _USES_GPU.search(cell)
        gpu = None if traces_only else this_machine().gpu
        shown, error = _try(sources, runtime, gpu, interactive=True)
        for part in shown:
            if isinstance(part, bytes):
                display(Image(part))
            else:
                print(part, end="", flush=True)
        if error:
            print(error, file=sys.stderr)

    @line_magic
    def doctor(self, line: str) -> None:
        """What this machine can run and grade."""
        from cutecamp.commands import doctor

        doctor.report()

    @line_magic
    def progress(self, line: str) -> None:
        """Points so far, from the saved notebooks, and what to do next."""
        from cutecamp.commands import progress

        if workspace := Workspace.around(Path.cwd()):
            progress.report(workspace)
        else:
            print("Progress is kept in a workspace. `cutecamp lab` makes one.")

    @line_magic
    def ladder(self, line: str) -> None:
        """Your rungs of the GEMM, beside the reference's and cuBLAS."""
        from cutecamp.notebook import ladder

        workspace = Workspace.around(Path.cwd())
        if not _nbgrader_mode():
            display(ladder.draw(workspace.store if workspace else None))

    def check(self, exercise_id: str, seed: int | None) -> float:
        exercise, mode = _exercise(exercise_id), _nbgrader_mode()
        card = Card(exercise.title)
        if exercise.id in self._answers:
            # Under nbgrader a submission's stored verdicts are only its own word.
            workspace = None if mode else Workspace.around(Path.cwd())
            result = grading.grade(
                exercise,
                cells.assemble(self._helpers.values(), self._answers[exercise.id]),
                store=workspace.store if workspace else None,
                seed=grading.cohort_seed() if mode == "autograde" else seed,
                progress=card.progress,
                pool=_autograding_pool() if mode == "autograde" else forks.SHARED,
            )
        else:
            advice = f"Run the cell that begins `%%answer {exercise.id}` first."
            verdicts = (Verdict(check, "not_attempted", advice) for check in exercise.checks)
            result = Result(exercise, tuple(verdicts))
        card.finish(result)
        if not mode:
            return _Points(result.score)
        # `nbgrader validate` awards nothing, and calls any cell short of full marks a failure.
        return float(result.score + (result.unmeasured_points if mode == "validate" else 0))

    def forget_deleted_cells(self, *_: Any) -> None:
        for cell_id in self._request().get("deletedCells", ()):
            self._helpers.pop(cell_id, None)

    def _request(self) -> dict[str, Any]:
        """What JupyterLab sent with the cell that is running."""
        return dict(getattr(self.shell, "parent_header", {}).get("metadata", {}))

    def _define(self, sources: Sequence[Source], runtime: forks.Runtime) -> None:
        """Run the last source in the notebook too, once a worker has survived it."""
        _, error = _try(sources, runtime, this_machine().gpu, interactive=False)
        if error:
            print(error, file=sys.stderr)
            return
        text = sources[-1].text
        # The compilers read a kernel's source back through the name that `cache` gives it.
        name = self.shell.compile.cache(text, self.shell.execution_count)
        exec(compile(text, name, "exec", dont_inherit=True), self.shell.user_ns)
        if "triton" in sys.modules and this_machine().gpu is None:
            from cutecamp_tools.compilers import triton_internals

            triton_internals.never_autotune()


def load(shell: InteractiveShell) -> None:
    if this_machine().gpu is None:
        os.environ["TRITON_INTERPRET"] = "1"
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        os.environ.setdefault("CUTE_DSL_ARCH", "sm_90a")
    if not _nbgrader_mode():
        forks.warm("torch")
    magics = CourseMagics(shell)
    shell.register_magics(magics)
    shell.events.register("pre_run_cell", magics.forget_deleted_cells)


def loaded() -> CourseMagics:
    shell = get_ipython()
    magics = shell.magics_manager.registry.get(CourseMagics.__name__) if shell else None
    if not isinstance(magics, CourseMagics):
        raise UsageError(
            "Run the notebook's first cell, with `%load_ext cutecamp`, and then your answer. "
            "Outside a notebook, use the command `cutecamp check`."
        )
    return magics


def _exercise(exercise_id: str) -> Exercise:
    try:
        return catalog.exercise(exercise_id)
    except InputError as error:
        raise UsageError(str(error)) from None


def _nbgrader_mode() -> str | None:
    return os.environ.get("NBGRADER_EXECUTION")


@cache
def _autograding_pool() -> forks.Pool:
    """In a cohort's folder, stock `nbgrader autograde` uses the sandbox too if there is one."""
    folder = catalog.changes().folder
    if folder is None or sandbox.problem():
        return forks.SHARED
    return forks.Pool(sandbox.command([folder.parent]))


def _runtime_of(sources: Sequence[Source], compile_only: bool) -> forks.Runtime:
    text = "".join(source.text for source in sources)
    if "import triton" in text or "from triton" in text:
        return forks.runtime_for("triton", compile_only or this_machine().gpu is not None)
    return "cute" if "cutlass" in text else "torch"


def _try(
    sources: Sequence[Source], runtime: forks.Runtime, gpu: Gpu | None, interactive: bool
) -> tuple[list[str | bytes], str | None]:
    """What the sources print and display in a worker, and what went wrong, if anything."""
    turn = lock.shared(gpu, quietly) if gpu and interactive else None
    try:
        with Session(runtime, gpu is not None) as session:
            try:
                with session.during(turn) if turn else nullcontext():
                    session.load(sources, interactive=interactive)
            except Failure as failure:
                return session.displays, str(failure)
            return session.displays, None
    except NotMeasured as reason:
        return [], str(reason)
