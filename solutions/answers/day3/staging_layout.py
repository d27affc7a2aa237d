"""`SmemLayoutAtomD` and `SmemLayoutD` for a 16-bit output, built from their parts."""

import cutlass.cute as cute

ROWS = 64


def layout_atom(columns: int, m_major: bool) -> cute.ComposedLayout:
    """Eight lines of the widest swizzle mode that suits a (64, columns) subtile."""
    # Choose the line's length, the swizzle that goes with it, and the strides. About 7 lines.
    ### BEGIN SOLUTION
    contiguous = ROWS if m_major else columns
    line = next(length for length in (64, 32, 16, 8) if contiguous % length == 0)
    swizzle = cute.make_swizzle((line // 8).bit_length() - 1, 4, 3)
    if m_major:
        plain = cute.make_layout((line, 8), stride=(1, line))
    else:
        plain = cute.make_layout((8, line), stride=(line, 1))
    return cute.make_composed_layout(swizzle, 0, plain)
    ### END SOLUTION


def staging_layout(columns: int, buffers: int, m_major: bool) -> cute.ComposedLayout:
    """(64, columns, buffers)."""
    # Repeat the atom, in the order that TMA fills a box. About 2 lines.
    ### BEGIN SOLUTION
    order = (1, 0, 2) if m_major else (0, 1, 2)
    return cute.tile_to_shape(layout_atom(columns, m_major), (ROWS, columns, buffers), order)
    ### END SOLUTION
