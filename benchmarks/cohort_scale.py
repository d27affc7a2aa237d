"""How `cutecamp cohort grade` grows with the cohort.

    python benchmarks/cohort_scale.py [SIZE...]

Each learner hands in lab 0.1 with its two plain Python exercises answered, one in five wrongly.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from cohorts import SANDBOX_FLAGS, Course, solved


def timed(course: Course) -> str:
    began = time.perf_counter()
    process = subprocess.Popen(course.command("grade", *SANDBOX_FLAGS), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("Grading failed.")
    return f"{time.perf_counter() - began:7.1f} s{usage.ru_maxrss / 1024:6.0f} MiB"


def main(sizes: list[int]) -> None:
    print(f"{len(os.sched_getaffinity(0))} cores; sandbox {'off' if SANDBOX_FLAGS else 'on'}")
    print(f"{'submissions':<12}{'first run':>19}{'unchanged':>19}")
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            names = [f"learner{number}" for number in range(size)]
            course = Course.create(Path(folder), "\n".join(["id", *names]), ["0.1"])
            for number, name in enumerate(names):
                occupancy = solved("occupancy") if number % 5 else "resident_blocks = max"
                course.submit(name, "0.1", {"roofline": solved("roofline"), "occupancy": occupancy})
            print(f"{size:<12}{timed(course)}{timed(course)}", flush=True)
            if sum(score for score, _ in course.scores().values()) != 6 * size - 3 * -(-size // 5):
                sys.exit("The scores are wrong.")


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [30, 300])
