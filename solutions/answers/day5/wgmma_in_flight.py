"""A consumer that keeps some K blocks in flight, for the pipeline checker."""

from cutecamp_tools.pipeline_checker import warpgroup
from cutecamp_tools.ring_models import ConsumerSide


def consume(ring: ConsumerSide, k_blocks: int, in_flight: int) -> None:
    # About 10 lines.
    ### BEGIN SOLUTION
    for k in range(k_blocks):
        ring.wait(k)
        ring.multiply(k)
        warpgroup.commit_group()
        warpgroup.wait_group(in_flight)
        if k >= in_flight:
            ring.release(k - in_flight)
    warpgroup.wait_group(0)
    for k in range(max(k_blocks - in_flight, 0), k_blocks):
        ring.release(k)
    ### END SOLUTION
