"""The pipeline checker on the course's own protocols, and its reduction against a full search."""

import copy
import json
import random
from pathlib import Path

import pytest
from pipeline_models import A_BYTES, B_BYTES, mainloop, ping_pong, staged_store

from cutecamp_tools.figures.style import png
from cutecamp_tools.pipeline_checker import Kernel, arch, check, explore, smem, tma, trace
from cutecamp_tools.pipeline_checker.timeline import MAX_ROWS


def failing_step(report):
    return next(event for event in report.schedule if event.mark == "fails")


@pytest.mark.parametrize("cluster", [1, 2])
@pytest.mark.parametrize(("stages", "k_blocks"), [(2, 1), (2, 5), (3, 7), (4, 9)])
def test_the_mainloop_passes_with_almost_no_branching(cluster, stages, k_blocks):
    report = check(mainloop(stages, k_blocks, cluster=cluster))
    assert report.passed, report
    assert report.states < 2 * len(report.schedule)


@pytest.mark.parametrize("cluster", [1, 2])
class TestBrokenMainloops:
    def test_a_producer_that_starts_on_the_wrong_phase_never_starts(self, cluster):
        report = check(mainloop(cluster=cluster, producer_start=0))
        assert report.outcome == "deadlock"
        assert "wait on empty[0], parity 0" in report.message
        assert [event.mark for event in report.schedule] == ["stuck"] * 3 * cluster

    def test_a_consumer_that_starts_on_the_wrong_phase_reads_nothing(self, cluster):
        report = check(mainloop(cluster=cluster, consumer_start=1))
        assert report.outcome == "early read"
        assert [event.verb for event in report.schedule] == ["wait", "mma"]

    def test_too_many_bytes_expected_is_a_deadlock(self, cluster):
        report = check(mainloop(cluster=cluster, stage_bytes=A_BYTES + B_BYTES + 512))
        assert report.outcome == "deadlock"
        assert "lacks 512 bytes" in report.message

    def test_too_few_bytes_expected(self, cluster):
        report = check(mainloop(cluster=cluster, stage_bytes=A_BYTES + B_BYTES - 512))
        assert report.outcome == "byte count"
        assert "512 bytes more" in report.message

    def test_a_release_before_the_wgmma_has_finished(self, cluster):
        report = check(mainloop(cluster=cluster, in_flight=2))
        assert report.outcome == "overwrite"
        assert failing_step(report).text == "load A2 into sA[0]"
        (involved,) = (event for event in report.schedule if event.mark == "involved")
        assert (involved.text, involved.until) == ("WGMMA on A0, B0", len(report.schedule))

    def test_the_tail_matters_only_in_a_cluster(self, cluster):
        report = check(mainloop(cluster=cluster, tail=False))
        assert report.outcome == ("passed" if cluster == 1 else "exited block")
        if cluster == 2:
            assert "'s empty[" in failing_step(report).text


def test_counting_only_a_blocks_own_bytes_lets_it_read_before_the_multicast_lands():
    report = check(mainloop(cluster=2, stage_bytes=A_BYTES + B_BYTES // 2))
    assert report.outcome == "early read"


@pytest.mark.parametrize(("stages", "k_blocks"), [(2, 5), (3, 7)])
def test_a_multicast_needs_the_partners_release(stages, k_blocks):
    report = check(mainloop(stages, k_blocks, cluster=2, release_to="self"))
    assert report.outcome in ("overwrite", "byte count", "early read"), report


def test_one_stage_is_too_few_with_a_wgmma_in_flight():
    assert check(mainloop(stages=1)).outcome == "deadlock"


@pytest.mark.parametrize("order", ["mbarriers", "named"])
def test_ping_pong_keeps_its_order(order):
    assert check(ping_pong(order, tiles=6)).passed


@pytest.mark.parametrize("broken", [{"order": None}, {"first": 1}])
def test_ping_pong_out_of_order(broken):
    assert check(ping_pong(**broken)).outcome == "out of turn"


@pytest.mark.parametrize(
    ("change", "outcome"),
    [
        ({}, "passed"),
        ({"buffers": 3, "pending": 2, "subtiles": 7}, "passed"),
        ({"pending": 0}, "passed"),
        ({"pending": 2}, "overwrite"),
        ({"commit": False}, "overwrite"),
        ({"syncs": (2,)}, "overwrite"),
        ({"syncs": (1,)}, "early read"),
        ({"fence": False}, "missing fence"),
        ({"tail": False}, "exited block"),
    ],
    ids=str,
)
def test_the_staged_store(change, outcome):
    assert check(staged_store(**change)).outcome == outcome


def test_the_state_limit_is_no_pass():
    report = check(mainloop(), max_states=20)
    assert (report.outcome, report.passed, bool(report)) == ("state limit", False, False)
    assert "no pass" in str(report)
    with pytest.raises(ValueError, match="no schedule"):
        report.draw()


def test_a_limit_that_is_just_enough():
    needed = check(mainloop()).states
    assert check(mainloop(), needed).passed
    assert not check(mainloop(), needed - 1).passed


def test_a_program_survives_json():
    kernel = mainloop(cluster=2, in_flight=2)
    assert explore(json.loads(json.dumps(trace(kernel)))) == check(kernel)


def test_a_message_points_at_the_line():
    assert "tma.store(sD[subtile % buffers]" in check(staged_store(fence=False)).message


def test_the_listing_has_every_step():
    report = check(staged_store(fence=False))
    lines = report.listing().splitlines()
    assert len(lines) == len(report.schedule)
    assert lines[-1].endswith("store D0 from sD[0]  ← fails")


@pytest.mark.parametrize(
    "kernel", [staged_store(subtiles=2), mainloop(producer_start=0), mainloop(in_flight=2)]
)
def test_a_timeline_shows_every_step(kernel):
    report = check(kernel)
    figure = report.draw()
    written = [text.get_text().partition("  ")[2] for text in figure.axes[0].texts]
    assert [text for text in written if text] == [event.text for event in report.schedule]
    assert png(figure).startswith(b"\x89PNG")


def test_a_long_timeline_shows_its_end():
    axes = check(mainloop(cluster=2, tail=False)).draw().axes[0]
    assert "not shown" in axes.get_title(loc="left")
    assert len({text.get_position()[1] for text in axes.texts}) == MAX_ROWS + 1
    assert "'s empty[" in axes.texts[-1].get_text()


def initialized_by_a_role():
    """Has what the other models lack: `init` in a role, a separate `expect_tx`, a cluster sync."""
    full, sC = smem.mbarriers("full"), smem.buffers("sC", nbytes=64)

    def loader():
        arch.mbarrier_init(full, 1)
        arch.cluster_arrive()
        arch.cluster_wait()
        with arch.elect_one():
            arch.mbarrier_expect_tx(full, 64)
            arch.mbarrier_arrive(full)
        if arch.block_idx_in_cluster() == 0:
            tma.load("C", sC[0], tma_bar_ptr=full, mcast_mask=3)
        arch.mbarrier_wait(full, 0)
        smem.read(sC[0], "C")

    return Kernel({"loader": loader}, cluster=2)


SMALL = [
    mainloop(2, 3, consumers=1),
    mainloop(2, 1, consumers=1, cluster=2),
    ping_pong("mbarriers", tiles=2, k_blocks=1, stages=1),
    ping_pong("named", tiles=3, k_blocks=1),
    staged_store(subtiles=3),
    initialized_by_a_role(),
]


def mutant(seed):
    """One or two calls of a sound protocol are dropped, doubled, moved or given another number."""
    rng = random.Random(seed)
    program = copy.deepcopy(trace(SMALL[seed % len(SMALL)]))
    for _ in range(rng.choice([1, 1, 2])):
        calls = rng.choice(program["roles"])["calls"]
        index = rng.randrange(len(calls))
        call, how = calls[index], rng.choice(["drop", "double", "move", "change"])
        if call["verb"] in ("enter", "leave"):
            continue
        if how == "drop":
            del calls[index]
        elif how == "double":
            calls.insert(index, dict(call))
        elif how == "move":
            calls.insert(rng.randrange(len(calls)), calls.pop(index))
        else:
            changes = {"parity": lambda p: 1 - p, "pending": lambda n: n + 1}
            changes |= {"nbytes": lambda n: n // 2, "arrivals": lambda n: 2 * n}
            if keys := [key for key in changes if key in call]:
                key = rng.choice(keys)
                call[key] = changes[key](call[key])
    return program


def length(report):
    return sum(event.mark not in ("fails", "stuck") for event in report.schedule)


def test_the_reduction_agrees_with_a_full_search_on_verdict_and_length():
    outcomes = set()
    for seed in range(90):
        program = mutant(seed)
        reduced, full = explore(program), explore(program, 10**6, reduce=False)
        assert (reduced.passed, length(reduced)) == (full.passed, length(full)), seed
        outcomes.add(reduced.outcome)
    assert len(outcomes) >= 7
    assert "state limit" not in outcomes


def test_the_example_in_the_docs_passes():
    page = (Path(__file__).parents[2] / "docs/pipeline-checker.md").read_text(encoding="utf-8")
    names = {}
    exec(page.partition("```python")[2].partition("```")[0], names)
    assert names["report"].passed
