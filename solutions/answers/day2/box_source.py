"""One element of a TMA load, traced back from shared memory to the tensor."""

Sizes = tuple[int, ...]

OUTSIDE = -1


def source(
    itemsize: int, dims: Sizes, strides: Sizes, box: Sizes, swizzle: int, corner: Sizes, offset: int
) -> int:
    """Where in the tensor, in bytes, is the element that lands at byte `offset` of the buffer?"""
    # About 11 lines.
    ### BEGIN SOLUTION
    if swizzle:
        offset ^= offset // 128 % (swizzle // 16) * 16
    index, address = offset // itemsize, 0
    for size, stride, side, start in zip(dims, (itemsize, *strides), box, corner, strict=True):
        index, within = divmod(index, side)
        coordinate = start + within
        if not 0 <= coordinate < size:
            return OUTSIDE
        address += coordinate * stride
    return address
    ### END SOLUTION
