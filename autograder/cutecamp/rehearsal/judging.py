"""Comparing what was stored with the contract, and finding the cause of the first difference."""

import math
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cutecamp.rehearsal.findings import Line, Place, Slip, places
from cutecamp.rehearsal.formulas import Factor, Formula, Sum, names, same_function
from cutecamp.rehearsal.machine.memory import Global
from cutecamp.rehearsal.machine.threads import Grid
from cutecamp.rehearsal.terms import LEDGER, Cells, Node, hashes
from cutecamp.rehearsal.wording import counted, element, listed

RIGHT, WRONG, UNWRITTEN = range(3)
_SAMPLES = 8
Cause = tuple[str, list[Node]]


class WrongOutput(Slip):
    name: str
    states: NDArray[np.uint8]
    """`RIGHT`, `WRONG` or `UNWRITTEN`, for each element."""


def judge(memory: Global, expected: Cells, grids: list[Grid]) -> None:
    stored = memory.cells[memory.addresses]
    expected = np.broadcast_to(expected, stored.shape)
    if memory.integer:
        _judge_counters(memory, stored, expected)
        return
    states = np.where(hashes(stored) == hashes(expected), RIGHT, WRONG).astype(np.uint8)
    states[stored == memory.blank] = UNWRITTEN
    suspects = np.argwhere(states == WRONG)
    samples = (
        suspects[np.unique(np.linspace(0, len(suspects) - 1, _SAMPLES).astype(int))]
        if len(suspects)
        else ()
    )
    wrong = (i for i in map(tuple, samples) if not same_function(int(stored[i]), int(expected[i])))
    if (index := next(wrong, None)) is not None:
        slip = _wrong(memory, index, int(stored[index]), expected, int((states == WRONG).sum()))
    elif (states == UNWRITTEN).any():
        states[states == WRONG] = RIGHT
        slip = _unwritten(memory, states, grids)
    elif memory.overwritten:
        address, cell = memory.overwritten[0]
        index = tuple(np.argwhere(memory.addresses == address)[0])
        if same_function(cell, int(expected[index])):
            return
        slip = _wrong(memory, index, cell, expected, 0)
        states[index] = WRONG
    else:
        return
    slip.name, slip.states = memory.name, states
    raise slip


def _judge_counters(memory: Global, stored: Cells, expected: Cells) -> None:
    for index in map(tuple, np.argwhere(stored != expected)):
        raise Slip(
            f"`{element(memory.name, index)}` is left at {stored[index]}, by "
            f"{places(memory.writers)}, and the next launch needs it at {expected[index]}.",
            *reversed(memory.writers),
        )


def _unwritten(memory: Global, states: NDArray[np.uint8], grids: list[Grid]) -> WrongOutput:
    missed = np.argwhere(states == UNWRITTEN)
    first, last = (element(memory.name, index) for index in (missed[0], missed[-1]))
    launches = [f"{g.place} launches a grid of {g.shape} and blocks of {g.block}" for g in grids]
    if not grids:
        return WrongOutput(f"No kernel is launched, so nothing is written to {memory}.")
    if not memory.writers:
        text = f"Nothing is written to {memory}. Is its store reached, and aimed inside it?"
    else:
        text = (
            f"{counted(len(missed), 'element')} of {memory}, from `{first}` to `{last}`, "
            f"{'is' if len(missed) == 1 else 'are'} never written. No thread's store at "
            f"{places(memory.writers)} reaches there. Is each count of blocks or tiles rounded "
            "up, and in its own mode? Does each index and test let every element through?"
        )
    written = memory.cells[memory.addresses][states != UNWRITTEN]
    cuts = LEDGER.find(int(written[0]))[0].cuts if written.size else ()
    blamed = [grid.place for grid in grids]
    return WrongOutput(f"{text} Here {listed(launches)}.", *blamed, *memory.writers, related=cuts)


def _wrong(
    memory: Global, index: tuple[int, ...], cell: int, expected: Cells, count: int
) -> WrongOutput:
    got, want = Formula(cell), Formula(int(expected[index]))
    name = element(memory.name, index)
    facts = f"`{name}` should be {want.text(want.sum)}\nand is {got.text(got.sum)}."
    if not count:
        facts += " Another warp stores the right value there, and either may come last."
    elif count > 1:
        facts += f"\n{count - 1:,} more of the {expected.size:,} elements differ too."
    cause, nodes = _junk(got) or _difference(got, want)
    if belongs := _rightful_place(got, memory.name, expected):
        store = LEDGER.find(cell)[0]
        cause += f"{belongs} Either it is read from the wrong place, or {store.place} misplaces it."
        nodes.insert(1, store)
    blamed = [node.place for node in nodes if node.place.lines]
    related: list[Line] = [line for node in nodes for line in node.cuts]
    return WrongOutput(f"{facts}\n{cause}", *blamed, related=related)


def _first_place(nodes: list[Node]) -> Place:
    return next((node.place for node in nodes if node.place.lines), nodes[0].place)


def _junk(got: Formula) -> Cause | None:
    waiting, factor = [got.sum], None
    while waiting and factor is None:
        factors = dict.fromkeys(factor for product in waiting.pop() for factor in product)
        factor = next((x for x in factors if x.kind == "junk"), None)
        inner = [x for x in factors if x.kind not in ("input", "junk")]
        waiting += [some for x in inner[:2] for some in got.arguments(x)]
    if factor is None:
        return None
    origin, *path = got.path(got.cells[factor])
    use = path[0].place
    if origin.detail == "registers":
        text = f"The registers made at {origin.place} hold junk until they are set, and {use} "
        if any(node.kind == "product" and node.place == use for node in path[:2]):
            return (
                f"{text}multiplies or adds to them. Fill each fragment. Clear an accumulator, or "
                "set `ACCUMULATE` to False for the first WGMMA of each sum.",
                [origin, *path],
            )
        return f"{text}reads some that nothing has set. Is a `fill(0.0)` missing?", [
            path[0],
            origin,
            *path,
        ]
    return (
        f"The junk is {origin.detail} that nothing had written when {use} read it. The write and "
        "the read must agree on the buffer and on the place in it, and the write comes first.",
        path,
    )


def _rightful_place(got: Formula, name: str, expected: Cells) -> str:
    for index in np.argwhere(hashes(expected) == hashes(got.cell))[:1]:
        if any(got.sum) and same_function(got.cell, int(expected[tuple(index)])):
            return f" That belongs at `{element(name, index)}`."
    return ""


def _path(formula: Formula, product: tuple[Factor, ...]) -> list[Node]:
    """How its first factor with an index came in, and then the rest."""
    ordered = sorted(product, key=lambda factor: not factor.index)
    paths = [formula.path(formula.cells[factor]) for factor in ordered]
    return [node for path in paths for node in path if node.kind != "input"] or formula.path(
        formula.cell
    )


def _difference(
    got: Formula, want: Formula, mine: Sum | None = None, due: Sum | None = None
) -> Cause:
    mine, due = got.sum if mine is None else mine, want.sum if due is None else due
    extra = {key: x for key, x in mine.items() if key not in due}
    missing = {key: x for key, x in due.items() if key not in mine}
    everything = [node for node, _ in got.nodes]
    computed = [node for node in everything if node.kind not in ("move", "input", "constant")]
    if missing and not extra and (dropping := _dropping(got)):
        return (
            f"The WGMMA at {dropping.place} overwrites the sums so far, because `ACCUMULATE` is "
            "False there. Only the first of a sum may do that.",
            [dropping],
        )
    if not mine:
        return _zeros(got)
    if extra and missing:
        return _swapped(got, want, extra, missing, computed)
    if missing:
        text = f"It lacks {want.text(missing)}."
        summed = any(names(key) == names(next(iter(missing))) for key in mine)
        ask = (
            " A loop ends early, or a part of the sum is left out or overwritten." if summed else ""
        )
        return text + ask, computed or everything[::-1]
    if extra:
        path = _path(got, next(iter(extra)))
        ask = " Is the accumulator cleared for each tile?" if len(extra) >= len(due) > 8 else ""
        return f"It has {got.text(extra)} too many.{ask}", path
    key = next(
        (k for k in mine if not math.isclose(mine[k], due[k], rel_tol=1e-9)), next(iter(mine))
    )
    times = mine[key] / due[key]
    how = (
        f"is added {times:g} times" if times in (2, 3, 4) else f"comes with a factor of {times:.6g}"
    )
    return f"{want.text({key: due[key]})} {how}.", computed or _path(got, key)


def _swapped(got: Formula, want: Formula, extra: Sum, missing: Sum, computed: list[Node]) -> Cause:
    """Something stands where something else should."""
    kinds = {names(key) for key in missing}
    odd = next((key for key in extra if names(key) not in kinds), None)
    if odd is not None:
        has = Counter(names(odd))
        due = max(missing, key=lambda key: (has & Counter(names(key))).total() - len(key) / 100)
        lacks, surplus = (
            listed([f"`{name}`" for name in more - fewer]) if more - fewer else ""
            for more, fewer in ((Counter(names(due)), has), (has, Counter(names(due))))
        )
        if lacks and surplus:
            text = f"It has {surplus} where {lacks} should be."
        else:
            text = f"It lacks {lacks}." if lacks else f"It has {surplus} where none should be."
        if unapplied := [
            x.name.replace("inverse", "1/(…)")
            for x in due
            if x.kind != "input" and x.name not in has
        ]:
            text = f"It lacks `{unapplied[0]}`, or has it in the wrong place."
        elif len(kinds) > len({names(key) for key in extra}):
            text = f"It has {got.text(extra)} in place of {want.text(missing)}."
        foreign = tuple(x for x in odd if x.kind == "input" and x.name not in names(due))
        return text, (_path(got, foreign)[:1] if foreign else []) + computed + _path(got, odd)
    first = min(extra)
    due = min(key for key in missing if names(key) == names(first))
    wanted = {factor for key in want.sum for factor in key} | set(due)
    pairs = [pair for pair in zip(first, due, strict=True) if pair[0] != pair[1]]
    found, needed = next((pair for pair in pairs if pair[0] not in wanted), pairs[0])
    if found.kind != "input":
        inner: Any = zip(got.arguments(found), want.arguments(needed), strict=False)
        for mine, theirs in inner:
            if mine != theirs:
                text, nodes = _difference(got, want, mine, theirs)
                return text if text.startswith("In `") else f"In `{found.name}(…)`: {text}", nodes
        return "The function is applied to something else.", computed
    path = _path(got, (found, *first))
    return (
        f"It takes `{element(found.name, found.index)}`, which {_first_place(path)} brings in, "
        f"where it needs `{element(needed.name, needed.index)}`.",
        path,
    )


def _zeros(got: Formula) -> Cause:
    nodes = [node for node, _ in got.nodes]
    for node, cell in got.nodes:
        if node.kind == "product":
            *_, row, column = np.unravel_index(LEDGER.find(cell)[1], node.shape)
            a, b = (int(x[0, i, 0]) for x, i in zip(node.operands, (row, column), strict=False))
            nodes = [node for node, _ in Formula(b if hashes(a) else a).nodes]
    path = [node for node in reversed(nodes) if node.kind != "constant"]
    return (
        f"It is zero from {_first_place(path)} on. A load from beyond a matrix's edge gives zeros, "
        "and so do registers that were cleared and never added to.",
        path,
    )


def _dropping(got: Formula) -> Node | None:
    """A WGMMA that threw away sums which nothing else in the formula has used."""
    used = {cell for _, cell in got.nodes}
    for node, cell in got.nodes:
        if node.kind == "product" and node.detail is not None:
            dropped = int(node.detail.flat[LEDGER.find(cell)[1]])
            if dropped not in used and LEDGER.find(dropped)[0].kind == "product":
                return node
    return None
