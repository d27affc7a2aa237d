"""What `%load_ext cutecamp` adds to a notebook."""

import keyword
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from IPython.core import magic_arguments
from IPython.core.error import UsageError
from IPython.core.getipython import get_ipython
from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult, InteractiveShell
from IPython.core.magic import Magics, cell_magic, line_magic, magics_class
from IPython.display import Image, display

from cutecamp.core import blanks, catalog
from cutecamp.core.answer import Answer, Source
from cutecamp.core.exercise import Exercise
from cutecamp.core.results import Result, Verdict
from cutecamp.errors import InputError
from cutecamp.gpu.machine import HARDWARE, Needs, this_machine
from cutecamp.lessons import on_gpu
from cutecamp.notebook import borrowing, cells, hints, running, starters
from cutecamp.notebook.card import Card
from cutecamp.notebook.screen import Screen
from cutecamp.remote.host import Host
from cutecamp.storage import outputs
from cutecamp.storage.workspace import Workspace
from cutecamp.workbench.bench import Workbench
from cutecamp.workbench.reports import Report
from cutecamp.worker import forks, sandbox


class _Points(float):
    """A score that the notebook does not print under the card that already shows it."""

    def _ipython_display_(self) -> None:
        pass


class _Stopped(BaseException):
    """Ends the cell, and those queued after it, with no traceback. The reason has been shown."""


@contextmanager
def _plainly(stop: Callable[[str], None]) -> Iterator[None]:
    """An interrupt, unusable input or a fault of the disk is told in a sentence."""
    try:
        yield
    except (KeyboardInterrupt, InputError, OSError) as error:
        reason = "You interrupted it." if isinstance(error, KeyboardInterrupt) else str(error)
        if _nbgrader_mode():  # nbgrader must see that the cell failed.
            raise UsageError(reason) from None
        stop(reason)
        raise _Stopped(reason) from None


def _say_stopped(reason: str) -> None:
    print(f"Stopped. {reason}", file=sys.stderr)


@magics_class
class CourseMagics(Magics):
    shell: InteractiveShell

    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell)
        self.screen = Screen()
        self._defined: set[str] = set()  # The helpers that have run in the kernel itself.
        self._rebuilt: dict[str, Answer] = {}

    @cell_magic
    @_plainly(_say_stopped)
    def answer(self, line: str, cell: str) -> None:
        """`%%answer ID`: this cell is the answer to that exercise."""
        self.screen.saw_magic(f"%%answer {line}\n{cell}")
        exercise = _exercise(line.strip())
        if _nbgrader_mode() == "autograde":  # Rebuilding puts each answer's own helpers above it.
            shared = (helper.body for helper in self.screen.read().helpers)
            self._rebuilt[exercise.id] = cells.assemble(shared, cell)
            self.screen.forget()
        if _nbgrader_mode():
            return
        runtime = forks.runtime_for(exercise.language, this_machine().gpu is not None)
        forks.warm(runtime)
        if any(check.kind == "build" for check in exercise.checks):
            forks.warm(forks.runtime_for(exercise.language, on_gpu=False))
        notebook = self.screen.read()
        own = self._this_cell(notebook.bodies.get(exercise.id, ()), cell)
        answer = cells.answer([replace(notebook, bodies={exercise.id: [own]})], exercise.id)
        if message := blanks.unfinished(answer):
            print(message)
        else:
            self._host().warm(exercise)
            self._define(answer.sources, runtime)

    @cell_magic
    @_plainly(_say_stopped)
    def helpers(self, line: str, cell: str) -> None:
        """`%%helpers`: code that workers see, and that is graded with each answer that uses it."""
        self.screen.saw_magic(f"%%helpers\n{cell}")
        if not _nbgrader_mode():
            notebook = self.screen.read()
            own = self._this_cell(notebook.helpers, cell)
            label = notebook.label(own) if own in notebook.helpers else "this cell"
            sources = [*self._shared(notebook, [own]), own.source(label)]
            self._define(sources, running.runtime_of(sources, compile_only=False))

    @magic_arguments.magic_arguments()
    @magic_arguments.argument("answers", nargs="*", help="exercises whose answers to load first")
    @magic_arguments.argument("--with", dest="borrowed", nargs="+", help="from any lab, as `yours`")
    @magic_arguments.argument("--needs", choices=list(HARDWARE), default="cpu")
    @magic_arguments.argument("--compile", action="store_true", help="never interpret Triton")
    @cell_magic
    @_plainly(_say_stopped)
    def worker(self, line: str, cell: str) -> None:
        """Run this cell in a fresh process, where a crash or a hang can't harm the notebook."""
        options = magic_arguments.parse_argstring(self.worker, line)
        if _nbgrader_mode():
            return
        if self._lacks(options.needs):
            if not self._show_recorded():
                print(f"Not run: this cell needs {HARDWARE[options.needs]}.")
            return
        notebook, own = self.screen.read(), cells.Graded(cell, self.screen.position)
        answers = [cells.choose([notebook], _exercise(name).id)[1] for name in options.answers]
        for name, answer in zip(options.answers, answers, strict=True):
            if not answer.is_finished:
                print(f"Not run: first write your answer to `{name}`, and run its cell.")
                return
        sources = self._shared(notebook, [own, *answers])
        if options.borrowed:
            wanted, folder = map(_exercise, options.borrowed), Path(self.shell.starting_dir)
            loading, notes = borrowing.gather(wanted, notebook, folder, self._workspace())
            print(*notes, sep="\n", end="\n" if notes else "")
            sources.insert(0, loading)
        sources += [*(a.source(cells.OWN_LABEL) for a in answers), own.source("this cell")]
        shown, error = self._host().cell(sources, options.needs, options.compile)
        for part in shown:
            if isinstance(part, bytes):
                display(Image(part))
            else:
                print(part, end="", flush=True)
        if error:
            print(error, file=sys.stderr)

    @magic_arguments.magic_arguments()
    @magic_arguments.argument("name", help="the variable that will hold the Workbench")
    @magic_arguments.argument(
        "--like", metavar="NAME", help="an earlier one, whose code runs first"
    )
    @cell_magic
    @_plainly(_say_stopped)
    def workbench(self, line: str, cell: str) -> None:
        """`%%workbench NAME`: this cell defines `kernel`, `reference` and `inputs`.

        It runs only in workers, when you call `NAME.verify()`, `.inspect()`, `.race()` or
        `.profile()`.
        """
        options = magic_arguments.parse_argstring(self.workbench, line)
        if not options.name.isidentifier() or keyword.iskeyword(options.name):
            raise InputError(f"`{options.name}` can't be the name of a variable.")
        own = cells.Graded(cell, self.screen.position)
        earlier, bench = self._shared(self.screen.read(), [own]), Workbench(Path.cwd())
        if options.like:
            base = self.shell.user_ns.get(options.like)
            if not isinstance(base, Workbench) or not base.cells or options.like == options.name:
                raise InputError(
                    f"`--like` needs another cell, `%%workbench {options.like}`, to have run."
                )
            earlier, bench = (
                [*(x for x in earlier if x not in base.cells), *base.cells],
                base.using(),
            )
        bench.cells = [*earlier, own.source(f"cell {options.name}")]
        bench.host = self._host()
        self.shell.user_ns[options.name] = bench
        forks.warm(forks.runtime_for(bench.project().language, this_machine().gpu is not None))

    @line_magic
    @_plainly(_say_stopped)
    def doctor(self, line: str) -> None:
        """What this machine can run and grade."""
        from cutecamp.commands import doctor

        doctor.report()

    @line_magic
    @_plainly(_say_stopped)
    def progress(self, line: str) -> None:
        """Points so far, from this notebook and the saved ones, and what to do next."""
        from cutecamp.commands import progress

        if workspace := self._workspace():
            path = Path(self.shell.starting_dir, self.screen.name).resolve()
            progress.report(workspace, {path: self.screen.read()} if self.screen.is_known else {})
        else:
            print("Progress is kept in a workspace. `cutecamp lab` makes one.")

    @line_magic
    @_plainly(_say_stopped)
    def ladder(self, line: str) -> None:
        """Your rungs of the GEMM, beside the reference's and cuBLAS."""
        from cutecamp.notebook import ladder

        workspace = self._workspace()
        if not _nbgrader_mode():
            display(ladder.draw(workspace.store if workspace else None))

    def check(self, exercise_id: str, seed: int | None) -> float:
        exercise, mode = _exercise(exercise_id), _nbgrader_mode()
        card = Card(exercise.title)
        try:
            with _plainly(card.stop):
                card.start()
                notebook = self.screen.read()
                answer = self._rebuilt.get(exercise.id) or cells.answer([notebook], exercise.id)
                found = exercise.id in notebook.bodies or exercise.id in self._rebuilt
                result = (
                    self._grade(exercise, answer, seed, card) if found else self._absent(exercise)
                )
                may_differ = found and not (mode or self.screen.is_known)
                card.finish(result, answer.sources if may_differ else ())
        except Exception:
            card.stop("The error is below.")
            raise
        if mode == "validate" and result.status in ("failed", "not_attempted"):
            # Or nbgrader would call even a blank "partial credit".
            print(
                next(v.message for v in result.verdicts if v.status == result.status),
                file=sys.stderr,
            )
        if not mode:
            return _Points(result.score)
        # `nbgrader validate` awards nothing, and calls any cell short of full marks a failure.
        return float(result.score + (result.unmeasured_points if mode == "validate" else 0))

    def before_cell(self, info: ExecutionInfo) -> None:
        self.screen.begin(self.request, info.raw_cell or "")

    def after_cell(self, result: ExecutionResult) -> None:
        if result and result.info and not _nbgrader_mode():
            for hint in hints.after(result.info.raw_cell or "", result.error_in_exec, self.screen):
                print(hint, file=sys.stderr)
            if isinstance(result.result, Report) and self._lacks("sm80"):
                self._show_recorded()

    @property
    def request(self) -> dict[str, Any]:
        """The front end's message that the kernel is answering."""
        return dict(getattr(self.shell, "parent_header", {}))

    def _grade(self, exercise: Exercise, answer: Answer, seed: int | None, card: Card) -> Result:
        mode = _nbgrader_mode()
        # Under nbgrader a submission's stored verdicts are only its own word.
        workspace = None if mode else self._workspace()
        result = self._host().grade(
            exercise,
            answer,
            store=workspace.store if workspace else None,
            seed=None if mode == "autograde" else seed,
            progress=card.progress,
            pool=_autograding_pool() if mode == "autograde" else forks.SHARED,
        )
        notes = [result.note]
        if result.status == "failed" and not mode:
            notes.append(hints.unrun_helpers(answer.sources, self.screen))
        if result.status in ("failed", "not_attempted") and workspace:
            notes.append(starters.advice(exercise, answer))
        return replace(result, note="\n".join(filter(None, notes)))

    def _absent(self, exercise: Exercise) -> Result:
        message, note = f"Run the cell that begins `%%answer {exercise.id}` first.", ""
        if self.screen.is_known:
            message = f"No cell of this notebook begins `%%answer {exercise.id}`."
            note = starters.advice(exercise, cells.answer([], exercise.id))
        verdicts = (Verdict(check, "not_attempted", message) for check in exercise.checks)
        return Result(exercise, tuple(verdicts), note)

    def _lacks(self, needs: Needs) -> bool:
        return not (this_machine().can_run(needs) or self._host().is_chosen)

    def _show_recorded(self) -> bool:
        """If the running cell, and all that it draws on, is as a lesson gave it."""
        so_far = self.screen.cells[: self.screen.position + 1]
        found = on_gpu.among(outputs.code_cells({"cells": so_far}))
        shown = next((on_gpu.recorded(x) for x in found if x.id == so_far[-1]["id"]), [])
        for output in shown:
            if "data" in output:
                display(output["data"], raw=True)
            else:
                print(*output["text"], sep="", end="", flush=True)
        return bool(shown)

    def _host(self) -> Host:
        workspace = self._workspace()
        return Host(workspace.root if workspace else Path.cwd())

    def _workspace(self) -> Workspace | None:
        return Workspace.around(Path.cwd()) or Workspace.around(Path(self.shell.starting_dir))

    def _this_cell(self, among: Sequence[cells.Graded], body: str) -> cells.Graded:
        """The running cell, with whatever was split from it."""
        position = self.screen.position
        return next((c for c in among if c.position == position), cells.Graded(body, position))

    def _shared(self, notebook: cells.Submission, users: Sequence[cells.Graded]) -> list[Source]:
        """The helpers above the running cell, and any others that these cells use."""
        used = {helper for cell in users for helper in notebook.helpers_of(cell)} - set(users)
        position = self.screen.position
        shared = [h for h in notebook.helpers if h.position < position or h in used]
        return [helper.source(notebook.label(helper)) for helper in shared]

    def _define(self, sources: Sequence[Source], runtime: forks.Runtime) -> None:
        """Run the last source in the notebook too, once a worker has survived it."""
        _, error = running.attempt(sources, runtime, this_machine().gpu, interactive=False)
        if error:
            print(f"{error}\n{hints.unrun_helpers(sources, self.screen)}".strip(), file=sys.stderr)
            return
        *earlier, last = (source.text for source in sources)
        for text in [*(text for text in earlier if text not in self._defined), last]:
            # The compilers read a kernel's source back through the name that `cache` gives it.
            name = self.shell.compile.cache(text, self.shell.execution_count)
            exec(compile(text, name, "exec", dont_inherit=True), self.shell.user_ns)
            self._defined.add(text)
        if "triton" in sys.modules and this_machine().gpu is None:
            from cutecamp_tools.compilers import triton_internals

            triton_internals.never_autotune()


def load(shell: InteractiveShell) -> CourseMagics:
    """Loading twice changes nothing."""
    magics = shell.magics_manager.registry.get(CourseMagics.__name__)
    if isinstance(magics, CourseMagics):
        return magics
    if this_machine().gpu is None:
        os.environ["TRITON_INTERPRET"] = "1"
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        os.environ.setdefault("CUTE_DSL_ARCH", "sm_90a")
    if not _nbgrader_mode():
        forks.warm("torch")
    magics = CourseMagics(shell)
    magics.screen.begin(magics.request, "")
    shell.events.register("pre_run_cell", magics.before_cell)
    shell.events.register("post_run_cell", magics.after_cell)
    shell.input_transformers_cleanup.append(_magic_first)
    shell.set_custom_exc((_Stopped,), lambda *_, **__: [])
    shell.register_magics(magics)
    return magics


def loaded() -> CourseMagics:
    if (shell := get_ipython()) is None:
        raise UsageError("Outside a notebook, use the command `cutecamp check`.")
    return load(shell)


def receive() -> None:
    """The JupyterLab extension calls this before each cell. It also makes up for a restart."""
    magics = loaded()
    magics.shell.user_ns.setdefault("cutecamp", sys.modules["cutecamp"])
    magics.screen.receive(magics.request)


def _magic_first(lines: list[str]) -> list[str]:
    """IPython knows a cell magic only on the first line. Ours may have comments above them."""
    for number, line in enumerate(lines):
        if line.strip() and not line.lstrip().startswith("#"):
            if number and cells.MAGIC.match(line):
                return [f"{line.strip()}\n", *lines[:number], *lines[number + 1 :]]
            break
    return lines


def _exercise(exercise_id: str) -> Exercise:
    try:
        return catalog.exercise(exercise_id)
    except InputError as error:
        raise UsageError(str(error)) from None


def _nbgrader_mode() -> str | None:
    return os.environ.get("NBGRADER_EXECUTION")


@cache
def _autograding_pool() -> forks.Pool:
    return forks.Pool(sandbox.for_autograde())
