"""`partition_A`, `partition_B` and `partition_C`, from layout algebra alone."""

import cutlass.cute as cute


def partition(
    operand: str,  # "A", "B" or "C"
    tensor: cute.Tensor,  # (M, K), (N, K) or (M, N)
    atom: cute.MmaAtom,
    threads_vmnk: cute.Layout,  # (lane, warp along M, along N, along K) -> thread
    permutation_mnk: tuple[cute.Layout, cute.Layout, cute.Layout],
    thread: int,
) -> cute.Tensor:
    """This thread's partition of `tensor`: (MMA, repeats along mode 0, repeats along mode 1)."""
    tv_layout = getattr(atom, f"tv_layout_{operand}")
    # About 10 lines.
    ### BEGIN SOLUTION
    i, j = {"A": (0, 2), "B": (1, 2), "C": (0, 1)}[operand]
    lane, *warp = threads_vmnk.get_flat_coord(thread)
    warps = [cute.size(threads_vmnk, mode=[1 + mode]) for mode in range(3)]

    permuted = cute.logical_divide(tensor, (permutation_mnk[i], permutation_mnk[j]))
    atoms = cute.zipped_divide(permuted, (atom.shape_mnk[i], atom.shape_mnk[j]))
    by_lane = cute.composition(atoms, (tv_layout, None))  # ((lane, value), (atoms, atoms))
    by_warp = cute.zipped_divide(by_lane, (None, (warps[i], warps[j])))
    return by_warp[(lane, (warp[i], warp[j])), (None, (None, None))]
    ### END SOLUTION
