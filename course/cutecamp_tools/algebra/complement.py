"""Where to put copies of a layout so that they fill a range of offsets."""

from cutecamp_tools.layouts import Layout, from_leaves, leaves


def complement(layout: Layout, total: int) -> Layout:
    """The offsets, in rising order, at which copies of `layout` start to cover 0 to `total` - 1."""
    gaps: list[tuple[int, int]] = []
    covered = 1
    for size, stride in sorted(leaves(layout), key=lambda leaf: leaf[1]):
        if size > 1 and stride > 0:
            gaps.append((stride // covered, covered))
            covered = size * stride
    gaps.append(((total + covered - 1) // covered, covered))
    return from_leaves(gaps)
