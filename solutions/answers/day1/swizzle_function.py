"""CuTe's `Swizzle<B,M,S>`, on one offset."""


def swizzle(bits: int, base: int, shift: int, offset: int) -> int:
    # About 3 lines.
    ### BEGIN SOLUTION
    mask = (1 << bits) - 1
    source = (offset >> (base + shift)) & mask
    return offset ^ (source << base)
    ### END SOLUTION
