"""Running a learner's PyTorch operator: by itself, under `opcheck`, compiled, and in training."""

import importlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache, partial
from typing import Any
from unittest import mock

import torch
from numpy.typing import NDArray
from torch._subclasses import FakeTensorMode
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from cutecamp.errors import Failure
from cutecamp.worker import job, tracebacks
from cutecamp.worker.tasks.tensors import Arguments
from cutecamp.worker.tasks.timer import Race

Layer = Callable[..., torch.Tensor]

_device = "cpu"
_language = "cute"


class _Journal(TorchDispatchMode):
    """Notes each launch and each ATen operator, those inside the learner's operators too."""

    def __init__(self) -> None:
        super().__init__()
        self.events: list[tuple[str, str, str]] = []
        """The pass, what ran, and the learner's operator that it ran in, if any."""
        self.calls: dict[Any, tuple[Any, Any]] = {}
        """The arguments with which each of the learner's operators was last called."""
        self.forward_results: list[torch.Tensor] = []
        self.phase, self._inside, self._launching = "forward", "", False

    @contextmanager
    def launch(self, *_: Any) -> Iterator[None]:
        if not self._launching:
            self.events.append((self.phase, "launch", self._inside))
        with mock.patch.object(self, "_launching", True):
            yield

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.namespace == "aten":
            name, result = func.overloadpacket.__name__, func(*args, **kwargs)
            if not (self._launching or func.is_view):
                self.events.append((self.phase, name, self._inside))
                if "empty" in name and result.is_floating_point():
                    result.fill_(torch.nan)  # Fresh memory is often zero, which hides mistakes.
            return result
        if not self._inside:
            keep = torch.Tensor.detach if self.phase == "backward" else lambda tensor: tensor
            self.calls[func] = tree_map_only(torch.Tensor, keep, (args, kwargs))
        below = torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, _device.upper()))
        with self, mock.patch.object(self, "_inside", self._inside or func.name()):
            results = func.redispatch(below, *args, **kwargs)
        if self.phase == "forward":
            self.forward_results += _tensors(results)
        return results


def start(language: str, device: str) -> None:
    global _language, _device
    _language, _device = language, device
    # Only the main thread can give up its turn on the GPU while it compiles.
    torch.autograd.set_multithreading_enabled(False)
    with job.compiling(), job.off_gpu():
        importlib.import_module("torch._dynamo")
        torch.zeros(1, device=device)


def run(
    entry: str, sent: list[Any], frozen: Sequence[int] = (), zeroed: Sequence[str] = ()
) -> dict[str, Any]:
    """A forward and a backward pass, watched. The inputs numbered in `frozen` need no gradient."""
    arguments, journal, saved = Arguments.receive(sent, _device), _Journal(), []

    def pack(tensor: torch.Tensor) -> torch.Tensor:
        saved.append(tensor.untyped_storage().data_ptr())
        return tensor

    with (
        _inspected(arguments, zeroed) as inspection,
        torch.autograd.graph.saved_tensors_hooks(pack, lambda x: x),
    ):
        _step(getattr(job.answer, entry), *arguments.values, journal=journal, frozen=frozen)
    differentiable = sum(result.requires_grad for result in journal.forward_results)
    given = {value.untyped_storage().data_ptr() for value in arguments.values}
    return {
        "runs": [arguments.changed()],
        **(inspection.findings() if inspection else {}),
        "events": journal.events,
        "differentiable": differentiable,
        "saves_more": not given.issuperset(saved),
    }


def refuses(entry: str, sent: list[Any]) -> bool:
    try:
        getattr(job.answer, entry)(*Arguments.receive(sent, _device).values[:3])
    except ValueError:
        return True
    return False


def opcheck(entry: str, sent: list[Any]) -> list[tuple[str, str, str]]:
    """Each operator, test and error that `opcheck` finds, backward operators first."""
    journal, faults = _Journal(), []
    _step(getattr(job.answer, entry), *Arguments.receive(sent, _device).values, journal=journal)
    with _hooks(), job.compiling():
        for operator, (args, kwargs) in reversed(journal.calls.items()):
            # A sum that is merged by atomics differs from run to run in its last bits.
            outcomes: dict[str, Any] = torch.library.opcheck(
                operator, args, kwargs, raise_exception=False, atol=2**-7, rtol=2**-7
            )
            faults += [
                (operator.name(), test, tracebacks.describe(outcome, job.labels))
                for test, outcome in outcomes.items()
                if isinstance(outcome, BaseException)
            ]
    return faults


def strides(entry: str, sent: list[Any]) -> list[tuple[str, Any, Any]]:
    """Each operator, and its results' real and fake strides. `opcheck` skips these on a CPU."""
    journal, found = _Journal(), []
    _step(getattr(job.answer, entry), *Arguments.receive(sent, _device).values, journal=journal)
    for operator, call in journal.calls.items():
        mode = FakeTensorMode()
        args, kwargs = tree_map_only(torch.Tensor, mode.from_tensor, call)
        with mode:
            fake = operator(*args, **kwargs)
        with _hooks():
            real = operator(*call[0], **call[1])
        found.append((operator.name(), _strides(real), _strides(fake)))
    return found


def _strides(results: Any) -> list[tuple[int, ...]]:
    """The stride of a dimension of size 1 means nothing."""
    return [tuple(x.squeeze().stride()) for x in _tensors(results)]


def _tensors(nest: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(nest) if isinstance(leaf, torch.Tensor)]


def run_compiled(entry: str, sent: list[Any]) -> dict[str, Any]:
    """As `run`. The reply also has the number of graphs that have been compiled so far."""
    arguments, (layer, graphs) = Arguments.receive(sent, _device), _compiled(entry)
    with _hooks(), job.compiling():
        _step(layer, *arguments.values)
    return {"runs": [arguments.changed()], "graphs": len(graphs)}


def run_replayed(entry: str, sent: list[Any]) -> dict[str, Any]:
    """As `run`, but recorded into a CUDA graph on other inputs, and then replayed."""
    arguments = Arguments.receive(sent, _device)
    for buffer in arguments.buffers:
        buffer.view.zero_()
    with _hooks():
        race = Race({"answer": partial(_step, getattr(job.answer, entry))}, [arguments.values])
    arguments.reset()
    race.replay("answer", times=2)
    return {"runs": [arguments.changed()]}


def train(
    entry: str, arrays: list[NDArray[Any]], steps: int, rate: float, scale: float
) -> list[float]:
    """The losses of gradient descent. `arrays` are x, the target, each layer's pair and a head."""
    x, target, *parameters = (torch.tensor(array, device=_device) for array in arrays)
    *hidden, head = (parameter.requires_grad_() for parameter in parameters)
    losses = []
    with _hooks():
        for _ in range(steps):
            y = x.half()
            for weight, bias in zip(hidden[::2], hidden[1::2], strict=True):
                y = getattr(job.answer, entry)(y, weight.half(), bias.half())
            loss = functional.mse_loss(y.float() @ head, target)
            gradients = torch.autograd.grad(scale * loss, parameters)
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter.detach().sub_(gradient, alpha=rate / scale)
            losses.append(loss.item())
    return losses


def bind(entry: str, arguments: Arguments, tune: bool) -> Callable[..., None]:
    """A forward and a backward pass, for the speed check."""
    step = partial(_step, getattr(job.answer, entry))
    start("cute", "cuda")
    with _hooks():
        step(*arguments.values)
    return step


def eager(*arguments: torch.Tensor) -> None:
    """The baseline: the same step on PyTorch's own operators."""
    _step(lambda *given: functional.gelu(functional.linear(*given), approximate="tanh"), *arguments)


def _step(
    layer: Layer,
    *arguments: torch.Tensor,
    journal: _Journal | None = None,
    frozen: Sequence[int] = (),
) -> None:
    """`arguments` are x, weight, bias and dy, then room for y, dbias, dx and dweight.

    Where there is room for fewer rows than a result has, evenly spaced ones are kept.
    """
    x, weight, bias, dy, y_room, bias_room, x_room, weight_room = arguments
    leaves = [t.detach().requires_grad_(i not in frozen) for i, t in enumerate((x, weight, bias))]
    rooms = zip(("x", "weight", "bias"), leaves, (x_room, weight_room, bias_room), strict=True)
    wanted = [(name, leaf, room) for name, leaf, room in rooms if leaf.requires_grad]
    with _hooks(journal) if journal else nullcontext():
        y = layer(*leaves)
        _require_result(y, dy)
        if journal:
            journal.phase = "backward"
        gradients = torch.autograd.grad(y, [leaf for _, leaf, _ in wanted], dy, allow_unused=True)
    for (name, _, room), result in zip(
        [("y", y, y_room), *wanted], (y.detach(), *gradients), strict=True
    ):
        if result is None:
            raise Failure(f"`{name}` needs a gradient, and the backward pass gave it none.")
        room.copy_(result[:: len(result) // len(room)][: len(room)])


def _require_result(y: object, like: torch.Tensor) -> None:
    if not isinstance(y, torch.Tensor) or (y.shape, y.dtype) != (like.shape, like.dtype):
        found = f"{y.dtype} of {tuple(y.shape)}" if isinstance(y, torch.Tensor) else type(y)
        raise Failure(f"The result must be {like.dtype} of {tuple(like.shape)}, not {found}.")
    if not y.requires_grad:
        raise Failure(
            "The result has no `grad_fn`, so autograd does not know how it was made. It must come "
            "from a registered operator, and must not be marked as non-differentiable."
        )


@cache
def _compiled(entry: str) -> tuple[Layer, list[Any]]:
    """AOTAutograd traces both passes, and they run as traced: no C++ compiler is needed."""
    graphs: list[Any] = []

    def backend(graph: Any, inputs: Any) -> Any:
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    layer = getattr(job.answer, entry)
    return torch.compile(layer, backend=backend, fullgraph=True, dynamic=True), graphs


def _inspected(arguments: Arguments, zeroed: Sequence[str]) -> AbstractContextManager[Any]:
    if (_language, _device) != ("triton", "cpu"):
        return nullcontext()
    from cutecamp.worker.tasks.triton_entry import inspected

    return inspected(arguments, zeroed)


@contextmanager
def _hooks(journal: _Journal | None = None) -> Iterator[None]:
    """Puts compiling on the compiler's clock, and has `journal` watch."""
    with ExitStack() as stack:
        if _language == "triton":
            from cutecamp_tools.compilers import triton_internals

            stack.enter_context(triton_internals.around_compiling(job.compiling))
            stack.enter_context(triton_internals.first_configuration())
            if journal:
                stack.enter_context(triton_internals.around_launches(journal.launch))
        else:
            from cutecamp_kernels.evt import frontend

            compile_ = job.compiling()(frontend.compile_tree)
            stack.enter_context(mock.patch.object(frontend, "compile_tree", compile_))
            if journal:
                launch = journal.launch()(frontend.run)
                stack.enter_context(mock.patch.object(frontend, "run", launch))
        if journal:
            stack.enter_context(journal)
        yield


def compilations() -> int:
    """How many kernels `evt.gemm` has compiled."""
    from cutecamp_kernels.evt import frontend

    return int(frontend._compiled.cache_info().currsize)  # type: ignore[attr-defined]
