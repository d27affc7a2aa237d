"""The same offsets in the same order, from the fewest modes."""

from cutecamp_tools.layouts import Layout, from_leaves, leaves


def coalesce(layout: Layout) -> Layout:
    kept: list[tuple[int, int]] = []
    for size, stride in leaves(layout):
        if size == 1:
            continue
        if kept and kept[-1][0] * kept[-1][1] == stride:
            last_size, last_stride = kept.pop()
            kept.append((last_size * size, last_stride))
        else:
            kept.append((size, stride))
    return from_leaves(kept)
