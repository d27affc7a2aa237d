"""Going through the configurations that a Triton answer offers to `autotune`."""

from cutecamp.worker import job
from cutecamp_tools.compilers import triton_internals


def rotate() -> int:
    """Make the next configuration the first, which untimed calls take. Returns their number."""
    return triton_internals.rotate_configurations(vars(job.answer).values())
