"""One mbarrier: two counters and a phase."""


def completed_phases(count: int, events: list[tuple[str, int]]) -> list[int]:
    """After each event, how many phases a barrier initialized to `count` has completed."""
    # About 12 lines.
    ### BEGIN SOLUTION
    phases, arrivals, awaited, history = 0, count, 0, []
    for name, size in events:
        if name == "land":
            awaited -= size
        else:
            awaited += size
            arrivals -= 1
        if arrivals == 0 and awaited == 0:
            phases, arrivals = phases + 1, count
        history.append(phases)
    return history
    ### END SOLUTION


def wait_passes(completed: int, parity: int) -> bool:
    """Whether `mbarrier_wait(barrier, parity)` returns at once, after so many complete phases."""
    # 1 line.
    ### BEGIN SOLUTION
    return completed % 2 != parity
    ### END SOLUTION
