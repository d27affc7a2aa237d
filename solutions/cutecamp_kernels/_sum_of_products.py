"""`sum_of_products`: the products of a training step, which keeps the chip at its power limit.

One term is a weight's gradient. Two or three are that of an input which went into as many products.
"""

from itertools import chain, cycle
from typing import Any

import torch

from cutecamp_kernels import _compiling, _linear, _operands
from cutecamp_kernels._compiling import once
from cutecamp_kernels._dispatch import Operator
from cutecamp_kernels._quick import QuickEntry
from cutecamp_kernels.launch import TensorType
from cutecamp_kernels.tuned import entry, squares
from cutecamp_kernels.tuned.choice import choose

Term = tuple[torch.Tensor, torch.Tensor]
"""x, (M, K), and a weight, (N, K). Each term has a K of its own."""


def sum_of_products(first: Term, second: Term | None = None, third: Term | None = None) -> Any:
    """The sum of x·weightᵀ over the terms. It has no gradient.

    It is one launch, and is rounded once, if `linear` needs no copies for any term and all are
    laid out alike.
    """
    operands = *first, *(second or (None, None)), *(third or (None, None))
    _check(*operands)
    return _operator(*operands)


def _terms(operands: tuple[Any, ...]) -> list[Any]:
    pairs = zip(operands[::2], operands[1::2], strict=True)
    return [(x, weight) for x, weight in pairs if x is not None or weight is not None]


def _add_up(*operands: Any) -> torch.Tensor:
    terms: list[Term] = _terms(operands)
    (x, weight), *others = terms
    device = _operands.require_gpu("linear", x, hopper=True)
    m, n, k = x.shape[0], weight.shape[0], sum(a.shape[1] for a, _ in terms)
    _operands.require_extents(m, n, k)
    layouts: list[Any] = [(_linear.layout(a), _linear.layout(b)) for a, b in terms]
    readable = all(map(all, layouts)) and all(a.numel() and b.numel() for a, b in terms)
    if n % 8 or not readable or len(modes := {(a[0], b[0]) for a, b in layouts}) > 1:
        out = _linear.multiply(x, weight, None, None)
        for term in others:
            out += _linear.multiply(term[0], term[1], None, None)
        return out
    out, sms, shared = x.new_empty(m, n), _compiling.multiprocessors(device), modes.pop()
    if squares.pays(m, n, k, sms, shared):
        matrices = map(_operands.for_tma, chain(*terms), cycle(shared))
        _in_squares(device, x.dtype, shared, len(terms))(out, *matrices)
        return out
    kernel, splits = choose(m, n, k, sms, modes=shared)
    more = [(a, b, pair) for (a, b), pair in zip(others, layouts[1:], strict=True)]
    with torch.cuda.device(device):
        entry.run(kernel, splits, x, weight, layouts[0], None, None, out, more)
    return out


def program(dtype: torch.dtype, modes: tuple[int, int], count: int) -> tuple[Any, list[TensorType]]:
    """The entry for `count` terms in square waves, and its types."""

    def launch(mD: Any, *arguments: Any) -> None:
        *matrices, stream = arguments
        squares.launch(mD, _terms(tuple(matrices)), stream)

    return launch, [TensorType(dtype, 2, x, _operands.TMA_ALIGNMENT) for x in (1, *modes * count)]


@once
def _in_squares(device: int, *choices: Any) -> QuickEntry:
    return QuickEntry(*program(*choices), device, key=(__name__, *choices))


def _check(x: torch.Tensor, weight: torch.Tensor, *rest: Any) -> None:
    for a, b in _terms((x, weight, *rest)):
        _linear.check_matrices(a, b, None, None)
        _operands.require_types("the terms", x, a)
        _operands.require_one_device(first=x, other=a)
        if a.shape[0] != x.shape[0] or b.shape[0] != weight.shape[0]:
            raise ValueError("every term must have the same M and N")


_operator = Operator(
    "sum_of_products(Tensor x, Tensor weight, Tensor? x2, Tensor? weight2, Tensor? x3, "
    "Tensor? weight3) -> Tensor",
    check=_check,
    launch=_add_up,
    shapes=lambda x, weight, *_: x.new_empty(x.shape[0], weight.shape[0]),
    flops=lambda *shapes, **_: sum(_linear.flops(*term) for term in _terms(shapes)),
)
