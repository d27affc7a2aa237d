"""Occupancy: the scarcest of an SM's four resources decides."""


def resident_blocks(threads: int, registers: int, shared: int, sm: dict[str, int]) -> int:
    """How many blocks of this kernel one SM holds at once."""
    # About 8 lines.
    ### BEGIN SOLUTION
    lanes = (threads + 31) // 32 * 32
    registers_each = (registers + 7) // 8 * 8
    return min(
        sm["blocks"],
        sm["threads"] // lanes,
        sm["registers"] // (lanes * registers_each),
        sm["shared"] // (shared + 1024),
    )
    ### END SOLUTION
