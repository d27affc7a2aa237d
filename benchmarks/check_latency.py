"""How long a learner waits for a check once the workers are warm.

    python benchmarks/check_latency.py [ID...]

Grades each reference answer once. Triton's cache starts empty, as an edit would make it useless.
"""

import os
import sys
import tempfile
import time

from cutecamp.core import catalog
from cutecamp.core.answer import reference_answer
from cutecamp.core.grading import grade
from cutecamp.gpu.machine import this_machine
from cutecamp.worker import forks
from cutecamp.worker.session import Session

CPU_TARGET, GPU_TARGET = 2.0, 15.0
"""Seconds for one check."""


def seconds_by_check(exercise_id: str) -> dict[str, float]:
    exercise = catalog.exercise(exercise_id)
    starts: dict[str, float] = {}

    def note(step: str) -> None:
        starts.setdefault(step.partition(":")[0], time.perf_counter())

    result = grade(exercise, reference_answer(exercise), progress=note)
    if result.status == "failed":
        sys.exit(f"The reference answer to {exercise_id} failed.")
    ends = [*starts.values(), time.perf_counter()][1:]
    return {kind: end - start for (kind, start), end in zip(starts.items(), ends, strict=True)}


def main(names: list[str]) -> int:
    gpu, slow = this_machine().gpu, 0
    print(f"{gpu.name if gpu else 'No GPU'}, {os.cpu_count()} cores")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TRITON_CACHE_DIR"] = folder
        for runtime in ("cute", "triton", "interpreter"):
            forks.warm(runtime)
        for runtime in ("cute", "triton", "interpreter"):
            with Session(runtime, gpu is not None):
                pass
        for name in names or catalog.exercises():
            on_gpu = gpu is not None and catalog.exercise(name).language != "python"
            for kind, seconds in seconds_by_check(name).items():
                target = GPU_TARGET if on_gpu and kind != "build" else CPU_TARGET
                slow += seconds > target
                over = f"  over {target:.0f} s" if seconds > target else ""
                print(f"{name:<36}{kind:<9}{seconds:6.2f} s{over}", flush=True)
    return int(bool(slow))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
