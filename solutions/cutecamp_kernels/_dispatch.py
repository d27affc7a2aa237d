"""A kernel as a PyTorch operator, with a short cut for the calls that nothing is watching.

`torch.library.custom_op` would do, but for two things. It drops forward-mode tangents in silence,
and a call that records a gradient costs it more host time than the launch does.
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

_LIBRARY = torch.library.Library("cutecamp", "FRAGMENT")
_PLAIN = (torch.Tensor, torch.nn.Parameter)


def needs_dispatcher(tensors: Sequence[torch.Tensor]) -> bool:
    """Is something tracing or transforming the call, or is a tensor more than its memory?"""
    return (
        torch.compiler.is_compiling()
        or torch._C._is_tracing()  # `torch.jit.trace`.
        or torch._C._len_torch_dispatch_stack() > 0  # A mode, such as a FLOP counter.
        or torch._C._are_functorch_transforms_active()  # `vmap`, or another of `torch.func`.
        or forward_ad._current_level >= 0  # A tensor may have a tangent.
        or any(type(x) not in _PLAIN or x.is_neg() or x._is_zerotensor() for x in tensors)
    )


class Operator:
    """The operator `cutecamp::name`. Each function takes the schema's arguments, by position.

    Args:
        check: raises `ValueError` to refuse. It reads no data. A direct caller runs it first.
        launch: computes the results.
        shapes: makes empty results.
        record: `launch`, with a backward pass. It calls an `autograd.Function`.
        dual: the results with their tangents, given dual tensors.
        flops: the count for `FlopCounterMode`, with each tensor replaced by its shape.

    Without `record` or `dual`, that kind of derivative is refused.
    """

    def __init__(
        self,
        schema: str,
        check: Callable[..., None],
        launch: Callable[..., Any],
        shapes: Callable[..., Any],
        record: Callable[..., Any] | None = None,
        dual: Callable[..., Any] | None = None,
        flops: Callable[..., int] | None = None,
    ) -> None:
        name = _LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
        self._check, self._launch, self._record, self._dual = check, launch, record, dual
        self._flops = flops
        self._packet = getattr(torch.ops.cutecamp, name)
        self._overload = self._packet.default
        _LIBRARY.impl(name, self._checked(launch), "CompositeExplicitAutograd")
        _LIBRARY.impl(name, self._checked(self._autograd), "Autograd")
        torch.library.register_fake(self._overload, self._checked(shapes), lib=_LIBRARY)

    def __call__(self, *arguments: Any) -> Any:
        tensors = [x for x in arguments if isinstance(x, torch.Tensor)]
        if needs_dispatcher(tensors):
            if not torch.compiler.is_compiling():
                self._meet_flop_counters()
            return self._overload(*arguments)
        return (self._recorded if _wants_gradient(tensors) else self._launch)(*arguments)

    def _meet_flop_counters(self) -> None:
        """Registering on import would import Triton, before its interpreter can be chosen."""
        if self._flops is None or not (counting := sys.modules.get("torch.utils.flop_counter")):
            return
        if self._packet not in counting.flop_registry:
            counting.register_flop_formula(self._packet)(self._flops)
        for mode in _get_current_dispatch_mode_stack():
            if isinstance(mode, counting._FlopCounterMode):  # It copied the registry when made.
                formula = counting.flop_registry[self._packet]
                mode.counter.flop_registry.setdefault(self._packet, formula)

    def _checked(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def checked(*arguments: Any) -> Any:
            # The dispatcher leaves out the last arguments if they have their default values.
            rest = self._overload._schema.arguments[len(arguments) :]
            arguments += tuple(argument.default_value for argument in rest)
            self._check(*arguments)
            return function(*arguments)

        return checked

    def _autograd(self, *arguments: Any) -> Any:
        tensors = [x for x in arguments if isinstance(x, torch.Tensor)]
        self._meet_flop_counters()
        if any(map(has_tangent, tensors)):
            if self._dual is None:
                raise NotImplementedError(f"{self._packet} has no gradient in forward mode")
            return self._dual(*arguments)
        if _wants_gradient(tensors):
            return self._recorded(*arguments)
        with torch._C._AutoDispatchBelowAutograd():
            return self._overload(*arguments)

    def _recorded(self, *arguments: Any) -> Any:
        if self._record is None:
            raise NotImplementedError(f"{self._packet} has no gradient, so no `create_graph=True`")
        if torch._C._are_functorch_transforms_active():
            raise NotImplementedError(
                f"{self._packet} has no gradient under `torch.func`. Use `torch.autograd.grad`"
            )
        return self._record(*arguments)


def _wants_gradient(tensors: Sequence[torch.Tensor]) -> bool:
    return torch.is_grad_enabled() and any(x.requires_grad for x in tensors)


def has_tangent(x: torch.Tensor) -> bool:
    return forward_ad._current_level >= 0 and forward_ad.unpack_dual(x).tangent is not None


def autocast(*values: Any) -> Sequence[Any]:
    """The values as PyTorch's own matrix products would take them, in an autocast region or not."""
    if not torch.is_autocast_enabled("cuda"):
        return values
    dtype = torch.get_autocast_dtype("cuda")
    return [x.to(dtype) if _is_castable(x) else x for x in values]


def _is_castable(x: Any) -> bool:
    on_gpu = isinstance(x, torch.Tensor) and x.is_cuda
    return on_gpu and x.is_floating_point() and x.dtype != torch.float64
