"""Looking into the installed PyTorch: its operators' declarations, and its dispatcher at work."""

import re
from collections.abc import Iterable
from contextlib import nullcontext
from functools import partial
from importlib import resources
from typing import Any

import torch
from torch._C import DispatchKey, DispatchKeySet
from torch.utils._python_dispatch import TorchDispatchMode

_LAYERS = {
    "Autocast": ("AutocastCPU", "AutocastCUDA"),
    "Autograd": ("Autograd",),
    "ADInplaceOrView": ("ADInplaceOrView",),
}
_ENDS = ("Meta", "CUDA", "CPU", "CompositeExplicitAutograd", "CompositeImplicitAutograd")


def declaration(name: str) -> str:
    """The entry of `native_functions.yaml` for `gelu`, or for an overload such as `gelu.out`."""
    return _entry("ATen/native/native_functions.yaml", f"- func: {name}(")


def derivative(name: str) -> str:
    """Likewise, from `derivatives.yaml`."""
    return _entry("autograd/derivatives.yaml", f"- name: {name}(")


def keys(tensor: torch.Tensor) -> set[str]:
    """The tensor's dispatch keys. `AutogradCPU`, `AutocastCUDA` and the like lose their suffix."""
    names = re.findall(r"\w+", str(torch._C._dispatch_keys(tensor)))[1:]
    return {re.sub(r"^(Autograd|Autocast).*", r"\1", name) for name in names}


def observe(kernels: Iterable[str], *tensors: torch.Tensor, mode: bool = False) -> list[str]:
    """Define a real operator with these kernels, call it, and return those that ran, in order.

    With `mode`, the call is made under a dispatch mode, which appears as "Python".
    """
    visited: list[str] = []
    library = torch.library.Library("cutecamp_probe", "FRAGMENT")
    try:
        library.define("probe(Tensor[] tensors) -> Tensor")
        for name in sorted(kernels, reverse=True):  # Meta is refused after a composite kernel.
            if name not in (*_LAYERS, *_ENDS):
                raise ValueError(f"`{name}` is none of {', '.join((*_LAYERS, *_ENDS))}")
            for key in _LAYERS.get(name, (name,)):
                library.impl("probe", partial(_kernel, name, visited), key, with_keyset=True)
        with _Passing(visited) if mode else nullcontext():
            torch.ops.cutecamp_probe.probe(tensors)
    except NotImplementedError:
        visited.append("error")
    finally:
        library._destroy()
    return visited


class _Passing(TorchDispatchMode):
    def __init__(self, visited: list[str]) -> None:
        super().__init__()
        self._visited = visited

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.namespace == "cutecamp_probe":
            self._visited.append("Python")
        return func(*args, **(kwargs or {}))


def _kernel(name: str, visited: list[str], live: DispatchKeySet, tensors: Any) -> Any:
    visited.append(name)
    if name in _ENDS:
        return torch.empty(0)
    own = {"Autocast": "AutocastCPU", "Autograd": "AutogradFunctionality"}.get(name, name)
    rest = live.remove(getattr(DispatchKey, own)).remove(DispatchKey.AutocastCUDA)
    return torch.ops.cutecamp_probe.probe.default.redispatch(rest, tensors)


def _entry(path: str, start: str) -> str:
    text = resources.files("torchgen").joinpath("packaged", path).read_text(encoding="utf-8")
    found = re.search(rf"^{re.escape(start)}.*(\n .*)*", text, re.MULTILINE)
    if found is None:
        raise LookupError(f"{path} has no entry that begins `{start}`.")
    return found[0]
