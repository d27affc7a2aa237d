"""From two layouts to the fields of a TMA descriptor."""

import cutlass.cute as cute

Sizes = tuple[int, ...]


def descriptor_fields(
    gmem: cute.Layout, smem: cute.ComposedLayout, itemsize: int
) -> tuple[Sizes, Sizes, Sizes, int]:
    """(dims, strides, box, swizzle), to load tiles of a tensor laid out as `gmem` into `smem`."""
    tile = smem.outer
    # Put the tensor's modes in TMA's order, and read each field off in it. About 8 lines.
    ### BEGIN SOLUTION
    order = sorted(range(cute.rank(tile)), key=lambda mode: tile.stride[mode])
    box = [tile.shape[mode] for mode in order]
    for mode in range(cute.rank(tile), cute.rank(gmem)):
        order.append(mode)
        box.append(1)
    dims = tuple(gmem.shape[mode] for mode in order)
    strides = tuple(gmem.stride[mode] * itemsize for mode in order[1:])
    bits = smem.inner.num_bits
    return dims, strides, tuple(box), 16 << bits if bits else 0
    ### END SOLUTION
