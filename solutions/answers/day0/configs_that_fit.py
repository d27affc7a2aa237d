"""The budget of a Triton matmul's configuration, worked out before compiling it."""


def shared_bytes(block_m: int, block_n: int, block_k: int, stages: int) -> int:
    """Shared memory for the FP16 operands of one program."""
    # Add up the bytes of all the stages. About 1 line.
    ### BEGIN SOLUTION
    return stages * (block_m * block_k + block_k * block_n) * 2
    ### END SOLUTION


def fits(
    block_m: int, block_n: int, block_k: int, warps: int, stages: int, shared_limit: int
) -> bool:
    """Whether the configuration keeps all three rules."""
    # Test the block sizes, the shared memory and the accumulator. About 6 lines.
    ### BEGIN SOLUTION
    legal = all(size >= 16 and size & (size - 1) == 0 for size in (block_m, block_n, block_k))
    accumulator_registers = block_m * block_n / (32 * warps)
    return (
        legal
        and shared_bytes(block_m, block_n, block_k, stages) <= shared_limit
        and accumulator_registers <= 255
    )
    ### END SOLUTION
