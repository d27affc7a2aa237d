"""A model checker for the protocols that guard shared memory on Hopper.

Write each role as a plain function that calls the verbs in `arch`, `smem`, `tma` and `warpgroup`.
`check` then explores every way in which the roles and the hardware could interleave. The rules,
and what the model leaves out, are in docs/pipeline-checker.md.
"""

from cutecamp_tools.pipeline_checker import arch, smem, tma, warpgroup
from cutecamp_tools.pipeline_checker.report import Report
from cutecamp_tools.pipeline_checker.search import MAX_STATES, explore
from cutecamp_tools.pipeline_checker.tracing import Kernel, exclusive, trace

__all__ = [
    "Kernel",
    "Report",
    "arch",
    "check",
    "exclusive",
    "explore",
    "smem",
    "tma",
    "trace",
    "warpgroup",
]


def check(kernel: Kernel, max_states: int = MAX_STATES) -> Report:
    """Raises `ValueError` if a verb is misused. What goes wrong at run time is in the report."""
    return explore(trace(kernel), max_states)
