"""Which warp of a warp-specialized block does what."""


def warp_job(warp: int, tile_m: int, consumers: int) -> str | list[int]:
    # About 6 lines.
    ### BEGIN SOLUTION
    group, within = divmod(warp, 4)
    if group == 0:
        return "load" if within == 0 else "idle"
    rows = tile_m // consumers
    top = (group - 1) * rows
    return [top + slab + 16 * within for slab in range(0, rows, 64)]
    ### END SOLUTION
