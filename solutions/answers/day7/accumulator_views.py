"""Lab 7.1: two other ways to index the registers of a WGMMA accumulator."""

import cutlass.cute as cute


def as_rows(acc: cute.Layout) -> cute.Layout:
    """(row, column) -> register, over the elements that one thread holds."""
    (pair, half, groups), bands, _ = acc.shape
    (to_pair, to_half, to_group), to_band, _ = acc.stride
    # Regroup the modes. About 3 lines.
    ### BEGIN SOLUTION
    shape = ((half, bands), (pair, groups))
    return cute.make_layout(shape, stride=((to_half, to_band), (to_pair, to_group)))
    ### END SOLUTION


def as_operand_a(acc: cute.Layout) -> cute.Layout:
    """(value, band, k16) -> register: operand A of a WGMMA that sums over `acc`'s columns."""
    # About 5 lines.
    ### BEGIN SOLUTION
    (pair, half, groups), bands, _ = acc.shape
    (to_pair, to_half, to_group), to_band, _ = acc.stride
    shape = ((pair, half, 2), bands, groups // 2)
    return cute.make_layout(shape, stride=((to_pair, to_half, to_group), to_band, 2 * to_group))
    ### END SOLUTION
