"""Why a stored term is not the one that the contract wants, and which steps to suspect."""

import math
from collections import Counter
from typing import Any

import numpy as np

from cutecamp.rehearsal.findings import Place
from cutecamp.rehearsal.formulas import GROUP, Factor, Formula, Sum, names, parts, same_function
from cutecamp.rehearsal.terms import LEDGER, Cells, Node, hashes
from cutecamp.rehearsal.wording import element, listed

Cause = tuple[str, list[Node]]


def cause_of(got: Formula, want: Formula, name: str, expected: Cells) -> Cause:
    text, nodes = _junk(got) or _difference(got, want)
    if belongs := _rightful_place(got, name, expected):
        store = LEDGER.find(got.cell)[0]
        by = f" at {store.place}" if store.place.lines else ""
        text += f"{belongs} Either it is read from the wrong place, or stored in the wrong one{by}."
        nodes.insert(1, store)
    return text, nodes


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
    writes = list(getattr(origin.detail, "writes", {}).values())
    space = getattr(origin.detail, "space", origin.detail)
    return (
        f"The junk is {space} that nothing had written when {use} read it. The write and the read "
        "must agree on the buffer and on the place in it, and the write comes first.",
        [*writes[:2], *path],
    )


def _rightful_place(got: Formula, name: str, expected: Cells) -> str:
    for index in np.argwhere(hashes(expected) == hashes(got.cell))[:1]:
        if any(got.sum) and same_function(got.cell, int(expected[tuple(index)])):
            return f" That belongs at `{element(name, index)}`."
    return ""


def _path(formula: Formula, product: tuple[Factor, ...]) -> list[Node]:
    """How its first factor with an index came in, and then the rest."""
    ordered = sorted(product, key=lambda factor: not factor.at)
    paths = [_way_in(formula, factor, product) for factor in ordered]
    return [node for path in paths for node in path if node.kind != "input"] or formula.path(
        formula.cell
    )


def _way_in(formula: Formula, factor: Factor, product: tuple[Factor, ...]) -> list[Node]:
    """An element may be loaded several times. This is the time that went into `product`."""
    for result, *operands in formula.pairs:
        keys = [next(iter(formula.expanded(cell)), ()) for cell in operands]
        if (factor,) in keys and all(x in product for key in keys for x in key):
            cell, nodes = operands[keys.index((factor,))], formula.path(result)
            while (found := parts(cell))[0].kind == "move":
                cell, nodes = found[1][0], [found[0], *nodes]
            return nodes
    return formula.path(formula.cells[factor])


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
    multiplies = any(node.kind == "product" for node in everything)
    if not mine or (multiplies and not got.pairs and not extra):
        return _zeros(got)
    if extra and missing:
        return _swapped(got, want, extra, missing, computed)
    if missing:
        text = f"It lacks {want.text(missing)}."
        summed = any(names(key) == names(next(iter(missing))) for key in mine)
        ask = (
            " A loop ends early, or a part of the sum is left out or overwritten." if summed else ""
        )
        last = [key for key in mine if names(key) == names(min(missing))][-1:]
        return text + ask, computed + (_path(got, last[0]) if last else everything[::-1])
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
        if has[GROUP] != names(due).count(GROUP):
            text = "It multiplies other sums together than it should."
        elif unapplied := [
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
    if any(x.kind != "input" for x in first):  # Compare it with the term that it was meant to be.
        alike = (key for key in want.sum if names(key) == names(first))
        due = max([due, *alike], key=lambda key: len(set(key) & set(first)) * (key != first))
    wanted = {factor for key in want.sum for factor in key} | set(due)
    pairs = [pair for pair in zip(first, due, strict=True) if pair[0] != pair[1]]
    found, needed = next((pair for pair in pairs if pair[0] not in wanted), pairs[0])
    if found.kind != "input":
        inner: Any = zip(got.arguments(found), want.arguments(needed), strict=False)
        for mine, theirs in inner:
            if mine != theirs:
                text, nodes = _difference(got, want, mine, theirs)
                inside = f"In `{found.name.strip('()')}(…)`"  # A bare bracket is named "()".
                return text if text.startswith("In `") else f"{inside}: {text}", nodes
        return "The function is applied to something else.", computed
    path = _path(got, (found, *first))
    return (
        f"It takes `{element(found.name, found.at)}`, which {_first_place(path)} brings in, "
        f"where it needs `{element(needed.name, needed.at)}`.",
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
