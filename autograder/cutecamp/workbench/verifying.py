"""`verify`: every case against the reference, on the GPU or in Triton's interpreter."""

from itertools import count
from typing import Any

from cutecamp.checks.build import MAX_CONFIGURATIONS
from cutecamp.errors import Failure, MachineFault, NotMeasured
from cutecamp.workbench.desk import BORROW, Desk, Request
from cutecamp.workbench.reports import Report, counted
from cutecamp.worker.references import in_worker

with in_worker():
    from cutecamp.workbench.tasks import launchers
    from cutecamp.workbench.tasks import verify as tasks

MAX_INTERPRETED = 2**22
"""Elements of input. The reference alone could take a processor minutes on more."""
SURELY_QUICK = 2**16
"""The interpreter is slow, but on so few elements only an endless loop outlasts the deadline."""
_TOO_LARGE = "It is too large for Triton's interpreter."


class _Wrong(Failure):
    def __init__(self, verdict: dict[str, Any]) -> None:
        super().__init__(verdict["message"])
        self.pictures = [verdict["picture"].tobytes()] if "picture" in verdict else []


def run(request: Request) -> Report:
    right, configurations, compiled, launched = 0, 1, 0, True
    skipped: list[str] = []
    compared = telling = False
    with request.desk() as desk:
        for number in count(1):
            with desk.turn():
                case = desk.slowly(tasks.next_case)
            if case is None:
                break
            heading = f"Case {number}: {case['label']}."
            request.progress(f"case {number}, {case['label']}")
            try:
                is_cute = case["is_entry"] or request.project.is_cute_alone
                if is_cute and not desk.gpu and desk.slowly(tasks.compile_only):
                    compiled += 1
                else:
                    has_elements, has_values = _solve(desk, case)
                    configurations = max(configurations, _try(desk, case))
                    compared, telling = compared or has_elements, telling or has_values
                    right += 1
            except MachineFault:
                raise
            except NotMeasured as reason:
                skipped.append(f"{heading} Not run. {reason}")
            except Failure as failure:
                if desk.timed_out and not desk.gpu and case["elements"] > SURELY_QUICK:
                    skipped.append(
                        f"{heading} It and any later cases were given up: either it is too large "
                        f"for Triton's interpreter, or it never ends.\n{failure}"
                    )
                    break
                before = " The earlier ones passed." * (number > 1 and right == number - 1)
                pictures = failure.pictures if isinstance(failure, _Wrong) else []
                return Report(
                    "verify", "failed", f"{heading}{before}\n{failure}", pictures=pictures
                )
        if right and not (desk.gpu or desk.timed_out):
            request.progress("compiling for an H100")
            launched = desk.slowly(tasks.finish_compiling)
    if compiled:
        return Report(
            "verify",
            "not_measured",
            f"It compiles for an H100 in {counted(compiled, 'case')}, but has not run, so it may "
            f"still be wrong. A CuTe kernel runs only on a GPU. {BORROW}",
        )
    if right and not compared:
        nothing = "Nothing was compared: in each case that ran, the outputs have no elements."
        return Report("verify", "not_measured", "\n".join([nothing, *skipped]))
    lines = [_summary(request, right, len(skipped), configurations)] * bool(right)
    if right and not telling:
        lines.append("But that shows little: `reference` gave only zeros, NaNs or infinities.")
    if not launched:
        lines.append("But `kernel` launched no Triton kernel: that result is PyTorch's own.")
    if not skipped:
        return Report("verify", "passed", "\n".join(lines))
    lines += [*skipped, *[f"A GPU can run every case. {BORROW}"] * (not request.gpu)]
    return Report("verify", "not_measured", "\n".join(lines), partly=right > 0)


def _solve(desk: Desk, case: dict[str, Any]) -> Any:
    if not desk.gpu and case["elements"] > MAX_INTERPRETED:
        raise NotMeasured(_TOO_LARGE)
    with desk.turn():
        return desk.slowly(tasks.solve)


def _try(desk: Desk, case: dict[str, Any]) -> int:
    """Returns how many of `autotune`'s configurations ran."""
    request, tried = desk.request, set()
    for index in range(min(case["configurations"], MAX_CONFIGURATIONS)):
        desk.slowly(launchers.put_first, index=index)
        if desk.gpu:
            with desk.turn():
                desk.promptly(tasks.run)
            verdict = desk.slowly(tasks.judge, picture=request.pictures)
        else:
            verdict = desk.promptly(
                tasks.interpret, seconds=request.seconds / 3, picture=request.pictures
            )
        tried.add(configuration := desk.slowly(launchers.configuration))
        if verdict:
            tuned = f"With {configuration}:\n" * bool(configuration)
            raise _Wrong(verdict | {"message": tuned + verdict["message"]})
    return len(tried)


def _summary(request: Request, right: int, skipped: int, configurations: int) -> str:
    which = f"{right} of {right + skipped} cases {'are' if right > 1 else 'is'}"
    if not skipped:
        which = f"All {right} cases are" if right > 1 else "The one case is"
    tuned = f" under {configurations} of `autotune`'s configurations" * (configurations > 1)
    if request.gpu:
        return f"{which} right{tuned}, three times over, on the {request.gpu.name}."
    return f"{which} right{tuned}, in Triton's interpreter, which can't show a race."
