"""A swizzle under which both the rows and the columns of a row-major tile are free of conflicts."""


def log2(power_of_two: int) -> int:
    return power_of_two.bit_length() - 1


def design_swizzle(columns: int, itemsize: int, width: int) -> tuple[int, int, int]:
    """(B, M, S) for rows of `columns` elements of `itemsize` bytes, `width` bytes to a lane."""
    # About 5 lines.
    ### BEGIN SOLUTION
    row_bytes = columns * itemsize
    base = log2(width // itemsize)
    # Short rows share a 128-byte line, and then differ in their banks already.
    bits = log2(min(row_bytes, 128) // width)
    shift = log2(max(row_bytes, 128) // width)
    return bits, base, shift
    ### END SOLUTION
