"""The TV layouts of `mma.sync` with a 16 × 8 accumulator: m16n8k16 and its TF32 and FP8 kin."""

import cutlass.cute as cute


def layout_c() -> cute.Layout:
    """(thread, value) -> m + 16 n. The lesson derived this one, and it is the same for all."""
    return cute.make_layout(((4, 8), (2, 2)), stride=((32, 1), (16, 8)))


def layout_a(bits: int) -> cute.Layout:
    """(thread, value) -> m + 16 k, for elements of `bits` bits."""
    packed = 32 // bits  # Elements in one register.
    # Two thread modes and three value modes. About 3 lines.
    ### BEGIN SOLUTION
    down, right = 1, 16
    threads, values = (packed * right, down), (right, 8 * down, 4 * packed * right)
    return cute.make_layout(((4, 8), (packed, 2, 2)), stride=(threads, values))
    ### END SOLUTION


def layout_b(bits: int) -> cute.Layout:
    """(thread, value) -> n + 8 k, for elements of `bits` bits."""
    packed = 32 // bits
    # Two thread modes and two value modes. About 3 lines.
    ### BEGIN SOLUTION
    down, right = 1, 8
    threads, values = (packed * right, down), (right, 4 * packed * right)
    return cute.make_layout(((4, 8), (packed, 2)), stride=(threads, values))
    ### END SOLUTION
