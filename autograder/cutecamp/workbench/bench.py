"""`cutecamp.Workbench`: the four verbs, here or on the connected host."""

import base64
import copy
import itertools
import os
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, get_args

from cutecamp.core.answer import Source
from cutecamp.core.attempt import Progress, quietly
from cutecamp.errors import InputError
from cutecamp.gpu.nvidia_tools import Sanitizer
from cutecamp.remote.host import Host, reworded
from cutecamp.remote.link import Down
from cutecamp.remote.route import Route
from cutecamp.workbench import verbs
from cutecamp.workbench.desk import BORROW, SECONDS
from cutecamp.workbench.project import Project
from cutecamp.workbench.reports import Report, Verb


class Workbench:
    """A file that defines `kernel(*inputs, *outputs)`, `reference(*inputs)` and `inputs()`.

    Each verb reads the file afresh, runs it in a worker and returns a `Report`, whatever the
    kernel does. `InputError` is raised only if the file or an argument can't be used.

    Args:
        path: the file.
        on, via: a GPU host, as `cutecamp try` takes them. By default, the connected one.
        seed: for the random numbers of `inputs()`.
        timeout: the seconds that one call of `kernel` may take, compiling apart.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        on: str | None = None,
        via: str | None = None,
        seed: int = 0,
        timeout: float = SECONDS,
    ) -> None:
        if not (isinstance(timeout, int | float) and 0 < timeout <= 86400):
            raise InputError(f"The timeout is a number of seconds, up to a day, not {timeout!r}.")
        if not isinstance(seed, int) or seed < 0:
            raise InputError(f"The seed is a whole number from 0, not {seed!r}.")
        self.path, self.seed, self.timeout = Path(path).expanduser().absolute(), seed, timeout
        self.host = Host(self.path, Route.given(on, via))
        self.progress: Progress = quietly
        self.cells: Sequence[Source] = ()
        """If there are any, they take the file's place, and `path` is their folder."""
        self._constants: dict[str, Any] = {}

    def __repr__(self) -> str:
        settings = "".join(f", {name}={value!r}" for name, value in self._constants.items())
        return f"<Workbench: {self.cells[-1].label if self.cells else self.path}{settings}>"

    def using(self, **constants: Any) -> Self:
        """The same code, with other values on top-level lines such as `BLOCK = 128`."""
        other = copy.copy(self)
        other._constants = self._constants | constants
        other.project()
        return other

    def verify(self, sanitize: Sanitizer | bool | None = None) -> Report:
        """Compare every case with `reference`. `sanitize` names a tool of compute-sanitizer."""
        tool = "memcheck" if sanitize is True else sanitize or None
        if tool not in (None, *get_args(Sanitizer)):
            tools = ", ".join(get_args(Sanitizer))
            raise InputError(f"compute-sanitizer has no tool {tool!r}. It has {tools}.")
        return self._do("verify", sanitize=tool)

    def inspect(
        self, case: int | None = None, *, arch: str | None = None, sass: bool = False
    ) -> Report:
        """Compile one case, by default the largest, and read the code. This needs no GPU."""
        report = self._do("inspect", case=_case(case), arch=arch)
        listings = (
            f"{kernel.name} {kernel.configuration}\n{textwrap.indent(kernel.listing(), '  ')}"
            for kernel in report.kernels * sass
        )
        return replace(report, message="\n\n".join([report.message, *listings]))

    def race(
        self,
        case: int | None = None,
        *,
        rivals: Iterable[str] = (),
        sweep: Mapping[str, Iterable[Any]] | None = None,
    ) -> Report:
        """Time one case beside `reference` and the functions named in `rivals`.

        `sweep` gives values for top-level constants. Every combination of them is raced.
        """
        names = [rivals] if isinstance(rivals, str) else list(rivals)
        if not all(isinstance(name, str) for name in names):
            raise InputError(
                'Name each rival, as in `rivals=["eager"]`, and define it beside `kernel`.'
            )
        literals, project = {}, self.project()
        for name, values in (sweep or {}).items():
            if isinstance(values, str) or not isinstance(values, Iterable):
                raise InputError(f"A sweep takes a list of values for `{name}`, not {values!r}.")
            some = itertools.islice(values, 1000)
            literals[name] = [project.using({name: value}).settings[name] for value in some]
        return self._do("race", case=_case(case), rivals=names, sweep=literals)

    def profile(self, case: int | None = None, *, full: bool = False) -> Report:
        """Run one case under Nsight Compute, and keep its report in the current folder.

        With `full`, the report has every section and the source, and takes longer.
        """
        report = self._do("profile", case=_case(case), full=full)
        if not report.packed:
            return report
        stem = re.sub(
            r"[^\w-]+", "", self.cells[-1].label.split()[-1] if self.cells else self.path.stem
        )
        try:
            path = _write_new(stem, base64.b64decode("".join(report.packed)))
        except (OSError, ValueError) as error:
            return replace(report, message=f"{report.message}\n\nThe report was not kept: {error}")
        kept = f"The whole report is in {path.name}. Open it in NVIDIA's viewer, `ncu-ui`."
        return replace(report, message=f"{report.message}\n\n{kept}", file=str(path), packed=[])

    def project(self) -> Project:
        whole = Project.of_sources(self.cells, self.path) if self.cells else None
        return (whole or Project.of_file(self.path)).using(self._constants)

    def _do(self, verb: Verb, **options: Any) -> Report:
        project = self.project()
        asked: dict[str, Any] = {"verb": verb, "options": options, "seed": self.seed}
        asked |= {"seconds": self.timeout, "pictures": self.host.in_notebook}
        link, why = self.host.ready(self.progress)
        found: Report | str | None = None
        if link:
            try:
                sent = replace(project, folder=None).message()
                found = link.call("workbench", Report | str, self.progress, project=sent, **asked)
            except Down as down:
                why = str(down)
        if found is None:
            found = verbs.run(self.progress, project=project.message(), **asked)
        if isinstance(found, str):
            raise InputError(found)
        message = found.message
        if why:
            message = f"{message.replace(' ' + BORROW, '')}\nThis ran here, not on the host. {why}"
        elif link:
            lacks = f"{link.route.name} has none: see `cutecamp doctor`."
            message = reworded(message.replace(BORROW, lacks), link)
        return replace(found, message=message)


def _case(number: int | None) -> int | None:
    if number is not None and (type(number) is not int or number < 1):
        raise InputError(f"A case is a number from 1, in the order of `inputs()`, not {number!r}.")
    return number


def _write_new(stem: str, data: bytes) -> Path:
    """Never over an earlier report, which is what this one will be compared with."""
    paths = (Path(f"{stem}{f'-{n}' * (n > 1)}.ncu-rep").absolute() for n in itertools.count(1))
    path = next(path for path in paths if not os.path.lexists(path))
    with path.open("xb") as file:
        file.write(data)
    return path
