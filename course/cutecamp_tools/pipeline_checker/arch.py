"""The verbs of `cute.arch`, under the same names and with the same arguments.

As in a kernel, every thread of the role executes a call, unless it is inside `elect_one`.
Steps are sequentially consistent here, so `relaxed`, `scope` and `aligned` change nothing.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps

from cutecamp_tools.pipeline_checker.smem import MAX_BYTES, Mbarrier, barrier_name
from cutecamp_tools.pipeline_checker.tracing import WARP, current, integer, record

_MAX_COUNT = 2**20 - 1


def block_idx_in_cluster() -> int:
    return current().block


@contextmanager
def elect_one() -> Iterator[None]:
    """One thread of each of the role's warps executes what is inside."""
    context = current()
    outside, context.active = context.active, max(context.threads // WARP, 1)
    try:
        yield
    finally:
        context.active = outside


def mbarrier_init(mbar_ptr: Mbarrier, cnt: int) -> None:
    count = integer("An arrival count", cnt, 1, _MAX_COUNT)
    record("init", barrier=barrier_name(mbar_ptr), block=current().block, count=count)


def mbarrier_init_fence() -> None:
    """A kernel needs it after `mbarrier_init`. Here that is seen at once, so this does nothing."""


def mbarrier_arrive(
    mbar_ptr: Mbarrier,
    peer_cta_rank_in_cluster: int | None = None,
    arrive_count: int = 1,
    *,
    relaxed: bool = False,
    scope: object = None,
) -> None:
    count = integer("`arrive_count`", arrive_count, 1, _MAX_COUNT)
    _signal(mbar_ptr, peer_cta_rank_in_cluster, count, 0)


def mbarrier_expect_tx(
    mbar_ptr: Mbarrier,
    bytes: int,
    peer_cta_rank_in_cluster: int | None = None,
    *,
    scope: object = None,
) -> None:
    _signal(mbar_ptr, peer_cta_rank_in_cluster, 0, bytes)


def mbarrier_arrive_and_expect_tx(
    mbar_ptr: Mbarrier,
    bytes: int,
    peer_cta_rank_in_cluster: int | None = None,
    relaxed: bool = False,
    scope: object = None,
) -> None:
    _signal(mbar_ptr, peer_cta_rank_in_cluster, 1, bytes)


def mbarrier_wait(mbar_ptr: Mbarrier, phase: int) -> None:
    """Wait while the mbarrier's current phase has this parity."""
    parity = integer("The parity of a phase", phase, 0, 1)
    record("wait", barrier=barrier_name(mbar_ptr), block=current().block, parity=parity)


def barrier(*, barrier_id: int | None = None, number_of_threads: int | None = None) -> None:
    """Arrive at a named barrier, and wait. With no count, it is for all the block's roles."""
    record("part", barrier=_meet(barrier_id, number_of_threads))


def barrier_arrive(
    *, barrier_id: int | None = None, number_of_threads: int | None = None, aligned: bool = True
) -> None:
    if number_of_threads is None:
        raise ValueError("`barrier_arrive` needs `number_of_threads`.")
    _meet(barrier_id, number_of_threads)


def sync_threads() -> None:
    barrier()


def cluster_arrive(*, aligned: bool | None = None) -> None:
    _require_all_threads()
    record("meet", barrier=None, threads=None)


def cluster_wait() -> None:
    _require_all_threads()
    record("part", barrier=None)


def _bare_in_python(verb: Callable[..., None]) -> Callable[..., None]:
    """A model that is graded as plain Python need not say which fence it means."""

    @wraps(verb)
    def call(*arguments: object, **keywords: object) -> None:
        if not (arguments or "kind" in keywords or current().as_a_kernel):
            arguments = ("async.shared",)
        verb(*arguments, **keywords)

    return call


@_bare_in_python
def fence_proxy(kind: str, *, space: str | None = None, use_intrinsic: bool | None = None) -> None:
    """Orders this role's earlier reads and writes before later ones by TMA or WGMMA."""
    spaces: dict[str, list[str | None]] = {"async": [None], "async.shared": ["cta", "cluster"]}
    if kind not in spaces or (current().as_a_kernel and space not in spaces[kind]):
        raise ValueError(
            'The fence for shared memory is `fence_proxy("async.shared", space="cta")`.'
        )
    _require_all_threads()
    record("fence")


def cp_async_bulk_commit_group() -> None:
    record("commit", queue="tma_store")


def cp_async_bulk_wait_group(group: int, *, read: bool | None = None) -> None:
    """Wait for all but this role's last `group` groups. Only their reading is modelled."""
    record("wait_group", queue="tma_store", pending=integer("`group`", group, 0, 63))


def _signal(mbarrier: Mbarrier, peer: int | None, arrivals: int, nbytes: int) -> None:
    context = current()
    block = context.block if peer is None else integer("A rank", peer, 0, context.cluster - 1)
    record(
        "signal",
        barrier=barrier_name(mbarrier),
        block=block,
        arrivals=arrivals * context.active,
        nbytes=integer("A byte count", nbytes, 0, MAX_BYTES) * context.active,
    )


def _meet(barrier_id: int | None, threads: int | None) -> int:
    _require_all_threads()
    number = integer("`barrier_id`", 0 if barrier_id is None else barrier_id, 0, 15)
    if threads is not None and integer("`number_of_threads`", threads, WARP, 1024) % WARP:
        raise ValueError(f"`number_of_threads` must be a multiple of {WARP}, not {threads}.")
    record("meet", barrier=number, threads=threads)
    return number


def _require_all_threads() -> None:
    context = current()
    if context.active != context.threads:
        raise ValueError("Every thread of the role must make this call: not inside `elect_one`.")
