"""One term, spelled out: as a sum of products, as text, and as the path that a part of it took."""

import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from cutecamp.rehearsal.terms import LEDGER, Node, hashes
from cutecamp.rehearsal.wording import element

GROUP = "()"
_SHOWN = 3
_FUNCTIONS: dict[str, Callable[..., float]] = {
    **{
        name: getattr(operator, name)
        for name in ["add", "sub", "mul", "abs", "lt", "le", "gt", "ge", "eq", "ne"]
    },
    **{
        name: getattr(math, name)
        for name in ["sqrt", "exp", "exp2", "log", "log2", "tanh", "erf", "trunc"]
    },
    "inverse": lambda x: 1 / x,
    "move": lambda x: x,
    "total": lambda *xs: sum(xs),
    "max": max,
    "min": min,
}


class Factor(NamedTuple):
    kind: str
    """ "input", "junk", a function's name, or a bracket."""
    name: str
    at: tuple[int, ...]
    """An input's element, or else the term's hash."""


Product = tuple[Factor, ...]
Sum = dict[Product, float]


def parts(cell: int) -> tuple[Node, list[int], list[tuple[int, int]]]:
    """The node that made a cell, its operands, and for a matrix product the pairs multiplied."""
    node, position = LEDGER.find(cell)
    if node.kind == "move":
        return node, [int(node.operands[0].flat[position])], []
    if not node.operands:
        return node, [], []
    index = np.unravel_index(position, node.shape)
    if node.kind == "total":
        return node, node.operands[0][index].tolist(), []
    if node.kind != "product":
        return node, [int(np.broadcast_to(x, node.shape)[index]) for x in node.operands], []
    a, b, *added = node.operands
    rows = (
        x[(*(i % n for i, n in zip(index, x.shape[:-2], strict=False)), row)]
        for x, row in ((a, index[-2]), (b, index[-1]))
    )
    pairs = [
        pair for pair in zip(*(row.tolist() for row in rows), strict=True) if all(map(hashes, pair))
    ]
    return node, [int(c[index]) for c in added], pairs


class Formula:
    def __init__(self, cell: int) -> None:
        self.cell = cell
        self.cells: dict[Factor, int] = {}
        self.nodes: list[tuple[Node, int]] = []
        self.pairs: list[tuple[int, int, int]] = []
        """Each multiplication within a matrix product: the result, and the two operands."""
        self._users: dict[int, int] = {}
        self._sums: dict[int, Sum] = {}
        self.sum = self.expanded(cell)

    def expanded(self, cell: int) -> Sum:
        if cell not in self._sums:
            self._sums[cell] = {key: x for key, x in self._expand(cell).items() if abs(x) > 1e-12}
        return self._sums[cell]

    def arguments(self, factor: Factor) -> list[Sum]:
        """What lies inside a function or a bracket."""
        cell = self.cells[factor]
        if factor.kind == GROUP:
            return [self.expanded(cell)]
        sums = [self.expanded(operand) for operand in parts(cell)[1]]
        if factor.kind in ("max", "min"):  # A constant goes last, however it was written.
            sums.sort(key=lambda some: not any(some))
        return sums

    def path(self, cell: int) -> list[Node]:
        """The nodes through which a cell came into the formula, earliest first."""
        nodes = [LEDGER.find(cell)[0]]
        while cell in self._users:
            nodes.append(LEDGER.find(cell := self._users[cell])[0])
        return nodes

    def text(self, products: Sum, depth: int = 0) -> str:
        if not products:
            return "0"
        if len(products) > 1:
            first, *others = products
            common = tuple(x for x in dict.fromkeys(first) if all(x in other for other in others))
            scales = set(products.values())
            scale = scales.pop() if len(scales) == 1 else 1.0
            if common or scale != 1:
                rest = {_without(key, common): x / scale for key, x in products.items()}
                return f"{self._product(common, scale, depth)}·({self._runs(rest, depth)})"
        alike: dict[tuple[str, ...], Sum] = defaultdict(dict)
        for key, scale in products.items():
            alike[names(key)][key] = scale
        if len(alike) == 1:
            return self._runs(products, depth)
        return " + ".join(self.text(some, depth) for some in alike.values()).replace("+ -", "− ")

    def _runs(self, products: Sum, depth: int) -> str:
        texts = []
        runs = _runs(products)
        for run in runs[:_SHOWN]:
            shown = [self._product(key, products[key], depth) for key in (run[0], *run[1:][-1:])]
            texts.append((" + … + " if len(run) > 2 else " + ").join(shown))
        more = sum(map(len, runs[_SHOWN:]))
        return " + ".join(texts).replace("+ -", "− ") + (f" + {more:,} more" if more else "")

    def _product(self, key: Product, scale: float, depth: int) -> str:
        ordered = sorted(key, key=lambda x: (x.kind != "input", bool(x.at)))
        factors = [self._factor(factor, depth) for factor in ordered]
        if scale == -1 and factors:
            return "-" + "·".join(factors)
        return "·".join([f"{scale:.6g}"] * (scale != 1 or not factors) + factors)

    def _factor(self, factor: Factor, depth: int) -> str:
        if factor.kind == "input":
            return element(factor.name, factor.at)
        if factor.kind == "junk":
            return "junk"
        inner = "…"
        if depth < (2 if factor.kind != GROUP else 1):
            inner = ", ".join(self.text(some, depth + 1) for some in self.arguments(factor))
        return {GROUP: "", "inverse": "1/"}.get(factor.kind, factor.kind) + f"({inner})"

    def _expand(self, cell: int) -> Sum:
        node, operands, pairs = parts(cell)
        self.nodes.append((node, cell))
        self.pairs += [(cell, a, b) for a, b in pairs]
        for operand in itertools.chain(operands, *pairs):
            self._users.setdefault(operand, cell)
        if node.kind == "constant":
            return {(): node.detail}
        if node.kind == "move":
            return self.expanded(operands[0])
        if node.kind in ("add", "total", "product"):
            terms = [*map(self.expanded, operands), *itertools.starmap(self._times, pairs)]
            return _added(terms)
        if node.kind == "sub":
            first, second = map(self.expanded, operands)
            return _added([first, {key: -x for key, x in second.items()}])
        if node.kind == "mul":
            return self._times(*operands)
        if node.kind == "inverse" and list(known := self.expanded(operands[0])) == [()]:
            return {(): 1 / known[()]}
        if node.kind == "input":
            index = tuple(map(int, np.unravel_index(LEDGER.find(cell)[1], node.shape)))
            return self._single(Factor("input", node.detail, index), cell)
        return self._single(Factor(node.kind, node.kind, (hashes(cell),)), cell)

    def _single(self, factor: Factor, cell: int) -> Sum:
        self.cells.setdefault(factor, cell)
        return {(factor,): 1.0}

    def _times(self, a: int, b: int) -> Sum:
        left, right = self.expanded(a), self.expanded(b)
        if min(len(left), len(right)) > 2:
            left, right = (self._single(Factor(GROUP, GROUP, (hashes(x),)), x) for x in (a, b))
        pairs = itertools.product(left.items(), right.items())
        return _added({tuple(sorted(p + q)): x * y} for (p, x), (q, y) in pairs)


def names(product: Product) -> tuple[str, ...]:
    return tuple(factor.name for factor in product)


def _added(sums: Iterable[Sum]) -> Sum:
    total: Sum = {}
    for some in sums:
        for key, scale in some.items():
            total[key] = total.get(key, 0.0) + scale
    return total


def _without(product: Product, factors: Product) -> Product:
    rest = list(product)
    for factor in factors:
        rest.remove(factor)
    return tuple(rest)


def _runs(products: Sum) -> list[list[Product]]:
    """Neighbours whose indices go up by at most one belong together."""
    runs: list[list[Product]] = []
    for product in sorted(products):
        last = runs[-1][-1] if runs else None
        if last is not None and (names(last), products[last]) == (
            names(product),
            products[product],
        ):
            inputs = (pair for pair in zip(last, product, strict=True) if pair[0].kind == "input")
            if all(j - i in (0, 1) for a, b in inputs for i, j in zip(a.at, b.at, strict=True)):
                runs[-1].append(product)
                continue
        runs.append([product])
    return runs


def same_function(first: int, second: int) -> bool:
    """Whether two terms with different hashes are one function, as max(x, 0) and (x + |x|) / 2 are.

    The two formulas are compared at made-up points, large and small.
    """
    return all(agree_at(first, second, {}, scale) for scale in (1.0, 0.01))


def agree_at(first: int, second: int, given: dict[int, float], scale: float = 1.0) -> bool:
    """At one made-up point, where some inputs' cells have the `given` values."""
    known = dict(given)
    a, b = (_at_point(cell, scale, known) for cell in (first, second))
    return math.isclose(a, b, rel_tol=1e-5, abs_tol=1e-14)


def _at_point(cell: int, scale: float, known: dict[int, float]) -> float:
    if cell in known:
        return known[cell]
    node, operands, pairs = parts(cell)

    def at(other: int) -> float:
        return _at_point(other, scale, known)

    if node.kind == "input":
        value = scale * math.sin(hashes(cell))
    elif node.kind in ("junk", "constant"):
        value = math.nan if node.kind == "junk" else node.detail
    elif node.kind == "where":
        value = at(operands[1] if at(operands[0]) else operands[2])
    elif node.kind == "product":
        value = sum(map(at, operands)) + sum(at(a) * at(b) for a, b in pairs)
    else:
        try:
            value = _FUNCTIONS[node.kind](*map(at, operands))
        except (ArithmeticError, ValueError):
            value = math.nan
    known[cell] = value
    return value


def bracketing(cell: int, known: dict[int, int]) -> int:
    """A hash that, unlike a cell's own, tells (a + b) + c from a + (b + c)."""
    if cell not in known:
        node, operands, _ = parts(cell)
        inner = sorted(bracketing(x, known) for x in operands if hashes(x))
        passes = len(inner) == 1 and node.kind in ("move", "add")
        known[cell] = inner[0] if passes else hash((hashes(cell), *inner))
    return known[cell]


def depends_on(cell: int, name: str) -> bool:
    """Whether an input takes part at all, if only multiplied by zero."""
    node, operands, _ = parts(cell)
    if node.kind == "where" and Formula(operands[0]).sum in ({}, {(): 1.0}):
        operands = [operands[1] if Formula(operands[0]).sum else operands[2]]
    return (
        node.detail == name if node.kind == "input" else any(depends_on(x, name) for x in operands)
    )
