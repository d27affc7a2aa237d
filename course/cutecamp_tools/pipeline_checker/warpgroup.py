"""WGMMA, as far as shared memory is concerned. Accumulators are not modelled."""

from collections.abc import Mapping

from cutecamp_tools.pipeline_checker.smem import Buffer, operand
from cutecamp_tools.pipeline_checker.tracing import integer, record


def mma(operands: Mapping[Buffer, object]) -> None:
    """Start to read these buffers. Each must hold its data until a wait has covered this WGMMA."""
    if not isinstance(operands, Mapping) or not operands:
        raise ValueError('Give each buffer with what it must hold: `mma({sA[0]: "A0"})`.')
    record("mma", operands=[operand(buffer, data) for buffer, data in operands.items()])


def commit_group() -> None:
    record("commit", queue="mma")


def wait_group(group: int) -> None:
    """Wait for all but this role's last `group` groups."""
    record("wait_group", queue="mma", pending=integer("`group`", group, 0, 63))
