"""Running a notebook's own cells in a worker, where a crash or a hang can't harm the kernel."""

from collections.abc import Sequence
from contextlib import nullcontext

from cutecamp.core.answer import Source
from cutecamp.core.attempt import quietly
from cutecamp.errors import Failure, NotMeasured
from cutecamp.gpu import lock
from cutecamp.gpu.machine import Gpu, this_machine
from cutecamp.worker import forks
from cutecamp.worker.session import Session


def runtime_of(sources: Sequence[Source], compile_only: bool) -> forks.Runtime:
    text = "".join(source.text for source in sources)
    if "import triton" in text or "from triton" in text:
        return forks.runtime_for("triton", compile_only or this_machine().gpu is not None)
    return "cute" if "cutlass" in text else "torch"


def attempt(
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
