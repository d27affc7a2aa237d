"""The layout that gives a(b(i)), and has the shape of b."""

from cutecamp_tools.algebra.coalesce import coalesce
from cutecamp_tools.layouts import Layout, concatenate, from_leaves, leaves, modes


def every_nth(a: Layout, count: int, step: int) -> Layout:
    """a(0), a(step), a(2 × step) and so on, `count` in all: `a` composed with `count:step`."""
    *others, (_, last_stride) = leaves(coalesce(a))
    # `others` has the (size, stride) of every leaf but the last. Take what you can from each, and
    # all that is left from the last. List the result's leaves in `taken`. About 10 lines.
    ### BEGIN SOLUTION
    if step == 0:
        return Layout(count, 0)
    taken = []
    for size, stride in others:
        here = min(count, max(size // step, 1))
        taken.append((here, step * stride))
        count //= here
        step = max(step // size, 1)
    taken.append((count, step * last_stride))
    ### END SOLUTION
    return coalesce(from_leaves(taken))


def composition(a: Layout, b: Layout | tuple[Layout, ...]) -> Layout:
    # `b` is a tuple with a layout for each mode of `a`, or a single leaf, or nested. About 6 lines.
    ### BEGIN SOLUTION
    if isinstance(b, tuple):
        return concatenate(*map(composition, modes(a), b))
    if isinstance(b.shape, int):
        [(count, step)] = leaves(b)
        return every_nth(a, count, step)
    return concatenate(*(composition(a, mode) for mode in modes(b)))
    ### END SOLUTION
