"""Examples for lab 7.3's model of the dispatcher, and for its tracer."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from numpy.random import Generator

from cutecamp.checks.function import Example, FunctionCheck
from cutecamp.core.attempt import Attempt
from cutecamp.worker.forks import Runtime

EXPLICIT, IMPLICIT = "CompositeExplicitAutograd", "CompositeImplicitAutograd"
_KERNELS = ("Autocast", "Autograd", "ADInplaceOrView", "CPU", "CUDA", "Meta", EXPLICIT, IMPLICIT)
_RANDOM_CALLS = 60
_FLOAT = 4


@dataclass(frozen=True, kw_only=True)
class TracerCheck(FunctionCheck):
    """Plain Python that imports PyTorch, so it runs in a worker that already has."""

    def run(self, attempt: Attempt) -> str:
        with_torch = _TorchAttempt(**vars(attempt))
        try:
            return super().run(with_torch)
        finally:
            attempt.output = with_torch.output


class _TorchAttempt(Attempt):
    def session(self, runtime: Runtime | None = None) -> Any:
        return super().session("torch")


def keys_of(backend: str) -> set[str]:
    return {backend, "ADInplaceOrView", "Autograd", "Autocast"}


def route(
    kernels: set[str], tensors: list[set[str]], included: set[str], excluded: set[str]
) -> list[str]:
    """As PyTorch does it: fill the operator's table, then read it from the top."""
    live = {key for keys in (*tensors, included) for key in keys if key not in excluded}
    backend = max(live & {"CPU", "CUDA", "Meta"}, key=["CPU", "CUDA", "Meta"].index)
    table = {name: name for name in (*kernels, "Python")}
    if backend not in table:
        table[backend] = table.get(EXPLICIT) or table.get(IMPLICIT) or "error"
    if table[backend] == IMPLICIT:
        table["Autograd"] = IMPLICIT
    order = ("Autocast", "Autograd", "ADInplaceOrView", "Python", backend)
    found = [table[key] for key in order if key in live and key in table]
    return found[: found.index(table[backend]) + 1]


def routes(rng: Generator) -> Iterator[Example]:
    cpu, cuda, meta = map(keys_of, ("CPU", "CUDA", "Meta"))
    both, none, off = {"CPU", "CUDA"}, set[str](), {"Autocast"}
    for arguments, hint in (
        ((both, [cpu], none, off), "A layer with no kernel is passed over."),
        ((both | {"Autograd"}, [cuda], none, off), "The layers come first, then the backend."),
        (({"CPU"}, [cuda], none, off), 'A backend with no kernel ends the route in "error".'),
        ((both, [cpu, cuda], none, off), "Unite the keys of all the tensors, not only the first."),
        ((both | {"Meta"}, [cuda, meta, cpu], none, off), "Take the highest backend."),
        ((both | off, [cuda], none, off), "An excluded key is skipped, whoever brought it."),
        ((both | off | {"Autograd"}, [cuda], none, none), "Go through `LAYERS` in order."),
        ((both, [cpu], {"Python"}, off), "Python is included, and needs no kernel of its own."),
        ((both, [cpu], {"Python"}, off | {"Python"}), "Exclude last: it wins over including."),
        (({EXPLICIT, "Autograd"}, [cuda], none, off), f"{EXPLICIT} stands in for any backend."),
        (({EXPLICIT, "CPU"}, [cpu], none, off), "A backend's own kernel beats a composite one."),
        (
            ({IMPLICIT}, [cpu], {"Python"}, off),
            f"{IMPLICIT} takes Autograd's place too, and the route ends there.",
        ),
        (
            ({IMPLICIT}, [cpu], {"Python"}, off | {"Autograd"}),
            f"Without the Autograd key, {IMPLICIT} is reached only in the backend's place.",
        ),
        (
            ({IMPLICIT, "CUDA", "Autograd"}, [cuda], none, off),
            f"{IMPLICIT} takes Autograd's place only if it serves this backend.",
        ),
    ):
        yield Example("route", arguments, route(*arguments), hint)
    for _ in range(_RANDOM_CALLS):
        arguments = random_call(rng, ("CPU", "CUDA", "Meta"))
        yield Example("route", arguments, route(*arguments), "Apply the four rules in order.")


def random_call(
    rng: Generator, backends: tuple[str, ...]
) -> tuple[set[str], list[set[str]], set[str], set[str]]:
    def some(names: tuple[str, ...], share: float) -> set[str]:
        return {name for name in names if rng.random() < share}

    kernels = some(_KERNELS, 0.45)
    if EXPLICIT in kernels:  # PyTorch refuses an operator with both.
        kernels.discard(IMPLICIT)
    tensors = [keys_of(str(name)) for name in rng.choice(backends, rng.integers(1, 4))]
    return kernels, tensors, some(("Python",), 0.5), some(_KERNELS[:3], 0.35)


def bills(rng: Generator) -> Iterator[Example]:
    m, n, k = (int(size) for size in rng.choice(range(5, 40), 3, replace=False))
    x, z, w, b = (_FLOAT * count for count in (m * k, m * n, n * k, n))
    forward = [("addmm", b + x + w, z), ("gelu", z, z)]
    backward = [("gelu_backward", 2 * z, z), ("mm", z + x, w)]
    for program, lines, hint in (
        ("x + y", [("add", 2 * x, x)], "Give (name, bytes read, bytes written) for each kernel."),
        ("x.half()", [("_to_copy", x, x // 2)], "Each tensor has an `itemsize` of its own."),
        ("x.T[1:].exp()", [("exp", *2 * [x - _FLOAT * m])], "A view runs no kernel."),
        ("x.new_empty(99)", [], "Allocating runs no kernel."),
        ("x.mul_(2)", [("mul_", x, x)], "An in-place operator returns its input, yet is no view."),
        ("x * x", [("mul", x, x)], "A tensor that is passed twice is read once."),
        ("torch.cat([x, y])", [("cat", 2 * x, 2 * x)], "An argument may be a list of tensors."),
        ("x.max(1)", [("max", x, (_FLOAT + 8) * m)], "An operator may have several results."),
        (
            "dz * b.expand_as(dz)",
            [("mul", z + b, z)],
            "A dimension of stride 0 repeats the same bytes. Count them once.",
        ),
        ("x.equal(y)", [("equal", 2 * x, 0)], "An operator with no tensor result is no view."),
        ("torch.exp(x, out=y)", [("exp", x, x)], "`out` is written and not read."),
        (
            "x.T.reshape(-1)",
            [("clone", x, x)],
            "`_unsafe_view` is a view that its schema does not declare. Compare storages.",
        ),
        ("gelu(linear(x, w, b))", forward, "Keep the kernels in the order in which they ran."),
        (
            "gelu(linear(x, p, b)).backward(dz)",
            forward + backward,
            "Trace until `program` returns.",
        ),
    ):
        shown, sizes = f"bill(lambda: {program})", f"Here M = {m}, N = {n} and K = {k}."
        yield Example("bill", (program, m, n, k), lines, f"{hint} {sizes}", shown_as=shown)
