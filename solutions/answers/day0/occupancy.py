"""Occupancy: the scarcest of an SM's four resources decides."""


def resident_blocks(threads: int, registers: int, shared: int, sm: dict[str, int]) -> int:
    """How many blocks of this kernel one SM holds at once."""
    # About 8 lines.
    ### BEGIN SOLUTION
    lanes = (threads + 31) // 32 * 32
    registers_each = (registers + 7) // 8 * 8
    warps_with_registers = 4 * (sm["registers"] // 4 // (32 * registers_each))
    return min(
        sm["blocks"],
        sm["threads"] // lanes,
        warps_with_registers * 32 // lanes,
        sm["shared"] // (shared + 1024),
    )
    ### END SOLUTION
