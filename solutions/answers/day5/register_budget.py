"""How many registers a consumer can claim, and what tile they hold."""

SM_REGISTERS = 65536
SPARE = 40
"""Registers that a consumer thread needs beside its accumulator."""


def consumer_registers(consumers: int, blocks_per_sm: int, producer: int) -> int:
    # The largest count that every consumer can pass to `setmaxregister_increase`. About 4 lines.
    ### BEGIN SOLUTION
    groups = 1 + consumers
    at_launch = SM_REGISTERS // (128 * groups * blocks_per_sm) // 8 * 8
    left = groups * at_launch - producer
    return min(left // consumers // 8 * 8, 256)
    ### END SOLUTION


def widest_tile(rows: int, registers: int) -> int:
    # The largest tile_n for a consumer that takes `rows` rows. About 2 lines.
    ### BEGIN SOLUTION
    columns = (registers - SPARE) * 128 // rows
    return min(columns // 8 * 8, 256)
    ### END SOLUTION
