"""`cute.copy` with a TMA atom. A role issues each copy once, however many threads it has."""

from cutecamp_tools.pipeline_checker.smem import Buffer, Mbarrier, barrier_name, operand
from cutecamp_tools.pipeline_checker.tracing import current, integer, record


def load(
    data: object, buffer: Buffer, *, tma_bar_ptr: Mbarrier, mcast_mask: int | None = None
) -> None:
    """Start to bring `data` into the buffer. When it lands, its bytes count on the mbarrier.

    With a mask, the same happens in each block whose bit is set, at a time of its own.
    """
    context = current()
    blocks = [context.block]
    if mcast_mask is not None:
        mask = integer("`mcast_mask`", mcast_mask, 1, 2**context.cluster - 1)
        blocks = [block for block in range(context.cluster) if mask >> block & 1]
    record(
        "tma_load",
        operands=[operand(buffer, data)],
        barrier=barrier_name(tma_bar_ptr),
        nbytes=buffer.nbytes,
        blocks=blocks,
    )


def store(buffer: Buffer, data: object) -> None:
    """Start to read the buffer, which must hold `data` until a wait has covered this store."""
    record("tma_store", operands=[operand(buffer, data)])
