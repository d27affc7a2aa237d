"""The order of copies, waits and barriers in a K loop with any number of stages."""


def schedule(k_tiles: int, stages: int) -> list[tuple[str | int, ...]]:
    """The steps that every thread takes to multiply tiles 0 to `k_tiles - 1`."""
    steps: list[tuple[str | int, ...]] = []
    # A prologue that fills the ring, and then the loop. About 8 lines.
    ### BEGIN SOLUTION
    for k in range(stages - 1):
        steps += [("copy", k, k), ("commit",)]
    for k in range(k_tiles):
        ahead = k + stages - 1
        steps += [("wait", stages - 2), ("barrier",)]
        steps += [("copy", ahead, ahead % stages), ("commit",)]
        steps += [("multiply", k, k % stages)]
    ### END SOLUTION
    return steps
