"""CuTe's `Swizzle<B,M,S>`, on one offset."""


def swizzle(bits: int, base: int, shift: int, offset: int) -> int:
    # Cut out the bits that are read, and XOR them into the bits that change. About 3 lines.
    ### BEGIN SOLUTION
    mask = (1 << bits) - 1
    source = (offset >> (base + shift)) & mask
    return offset ^ (source << base)
    ### END SOLUTION
