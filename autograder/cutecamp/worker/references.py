"""Naming a function that runs in a worker, without importing it.

Tasks and studies import PyTorch and the compilers, which takes seconds and must not happen in the
grader's own process. So the grader writes

    with in_worker():
        from cutecamp.worker.tasks import kernels

    session.call(kernels.next_build)

Editors and type checkers follow this as an ordinary import. When it runs, `kernels` is only a name.
"""

import builtins
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

Task = Callable[..., Any]
"""A module-level function, or one reached through a module that `in_worker` imported."""

_importing = threading.Lock()


@dataclass(frozen=True)
class _Name:
    _dotted: str

    def __getattr__(self, attribute: str) -> "_Name":
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        return _Name(f"{self._dotted}.{attribute}")


@contextmanager
def in_worker() -> Iterator[None]:
    """Inside, `from package import module` binds the module's name and loads nothing."""
    with _importing:
        real, this_thread = builtins.__import__, threading.current_thread()

        def by_name(name: str, *arguments: Any, **keywords: Any) -> Any:
            if threading.current_thread() is this_thread:
                return _Name(name)
            return real(name, *arguments, **keywords)

        builtins.__import__ = by_name
        try:
            yield
        finally:
            builtins.__import__ = real


def is_name(value: object) -> bool:
    return isinstance(value, _Name)


def address(task: Task) -> str:
    """`module:function`, as `pkgutil.resolve_name` takes it."""
    if isinstance(task, _Name):
        return ":".join(task._dotted.rsplit(".", 1))
    return f"{task.__module__}:{task.__name__}"
