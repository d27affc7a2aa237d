"""Each rule of the pipeline checker, in the smallest model that keeps it and that breaks it."""

from functools import partial

import pytest

from cutecamp_tools.pipeline_checker import Kernel, arch, check, exclusive, smem, tma, warpgroup

bar, buffer = smem.mbarriers("bar"), smem.buffers("s", 2, nbytes=64, parts=2)


def fence():
    arch.fence_proxy("async.shared", space="cta")


def run(*roles, count=1, **rest):
    """Each role is a list of calls."""

    def role(calls):
        for call in calls:
            call()

    named = {f"role {number}": partial(role, calls) for number, calls in enumerate(roles)}
    setup = partial(arch.mbarrier_init, bar, count) if count else None
    return check(Kernel(named, setup, **rest))


def elected(verb, *arguments):
    def call():
        with arch.elect_one():
            verb(*arguments)

    return call


def wait(parity):
    return partial(arch.mbarrier_wait, bar, parity)


def expect(nbytes):
    return elected(arch.mbarrier_arrive_and_expect_tx, bar, nbytes)


def load(data="X", **rest):
    return partial(tma.load, data, buffer[0], tma_bar_ptr=bar, **rest)


def named(threads, verb=arch.barrier, number=1):
    return partial(verb, barrier_id=number, number_of_threads=threads)


def section(turn=None):
    def call():
        with exclusive("cores", turn):
            pass

    return call


def in_block(block, *calls):
    return lambda: [call() for call in calls if arch.block_idx_in_cluster() == block]


arrive, sync = elected(arch.mbarrier_arrive, bar), arch.sync_threads
read, write = partial(smem.read, buffer[0], "X"), partial(smem.write, buffer[0], "X")
rewrite, store = partial(smem.write, buffer[0], "Y"), partial(tma.store, buffer[0], "X")
mma = partial(warpgroup.mma, {buffer[0]: "X"})
commit, drain = arch.cp_async_bulk_commit_group, partial(arch.cp_async_bulk_wait_group, 0)
all_but_one = partial(arch.cp_async_bulk_wait_group, 1)
init = partial(arch.mbarrier_init, bar, 1)
cluster_sync = [arch.cluster_arrive, arch.cluster_wait]
remote = in_block(0, elected(arch.mbarrier_arrive, bar, 1))
half = [partial(smem.write, buffer[0, part], "X") for part in range(2)]

CASES = {
    "a new mbarrier lets parity 1 pass": ("passed", [[wait(1)]]),
    "and holds parity 0": ("deadlock", [[wait(0)]]),
    "an arrival completes the phase": ("passed", [[arrive], [wait(0)]]),
    "one arrival of two": ("deadlock", [[arrive], [wait(0)]], {"count": 2}),
    "arrive_count": (
        "passed",
        [[elected(arch.mbarrier_arrive, bar, None, 2), wait(0)]],
        {"count": 2},
    ),
    "all threads arrive": (
        "passed",
        [[partial(arch.mbarrier_arrive, bar), wait(0)]],
        {"count": 32},
    ),
    "elect_one forgotten": ("barrier misuse", [[partial(arch.mbarrier_arrive, bar)]]),
    "one for each warp": ("passed", [[arrive, wait(0)]], {"count": 4, "threads": {"role 0": 128}}),
    "a phase that nobody saw": ("barrier misuse", [[arrive, arrive]]),
    "a waiter is lapped": ("deadlock", [[arrive, wait(0), arrive], [wait(0)]]),
    "no init": ("barrier misuse", [[arrive]], {"count": 0}),
    "init twice": ("barrier misuse", [[init]]),
    "init, then a barrier": ("passed", [[init, sync], [sync, arrive]], {"count": 0}),
    "init races with its use": ("barrier misuse", [[init], [arrive]], {"count": 0}),
    "a load that is waited for": ("passed", [[expect(64), load(), wait(0), read]]),
    "bytes may land before they are announced": ("passed", [[load(), expect(64), wait(0), read]]),
    "but not be announced after the last arrival": (
        "early read",
        [[arrive, elected(arch.mbarrier_expect_tx, bar, 64), load(), wait(0), read]],
    ),
    "no wait for the load": ("early read", [[expect(64), load(), read]]),
    "other data": ("early read", [[expect(64), load("Y"), wait(0), read]]),
    "too many bytes announced": ("deadlock", [[expect(128), load(), wait(0)]]),
    "too few": ("byte count", [[expect(32), load(), wait(0)]]),
    "a write under a load": ("overwrite", [[expect(64), load(), rewrite, wait(0)]]),
    "a write before the reader comes": ("overwrite", [[write, sync, rewrite], [sync, read]]),
    "and after it has gone": ("passed", [[write, sync, sync, rewrite], [sync, read, sync]]),
    "two halves": ("passed", [[half[0], sync, read], [half[1], sync]]),
    "one half": ("early read", [[half[0], read]]),
    "a fenced store": ("passed", [[write, fence, store, commit, drain, rewrite]]),
    "no fence": ("missing fence", [[write, store, commit, drain]]),
    "a fence too early": ("missing fence", [[fence, write, store, commit, drain]]),
    "another role's fence": ("missing fence", [[write, sync], [sync, fence, store, commit, drain]]),
    "a fence after the barrier": ("missing fence", [[write, sync, fence], [sync, mma]]),
    "a read, then a load": (
        "missing fence",
        [[write, fence, read, expect(64), load("Y"), wait(0)]],
    ),
    "a read, a fence, a load": ("passed", [[write, read, fence, expect(64), load("Y"), wait(0)]]),
    "a wait covers no open group": ("overwrite", [[write, fence, store, drain, rewrite]]),
    "nor the last N": ("overwrite", [[write, fence, store, commit, all_but_one, rewrite]]),
    "an empty group counts": (
        "passed",
        [[write, fence, store, commit, commit, all_but_one, rewrite]],
    ),
    "groups belong to their role": (
        "overwrite",
        [[write, fence, store, commit, sync], [sync, drain, rewrite]],
    ),
    "WGMMA has groups of its own": ("overwrite", [[write, fence, mma, commit, drain, rewrite]]),
    "a WGMMA that is waited for": (
        "passed",
        [[write, fence, mma, warpgroup.commit_group, partial(warpgroup.wait_group, 0), rewrite]],
    ),
    "exit under a store": ("exited block", [[write, fence, store, commit]]),
    "exit under a load": ("exited block", [[expect(64), load()]]),
    "a named barrier": ("passed", [[named(64)], [named(64)], [fence]]),
    "too few threads come": ("deadlock", [[named(96)], [named(96)]]),
    "two numbers": ("deadlock", [[named(64)], [named(64, number=2)]]),
    "two counts": ("barrier misuse", [[named(64)], [named(96)]]),
    "too many threads come": ("barrier misuse", [[named(64)]], {"threads": {"role 0": 128}}),
    "an arrival does not wait": ("passed", [[named(64, arch.barrier_arrive)]]),
    "it releases a waiter": (
        "passed",
        [[write, named(64, arch.barrier_arrive)], [named(64), read]],
    ),
    "arriving twice": ("barrier misuse", [[named(64, arch.barrier_arrive)] * 2, [named(64)] * 2]),
    "a remote arrival, awaited": ("passed", [[remote, in_block(1, wait(0))]], {"cluster": 2}),
    "and not awaited": ("exited block", [[remote]], {"cluster": 2}),
    "a cluster barrier keeps a block alive": ("passed", [[remote, *cluster_sync]], {"cluster": 2}),
    "named barriers stay in their block": ("deadlock", [[named(64)]], {"cluster": 2}),
    "a multicast reaches both": (
        "passed",
        [[expect(64), in_block(0, load(mcast_mask=3)), wait(0), read]],
        {"cluster": 2},
    ),
    "or only its mask": (
        "deadlock",
        [[expect(64), in_block(0, load(mcast_mask=1)), wait(0), read]],
        {"cluster": 2},
    ),
    "a multicast before the partner's init": (
        "barrier misuse",
        [[init, expect(64), in_block(0, load(mcast_mask=3)), wait(0)]],
        {"cluster": 2, "count": 0},
    ),
    "two in one section": ("out of turn", [[section()], [section()]]),
    "one after the other": ("passed", [[section(0), arrive], [wait(0), section(1)]]),
    "in the wrong order": ("out of turn", [[section(1), arrive], [wait(0), section(0)]]),
    "each block has its own resource": ("passed", [[section()]], {"cluster": 2}),
}


@pytest.mark.parametrize("case", CASES)
def test_rule(case):
    outcome, roles, *options = CASES[case]
    report = run(*roles, **dict(*options))
    assert report.outcome == outcome, report


def endless():
    while True:
        fence()


def generator():
    yield fence()


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (fence, "outside a role"),
        (lambda: check({"a": fence}), "Expected a `Kernel`"),
        (lambda: check(Kernel([fence])), "dictionary"),
        (lambda: check(Kernel({"a": None})), "must be a function"),
        (lambda: check(Kernel({})), "nothing to check"),
        (lambda: check(Kernel({"a": generator})), "`yield`"),
        (lambda: check(Kernel({"a": endless})), "loop never end"),
        (lambda: check(Kernel({"a": fence}, fence)), "only initialize"),
        (lambda: check(Kernel({"a": fence}, lambda: (init(), init()))), "twice"),
        (lambda: check(Kernel({"a": fence}), max_states=0), "max_states"),
        (lambda: run([fence], cluster=9), "cluster's size"),
        (lambda: run([fence], threads={"nobody": 128}), "not a role"),
        (lambda: run([fence], threads={"role 0": 48}), "whole warps"),
        (lambda: run([wait(2)]), "parity"),
        (lambda: run([named(48)]), "multiple of 32"),
        (lambda: run([named(64, number=16)]), "barrier_id"),
        (lambda: run([elected(sync)]), "not inside `elect_one`"),
        (lambda: run([elected(arch.mbarrier_arrive, bar, 1)]), "rank"),
        (lambda: run([load(mcast_mask=2)]), "mcast_mask"),
        (lambda: run([partial(arch.fence_proxy, "tensormap")]), "async.shared"),
        (lambda: run([partial(smem.read, buffer, "X")]), "which buffer"),
        (lambda: run([partial(tma.store, "X", buffer[0])]), "Expected a buffer"),
        (lambda: run([partial(arch.mbarrier_wait, buffer[0], 0)]), "Expected an mbarrier"),
        (lambda: run([partial(warpgroup.mma, buffer[0])]), "must hold"),
        (lambda: bar + 1, "index into `bar`"),
        (lambda: buffer[-1], "index into `s`"),
        (lambda: buffer[0, 2], "part of `s`"),
        (lambda: smem.buffers("s", nbytes=10, parts=4), "equal parts"),
    ],
)
def test_misuse_is_named(misuse, message):
    with pytest.raises(ValueError, match=message):
        misuse()
