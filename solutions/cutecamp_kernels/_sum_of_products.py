"""`sum_of_products`: the gradient of an input that went into two or three products."""

from typing import Any

import torch

from cutecamp_kernels import _compiling, _linear, _operands
from cutecamp_kernels._dispatch import Operator
from cutecamp_kernels.tuned import entry
from cutecamp_kernels.tuned.choice import choose

Term = tuple[torch.Tensor, torch.Tensor]
"""x, (M, K), and a weight, (N, K). Each term has a K of its own."""


def sum_of_products(first: Term, second: Term, third: Term | None = None) -> torch.Tensor:
    """The sum of x·weightᵀ over the terms. It has no gradient.

    It is one launch, and is rounded once, if `linear` needs no copies for any term and all are
    laid out alike.
    """
    operands = *first, *second, *(third or (None, None))
    _check(*operands)
    out: torch.Tensor = _operator(*operands)
    return out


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
    kernel, splits = choose(m, n, k, _compiling.multiprocessors(device), modes=modes.pop())
    out = x.new_empty(m, n)
    more = [(a, b, pair) for (a, b), pair in zip(others, layouts[1:], strict=True)]
    with torch.cuda.device(device):
        entry.run(kernel, splits, x, weight, layouts[0], None, None, out, more)
    return out


def _check(x: torch.Tensor, weight: torch.Tensor, *rest: Any) -> None:
    for a, b in _terms((x, weight, *rest)):
        _linear.check_matrices(a, b, None, None)
        _operands.require_types("the terms", x, a)
        _operands.require_one_device(first=x, other=a)
        if a.shape[0] != x.shape[0] or b.shape[0] != weight.shape[0]:
            raise ValueError("every term must have the same M and N")


_operator = Operator(
    "sum_of_products(Tensor x, Tensor weight, Tensor x2, Tensor weight2, Tensor? x3, "
    "Tensor? weight3) -> Tensor",
    check=_check,
    launch=_add_up,
    shapes=lambda x, weight, *_: x.new_empty(x.shape[0], weight.shape[0]),
    flops=lambda *shapes, **_: sum(_linear.flops(*term) for term in _terms(shapes)),
)
