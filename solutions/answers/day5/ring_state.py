"""Where a role stands in the ring, and how far the producer can get ahead."""


def state_at(step: int, stages: int, producer: bool) -> tuple[int, int]:
    # The `(index, phase)` of a `PipelineState` that has advanced `step` times. About 2 lines.
    ### BEGIN SOLUTION
    lap, index = divmod(step, stages)
    return index, (lap + producer) % 2
    ### END SOLUTION


def loads_issued(released: list[int], stages: int, k_blocks: int) -> int:
    # How many K blocks can the producer have asked for? One line.
    ### BEGIN SOLUTION
    return min(min(released) + stages, k_blocks)
    ### END SOLUTION
