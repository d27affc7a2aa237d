"""Running a compilable kernel in Triton's interpreter, with the meaning that the compiler gives it.

Left to itself the interpreter runs a kernel as plain Python, where a loop's counter and a float
argument are no tensors, and `and`, `not`, `min` and `max` take a whole block for one truth value.
"""

import ast
import builtins
import inspect
import itertools
import operator
import sys
import types
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NoReturn

import numpy as np
import triton.language as tl
from triton.language.extra import cuda
from triton.language.extra import libdevice as declarations
from triton.language.semantic import TritonSemantic
from triton.runtime import interpreter
from triton.runtime.jit import JITFunction, get_jit_fn_file_line

from cutecamp.errors import NotMeasured
from cutecamp.worker import job
from cutecamp.worker.interpreter import arithmetic, stand_in
from cutecamp.worker.interpreter.inspection import Builder, compiler
from cutecamp_tools.compilers import triton_internals

_builder = interpreter.interpreter_builder
_semantic = interpreter.interpreter_semantic
_compile_and_launch = JITFunction.run
_semantic_load = TritonSemantic.load


def install() -> None:
    """From now on, this process interprets every launch."""
    _builder.__class__ = Builder
    # Compiled kernels test for overflow only when debugging, and it doubles the interpreter's work.
    _builder.options = replace(_builder.options, sanitize_overflow=False)
    JITFunction.run = _launch
    triton_internals.never_autotune()
    arithmetic.widen_reductions()
    job.stand_in = stand_in


class _Interpreted:
    """What a launch returns, in place of the compiled kernel."""

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        raise NotMeasured(f"The launcher reads a launched kernel's `{name}`, which needs a GPU.")


def _launch(kernel: JITFunction, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
    if warmup:
        return _compile_and_launch(kernel, *args, grid=grid, warmup=True, **kwargs)
    for hook in kernel.pre_run_hooks:
        hook(*args, **kwargs)
    if inspection := Builder.inspection:
        compiler.accept(kernel, args, kwargs)
    given = kernel.signature.bind(*args, **{k: kwargs[k] for k in kernel.arg_names if k in kwargs})
    given.apply_defaults()
    sizes = _grid(grid(dict(given.arguments)) if callable(grid) else grid)
    with inspection.launching(given.arguments) if inspection else nullcontext(), _language():
        values = {
            parameter.name: value if parameter.is_constexpr else _argument(value)
            for parameter, value in zip(kernel.params, given.arguments.values(), strict=True)
        }
        _builder.set_grid_dim(*sizes)
        for index in itertools.product(*map(range, sizes)):
            _builder.set_grid_idx(*index)
            _call(kernel, **values)
    return _Interpreted()


def _grid(grid: Any) -> tuple[int, ...]:
    if not isinstance(grid, tuple | list) or not 1 <= len(grid) <= 3:
        raise TypeError(f"a grid is a tuple of one to three sizes, such as `(8,)`, not {grid!r}")
    return (*map(operator.index, grid), 1, 1)[:3]


def _argument(value: Any) -> Any:
    if isinstance(value, bool):
        return _semantic.to_tensor(value)
    if isinstance(value, float):
        return _semantic.scalar_constant(value, tl.float32)
    return interpreter._implicit_cvt(value)


@contextmanager
def _language() -> Iterator[None]:
    """Inside, `triton.language` computes with NumPy. Outside, the compiler needs it as it was."""
    scope = interpreter._patch_lang(types.SimpleNamespace(__globals__={0: tl, 1: tl.core}))
    try:
        for module in (cuda, cuda.gdc, cuda.utils, cuda.libdevice):
            interpreter._patch_builtin(module, _builder, scope)
        for name in vars(declarations).keys() & vars(cuda.libdevice).keys():
            if inspect.isfunction(getattr(declarations, name)):
                scope.set_attr(declarations, name, getattr(cuda.libdevice, name))
        for name, member in list(vars(tl.tensor).items()):
            if isinstance(member, JITFunction):
                scope.set_attr(tl.tensor, name, _as_method(member))
        for module in (tl, tl.core):
            scope.set_attr(module, "range", _range)
        scope.set_attr(JITFunction, "__call__", _call)
        scope.set_attr(TritonSemantic, "load", _load)
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)  # A GPU makes NaNs in silence.
            yield
    finally:
        scope.restore()


def _load(*args: Any, **kwargs: Any) -> Any:
    """Triton asks `if other` to see whether there is one, so it would drop a single 0."""
    truth, tl.tensor.__bool__ = tl.tensor.__bool__, lambda _: True
    try:
        return _semantic_load(*args, **kwargs)
    finally:
        tl.tensor.__bool__ = truth


def _as_method(function: JITFunction) -> Callable[..., Any]:
    return lambda *args, **kwargs: _call(function, *args, **kwargs)


def _call(function: JITFunction, /, *args: Any, **kwargs: Any) -> Any:
    if function.fn not in _rewritten:
        _rewritten[function.fn] = _as_python(function)
    return _rewritten[function.fn](*args, **kwargs)


def _as_python(function: JITFunction) -> Any:
    path, line = get_jit_fn_file_line(function)
    tree = ast.fix_missing_locations(_Rewriter().visit(function.parse()))
    ast.increment_lineno(tree, line - 1)
    names = _BUILTINS | {k: _patched(v) for k, v in function.get_capture_scope().items()}
    defined: dict[str, Any] = {}
    exec(compile(tree, path, "exec", dont_inherit=True), names, defined)
    return defined[function.__name__]


def _patched(value: Any) -> Any:
    """`from triton.language import load` bound the name before `_language` replaced it."""
    if not (inspect.isfunction(value) or inspect.isclass(value)):
        return value
    if not str(value.__module__).startswith("triton.language"):
        return value
    return getattr(sys.modules.get(value.__module__), value.__name__, value)


class _Rewriter(interpreter.ASTTransformer):
    def visit_Assign(self, node: ast.Assign) -> Any:
        return super().visit_Assign(self.generic_visit(node))

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        nothing = ast.arguments([], [], None, [], [], None, [])
        later: list[ast.expr] = [ast.Lambda(nothing, self.visit(value)) for value in node.values]
        name = ast.Name(f"__{type(node.op).__name__}__", ast.Load())
        return ast.copy_location(ast.Call(name, later, []), node)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        if not isinstance(node.op, ast.Not):
            return node
        return ast.copy_location(
            ast.Call(ast.Name("__Not__", ast.Load()), [node.operand], []), node
        )


def _logical(method: str, decisive: bool, *operands: Callable[[], Any]) -> Any:
    """Only a static operand cuts the rest short."""
    tensors = []
    for operand in operands:
        if isinstance(value := operand(), tl.tensor):
            tensors.append(value)
        elif bool(value) == decisive:
            return value
    return reduce(lambda x, y: getattr(x, method)(y), tensors) if tensors else value


def _extreme(name: str, *values: Any) -> Any:
    if any(isinstance(value, tl.tensor) for value in values):
        return reduce(getattr(tl, f"{name}imum"), values)
    return getattr(builtins, name)(*values)


def _range(arg1: Any, arg2: Any = None, step: Any = None, *_: Any, **__: Any) -> Iterator[Any]:
    start, stop = (0, arg1) if arg2 is None else (arg1, arg2)
    bounds = start, stop, 1 if step is None else step
    wide = any(isinstance(bound, tl.tensor) and bound.dtype.is_int64() for bound in bounds)
    return (_semantic.scalar_constant(i, tl.int64 if wide else tl.int32) for i in range(*bounds))


_rewritten: dict[Callable[..., Any], Callable[..., Any]] = {}
_BUILTINS = {
    "interpreter_semantic": _semantic,
    "range": _range,
    "min": partial(_extreme, "min"),
    "max": partial(_extreme, "max"),
    "__And__": partial(_logical, "logical_and", False),
    "__Or__": partial(_logical, "logical_or", True),
    "__Not__": lambda x: x.__not__() if isinstance(x, tl.tensor) else not x,
}
