"""How long a GPU is held to grade one day.

    python benchmarks/cohort_day.py DAY SUBMISSIONS WORKERS

Every submission is the solved day, which is the costliest: each of its checks runs.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from cohorts import SANDBOX_FLAGS, Course

from cutecamp.core import content


def main(day: str, submissions: int, workers: str) -> None:
    names = [f"learner{number}" for number in range(submissions)]
    with tempfile.TemporaryDirectory() as folder:
        course = Course.create(Path(folder), "\n".join(["id", *names]), [])
        for place in ("source", *(f"submitted/{name}" for name in names)):
            target = course.root / place / day
            shutil.copytree(content.ROOT / "solutions" / day, target, dirs_exist_ok=True)
        began = time.perf_counter()
        print(course.grade("--workers", workers))
        seconds = time.perf_counter() - began
    print(f"{submissions} × {day}, sandbox {'off' if SANDBOX_FLAGS else 'on'}: {seconds:.0f} s")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3])
