"""Running a notebook's own cells in a worker, where a crash or a hang can't harm the kernel."""

import re
from collections.abc import Sequence
from contextlib import nullcontext

from cutecamp.core.answer import Source
from cutecamp.core.attempt import quietly
from cutecamp.errors import Failure, NotMeasured
from cutecamp.gpu import lock
from cutecamp.gpu.machine import Gpu, Needs, this_machine
from cutecamp.worker import forks
from cutecamp.worker.session import Session

Outcome = tuple[list[str | bytes], str | None]
"""What was printed and displayed (bytes are a PNG image), and what went wrong, if anything."""

_USES_GPU = re.compile(r"""["'.]cuda\b""")


def cell(sources: Sequence[Source], needs: Needs, compile_only: bool) -> Outcome:
    """Run a `%%worker` cell, which is the last source."""
    runtime = runtime_of(sources, compile_only)
    # A DSL cell that only traces targets Hopper, so that it can describe WGMMA on any card.
    traces_only = runtime == "cute" and not uses_gpu(sources[-1:], needs)
    return attempt(sources, runtime, None if traces_only else this_machine().gpu, interactive=True)


def uses_gpu(sources: Sequence[Source], needs: Needs) -> bool:
    return needs != "cpu" or any(_USES_GPU.search(source.text) for source in sources)


def runtime_of(sources: Sequence[Source], compile_only: bool) -> forks.Runtime:
    text = "".join(source.text for source in sources)
    if "import triton" in text or "from triton" in text:
        return forks.runtime_for("triton", compile_only or this_machine().gpu is not None)
    return "cute" if "cutlass" in text else "torch"


def attempt(
    sources: Sequence[Source], runtime: forks.Runtime, gpu: Gpu | None, interactive: bool
) -> Outcome:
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
