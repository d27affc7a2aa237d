"""The steps of `inspect`: compile one case without running it, and read the machine code."""

import linecache
import math
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cutecamp.errors import NotMeasured
from cutecamp.workbench.machine_code import Kernel
from cutecamp.workbench.tasks import cases, launchers
from cutecamp.worker import job
from cutecamp_tools import disassembly
from cutecamp_tools.compiled import CompiledKernel
from cutecamp_tools.disassembly import Place

Callers = dict[Place, set[Place]]

_COMPILERS_OWN = re.compile(r"/(triton|nvidia_cutlass_dsl|cutlass)/(language|dsl_packages|cute)/")

_values: list[Any]
_variants: Iterator[list[CompiledKernel]] | None = None
_read = 0
_notes: list[str] = []


def choose(case: int | None) -> str:
    global _values
    chosen = cases.chosen(case)
    solved = chosen.outline()
    launchers.require_fit("kernel", job.answer.kernel, solved)
    _values = chosen.bare_arguments(solved)
    return f"case {chosen.number}: {chosen.label}"


def next_kernels(arch: str) -> list[dict[str, Any]] | None:
    """Those of one call, for each of `autotune`'s configurations in turn; then None."""
    global _variants, _read
    _variants = _variants or _compile(arch)
    if (programs := next(_variants, None)) is None:
        return None
    configuration = launchers.configuration()
    found = [kernel for program in programs for kernel in _kernels(program, {}, configuration)]
    if dsl := sys.modules.get("cutecamp.workbench.tasks.dsl_output"):
        new, _read = dsl.compiled()[_read:], len(dsl.compiled())
        found += [kernel for program, shared in new for kernel in _kernels(program, shared, "")]
    return [vars(kernel) for kernel in found]


def notes() -> list[str]:
    return _notes


def _compile(arch: str) -> Iterator[list[CompiledKernel]]:
    kernel = job.answer.kernel
    if launchers.is_entry(kernel):
        from cutecamp.workbench.tasks import entries

        entries.bind(kernel, _values)
        _notes.append(f"The compiler was told: {entries.compiled_for}.")
        yield []
    elif "triton" in sys.modules:
        import triton

        from cutecamp_tools.compilers import triton_internals

        triton.knobs.compilation.always_compile = True  # A cached kernel may name another file.
        with triton_internals.around_compiling(job.compiling):
            yield from triton_internals.compile_variants(_as_far_as_it_goes, [], arch)
    else:
        _as_far_as_it_goes()
        yield []


def _as_far_as_it_goes() -> None:
    try:
        with launchers.launching(tune=True):
            job.answer.kernel(*_values)
    except NotMeasured as reason:
        note = "`kernel` was followed until it needed a GPU, so a later kernel may be missing."
        _notes[:] = [note if isinstance(reason, launchers.NeedsGpu) else f"{note} {reason}"]


def _kernels(
    program: CompiledKernel, shared: dict[str, int], configuration: str
) -> Iterator[Kernel]:
    functions = disassembly.functions(program)
    for ptx in re.split(r"(?m)^(?=(?:\.visible )?\.entry )", program.ptx)[1:]:
        name = re.findall(r"\.entry (\S+?)\s*\(", ptx)[0]
        function, block = functions[name], re.search(r"\.reqntid ([\d, ]+)", ptx)
        yield Kernel(
            _plain_name(name),
            configuration,
            math.prod(map(int, block[1].split(","))) if block else None,
            function.registers,
            function.stack_bytes,
            shared.get(name, program.shared_bytes),
            list(_with_lines(function, _callers(ptx))),
            ptx.partition("\t.section\t.debug")[0].splitlines(),
        )


def _plain_name(name: str) -> str:
    """The DSL adds the arguments' types to a kernel's name."""
    if (rest := name.removeprefix("kernel_cutlass_")) == name:
        return name
    texts = ("".join(linecache.getlines(path)) for path in job.labels)
    own = [x for text in texts for x in re.findall(r"def (\w+)", text) if rest.startswith(f"{x}_")]
    return max(own, key=len, default=re.split(r"_+(?=tensor|[A-Z])", rest)[0][:60])


def _callers(ptx: str) -> Callers:
    """For a line inside `tl.sum` or the like, the user's lines that call it.

    Triton keeps these only in comments: `// standard.py:293:36 @[ softmax.py:19:67 ]`.
    """
    own = {Path(path).name: path for path in job.labels}
    found: Callers = {}
    for comment in re.findall(r"\.loc\s.*// (.*@\[.*)", ptx):
        inner, *outer = [(x, int(n)) for x, n in re.findall(r"(\S+):(\d+):\d+", comment)]
        found.setdefault(inner, set()).update([(own[x], n) for x, n in outer if x in own][:1])
    return found


def _with_lines(function: disassembly.Function, callers: Callers) -> Iterator[tuple[str, str]]:
    quoted = "no line"
    for text, places in function.instructions:
        quoted = _quoted(places, callers) or quoted
        yield text, quoted


def _quoted(places: list[Place], callers: Callers) -> str | None:
    """The innermost line that is the user's, or else a library's, or else the compiler's."""
    if not places:
        return None
    path, line = min(
        places, key=lambda x: (x[0] not in job.labels, bool(_COMPILERS_OWN.search(x[0])))
    )
    lines = [line]
    if path not in job.labels:
        if linecache.getline(path, line).strip() == "@cute.jit":  # It stands for no line at all.
            return None
        own = sorted(callers.get((Path(path).name, line), ()))
        if len({file for file, _ in own}) == 1:
            path, lines = own[0][0], [number for _, number in own]
    label, code = job.labels.get(path, Path(path).name), linecache.getline(path, lines[0]).strip()
    return f"line {' or '.join(map(str, lines))} of {label}: {code}"
