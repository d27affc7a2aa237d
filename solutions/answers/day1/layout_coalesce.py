"""The same offsets in the same order, from the fewest modes."""

from cutecamp_tools.layouts import Layout, from_leaves, leaves


def coalesce(layout: Layout) -> Layout:
    kept: list[tuple[int, int]] = []
    for size, stride in leaves(layout):
        # Drop this leaf, merge it into the last one kept, or keep it. About 7 lines.
        ### BEGIN SOLUTION
        if size == 1:
            continue
        if kept and kept[-1][0] * kept[-1][1] == stride:
            last_size, last_stride = kept.pop()
            kept.append((last_size * size, last_stride))
        else:
            kept.append((size, stride))
        ### END SOLUTION
    return from_leaves(kept)
