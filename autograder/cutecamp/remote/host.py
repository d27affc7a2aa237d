"""Work that uses a GPU: on the chosen host if it can be, and else here, with the reason."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from cutecamp.core import blanks, catalog, grading
from cutecamp.core.answer import Answer, Source
from cutecamp.core.attempt import Progress, quietly
from cutecamp.core.exercise import Check, Exercise
from cutecamp.core.results import Result, Verdict
from cutecamp.core.running import Runner
from cutecamp.errors import InputError
from cutecamp.gpu import measuring
from cutecamp.gpu.machine import HARDWARE, Machine, Needs, this_machine
from cutecamp.notebook import running
from cutecamp.remote import remembered
from cutecamp.remote.link import Down, Link
from cutecamp.remote.route import Route
from cutecamp.storage.verdicts import Store
from cutecamp.worker import forks

_VERDICT = {f.name: f.type for f in fields(Verdict)} | {
    "check": type(None),
    "picture": bytes | None,
}
_links: dict[Route, Link] = {}


@dataclass(frozen=True)
class Host:
    """The GPU host of a file or folder, which may have none."""

    near: Path
    given: Route | None = None
    """Takes the place of the one that is remembered."""
    in_notebook: bool = True
    """A command draws no pictures, and does not try again a host that has refused it."""

    @property
    def is_chosen(self) -> bool:
        """Even if the choice can't be used."""
        try:
            return bool(self.given or remembered.route_for(self.near))
        except InputError:
            return True

    def link(self) -> Link | None:
        """Opened if need be, and kept for as long as this process lives. Raises `Down`."""
        try:
            route = self.given or remembered.route_for(self.near)
        except InputError as error:
            raise Down(str(error)) from None
        for other in _links.keys() - {route}:
            _links.pop(other).close()
        if route is None:
            return None
        link = _links.get(route)
        if link is None or (link.fault and (link.machine or self.in_notebook)):
            link = _links[route] = Link(route)
        return link

    def warm(self, exercise: Exercise) -> None:
        """Get ready for a check, in the background."""
        with suppress(Down):
            if _uses_gpu(exercise) and (link := self.link()):
                link.post("warm", language=exercise.language)

    def grade(
        self,
        exercise: Exercise,
        answer: Answer,
        *,
        store: Store | None = None,
        pending_only: bool = False,
        seed: int | None = None,
        progress: Progress = quietly,
        pool: forks.Pool = forks.SHARED,
    ) -> Result:
        """`grading.grade`. The rules between checks, and the stored verdicts, stay on this side."""
        wanted = _uses_gpu(exercise) and not blanks.unfinished(answer)
        link, why = self.ready(progress) if wanted else (None, "")
        here = Runner(exercise, answer, this_machine(), pool, progress)
        machine = link.machine if link and link.machine else here.machine

        def run(check: Check, seed: int | None, ran_right: bool) -> Verdict:
            nonlocal why
            if link and not why:
                try:
                    return self._check(link, here, check, seed, ran_right)
                except Down as down:
                    why = str(down)
            if here.machine.can_run(check.needs):
                return here.run(check, seed, ran_right)
            return Verdict(check, "not_measured", f"Needs {HARDWARE[check.needs]}.")

        result = grading.grade(
            exercise,
            answer,
            store=store,
            pending_only=pending_only,
            seed=seed,
            machine=machine,
            run=run,
        )
        if link and not why and not all(machine.can_run(c.needs) for c in exercise.checks):
            return _explained(result, _lacks(link), machine)
        return _explained(result, why, here.machine) if why else result

    def cell(self, sources: Sequence[Source], needs: Needs, compile_only: bool) -> running.Outcome:
        """A `%%worker` cell, which is the last source."""
        link, why = self.ready() if running.uses_gpu(sources, needs) else (None, "")
        if link and link.machine and link.machine.can_run(needs):
            try:
                arguments = {"sources": sources, "needs": needs, "compile_only": compile_only}
                shown, error = link.call("cell", running.Outcome, quietly, **arguments)
                return shown, error and reworded(error, link)
            except Down as down:
                why = str(down)
        elif link:
            why = _lacks(link)
        if not this_machine().can_run(needs):
            return [f"Not run: this cell needs {HARDWARE[needs]}. {why}".strip() + "\n"], None
        shown, error = running.cell(sources, needs, compile_only)
        return [f"Run on this machine. {why}\n\n", *shown] if why else shown, error

    def measure(self, name: str) -> tuple[Any, str]:
        """A study's data, and a sentence on where it came from."""
        study = catalog.study(name)
        link, why = self.ready() if measuring.is_live(name) else (None, "")
        if link and link.machine and link.machine.gpu and link.machine.can_run(study.needs):
            try:
                data, error = link.call("study", tuple[Any, str | None], quietly, name=name)
                if error is None:
                    card = link.machine.gpu.name
                    return data, f"Measured just now, on the {card} of {link.route.name}."
                why = f"It could not be measured on {link.route.name}: {reworded(error, link)}"
            except Down as down:
                why = str(down)
        elif link:
            why = _lacks(link)
        data, label = measuring.live_or_recorded(name)
        return data, f"{label} {why}".strip()

    def ready(self, progress: Progress = quietly) -> tuple[Link | None, str]:
        """The link if it is up and its host can do all that we can, and else why not."""
        try:
            link = self.link()
            if link and _abilities(link.wait(progress)) < _abilities(this_machine()):
                return None, _lacks(link)
        except Down as down:
            return None, str(down)
        return link, ""

    def _check(
        self, link: Link, here: Runner, check: Check, seed: int | None, ran_right: bool
    ) -> Verdict:
        found = link.call(
            "check",
            _VERDICT,
            here.progress,
            exercise_id=here.exercise.id,
            kind=check.kind,
            sources=here.answer.sources,
            seed=seed,
            ran_right=ran_right,
            pictures=self.in_notebook,
        )
        return Verdict(**found | {"check": check, "message": reworded(found["message"], link)})


def reworded(text: str, link: Link) -> str:
    """The commands that the far end advises, as they are run from here."""
    bench = link.route.typed([link.python, "-m", "cutecamp", "bench"])
    text = text.replace("`cutecamp bench`", f"`{bench}`")
    return text.replace("`cutecamp doctor`", f"`cutecamp doctor {link.route.options}`")


def _uses_gpu(exercise: Exercise) -> bool:
    return any(check.best_on != "cpu" for check in exercise.checks)


def _abilities(machine: Machine) -> int:
    return sum(map(machine.can_run, HARDWARE))


def _lacks(link: Link) -> str:
    if link.machine and link.machine.gpu:
        return f"The GPU of {link.route.name} is: {link.machine.gpu.name}."
    return f"{link.route.name} has no usable GPU: see `cutecamp doctor {link.route.options}`."


def _explained(result: Result, why: str, machine: Machine) -> Result:
    """Puts `why` beside the first check that `machine` fell short for, or else in the note."""
    beyond = [v for v in result.verdicts if not machine.can_run(v.check.best_on)]
    short = [v for v in beyond if v.status == "not_measured"] or [v for v in beyond if not v.gpu]
    if not short:
        return replace(result, note=f"{result.note}\n{why}".strip())
    told = replace(short[0], message=f"{short[0].message}\n{why}")
    return replace(result, verdicts=tuple(told if v is short[0] else v for v in result.verdicts))
