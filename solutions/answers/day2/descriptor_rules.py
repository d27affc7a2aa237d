"""The checks that `cuTensorMapEncodeTiled` makes, with a name for each refusal."""

import math

Sizes = tuple[int, ...]


def refusal(
    address: int, itemsize: int, dims: Sizes, strides: Sizes, box: Sizes, swizzle: int
) -> str:
    """The name of the rule that these fields break, or "ok"."""
    if math.prod(box) * itemsize > 228 * 1024:
        return "size"
    # The other seven rules. About 16 lines.
    ### BEGIN SOLUTION
    if not 1 <= len(dims) <= 5:
        return "rank"
    if address % 16:
        return "address"
    if not all(1 <= size <= 2**32 for size in dims):
        return "dims"
    if any(stride % 16 or stride >= 2**40 for stride in strides):
        return "strides"
    if not all(1 <= side <= 256 for side in box):
        return "box"
    row_bytes = box[0] * itemsize
    if row_bytes % 16:
        return "row"
    if swizzle and row_bytes > swizzle:
        return "swizzle"
    return "ok"
    ### END SOLUTION
