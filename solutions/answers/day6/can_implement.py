"""Can this kernel take this problem? If not, which rules does the pair break?"""

from typing import TypedDict

BLOCK_SHARED_BYTES = 227 * 1024
CONSUMER_REGISTERS = 232
SPARE = 40
"""Registers that a consumer thread needs beside its accumulator."""


class Matrix(TypedDict):
    itemsize: int
    address: int
    strides: tuple[int, int]
    """In elements. A is (M, K), B is (N, K) and D is (M, N)."""


class Kernel(TypedDict):
    design: str
    """Either "cooperative" or "ping-pong". Both have two consumers."""
    stream_k: bool
    tile: tuple[int, int, int]
    stages: int
    epilogue_bytes: int


def can_implement(kernel: Kernel, a: Matrix, b: Matrix, d: Matrix) -> list[str]:
    # The names of the broken rules, in the order of the table above. About 18 lines.
    ### BEGIN SOLUTION
    def addressable(matrix: Matrix) -> bool:
        unit, pitch = sorted(matrix["strides"])
        return unit == 1 and matrix["address"] % 16 == 0 and pitch * matrix["itemsize"] % 16 == 0

    m, n, k = kernel["tile"]
    itemsize = a["itemsize"]
    rows = m / 2 if kernel["design"] == "cooperative" else m
    ring = kernel["stages"] * ((m + n) * k * itemsize + 2 * 8)
    kept = {
        "alignment": all(map(addressable, (a, b, d))),
        "major": itemsize == 2 or a["strides"][1] == b["strides"][1] == 1,
        "tile": rows % 64 == 0 and n % 8 == 0 and n <= 256 and k * itemsize % 32 == 0,
        "registers": rows * n / 128 + SPARE <= CONSUMER_REGISTERS,
        "shared memory": ring + kernel["epilogue_bytes"] <= BLOCK_SHARED_BYTES,
        "scheduler": kernel["design"] == "cooperative" or not kernel["stream_k"],
    }
    return [rule for rule, holds in kept.items() if not holds]
    ### END SOLUTION
