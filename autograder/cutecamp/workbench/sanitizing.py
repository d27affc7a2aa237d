"""`verify`'s second opinion: every case under compute-sanitizer, with no guard bands."""

import re

from cutecamp.errors import Failure, NotMeasured
from cutecamp.gpu import lock, nvidia_tools
from cutecamp.gpu.nvidia_tools import Sanitizer
from cutecamp.workbench import outside
from cutecamp.workbench.desk import BORROW, Request

_REFUSAL = r"(?im)^=+ .*(not supported|failed to initialize|unable to)"
_MEANINGS = {
    r"Invalid __global__ (read|write|atomic)[^\n]*\n(?:[^\n]*\n){1,3}?[^\n]*misaligned": (
        "A wide access starts at an address that is no multiple of its width. The compiler was "
        "promised more alignment than the tensor has."
    ),
    r"Invalid __global__": (
        "A thread touched memory outside every tensor. Check the mask or the bounds test of the "
        "line that is named, for the thread and block that are named."
    ),
    r"Invalid __(shared|local)__": "An index leaves the block's own memory, or is misaligned.",
    r"Race reported|hazard detected": (
        "Two threads touch one place in shared memory, one of them writes, and no barrier lies "
        "between the two lines that are named."
    ),
    r"Barrier error": "Not every thread that must reach a barrier does. Is it inside an `if`?",
    r"Uninitialized __global__": "A thread reads memory that nothing has written yet.",
}


def run(request: Request, tool: Sanitizer) -> str:
    """What to say of a clean run. Raises `Failure` or `NotMeasured` for any other."""
    if request.gpu is None:
        raise NotMeasured(f"compute-sanitizer needs a GPU. {BORROW}")
    with outside.tool("compute-sanitizer", request) as sanitizer:
        request.progress(f"running under {tool}")
        # A kernel from Triton's cache may name the lines of a file that is gone.
        environment = nvidia_tools.SANITIZER_ENVIRONMENT | {"TRITON_ALWAYS_COMPILE": "1"}
        with lock.shared(request.gpu, request.progress):
            _, printed = sanitizer.watch(
                nvidia_tools.sanitizer_options(tool), environment, verb="sanitize"
            )
    steps, report = outside.steps(printed), nvidia_tools.excerpt(printed)
    summary = re.search(r"(?:ERROR|RACECHECK) SUMMARY: (\d+)", printed)
    meaning = [words for sign, words in _MEANINGS.items() if re.search(sign, report)][:1]
    if not meaning and re.search(_REFUSAL, report):
        raise NotMeasured(
            f"compute-sanitizer can't work with this GPU or driver. Is it from an older CUDA "
            f"Toolkit than `nvidia-smi` shows? {outside.SANDBOX}\n{report}"
        )
    if summary and int(summary[1]):
        where = f", in {steps['case']}" if "error" in steps and "case" in steps else ""
        raise Failure("\n".join([f"{tool} found a fault{where}.", *meaning, report]))
    outside.raise_own_error(printed)
    if not summary or "done" not in steps:
        raise NotMeasured(f"compute-sanitizer did not finish:\n{outside.tail(printed)}")
    return f"compute-sanitizer's {tool} found nothing in any case."
