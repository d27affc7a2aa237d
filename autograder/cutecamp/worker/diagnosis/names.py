"""Names that are missing, misspelled, or from an older version of a compiler."""

import ast
import difflib
import inspect
import linecache
import re
import sys
from collections.abc import Iterable, Iterator

from cutecamp.worker.diagnosis.causes import NAMES, TRACING, TRITON, Cause

DROPPED = {
    "cute.make_fragment": "`cute.make_rmem_tensor`",
    "arch.ProxyKind": 'a string: `cute.arch.fence_proxy("async.shared", space="cta")`',
    "arch.SharedSpace": 'a string: `cute.arch.fence_proxy("async.shared", space="cta")`',
    "language.libdevice": "`from triton.language.extra import libdevice`",
    "language._experimental_make_tensor_descriptor": "`tl.make_tensor_descriptor`",
    "language._experimental_descriptor_load": "a descriptor's own `.load`",
    "language._experimental_descriptor_store": "a descriptor's own `.store`",
}
"""Each name after the last part of its module's, and what to write in its place."""
DEPRECATED = {
    "utils.SmemAllocator": "`cutlass.memory.SmemAllocator`",
    "utils.get_smem_capacity_in_bytes": "`cutlass.memory.get_smem_capacity_in_bytes`",
    "utils.LayoutEnum": "`cutlass.tensor_utils.LayoutEnum`",
    "utils.TensorMapManager": "`cutlass.tensor_utils.TensorMapManager`",
    "utils.TensorMapUpdateMode": "`cutlass.tensor_utils.TensorMapUpdateMode`",
    "utils.PersistentTileSchedulerParams": "a scheduler of your own",
    "utils.StaticPersistentRuntimeTileScheduler": "a scheduler of your own",
    "utils.print_latex": "`cute.viz.print_latex`",
    "utils.print_latex_tv": "`cute.viz.print_latex_tv`",
    "warpgroup.OperandMajorMode": "`cute.nvgpu.OperandMajorMode`",
    "cpasync.LoadCacheMode": "`cute.nvgpu.LoadCacheMode`",
    "arch.warpgroup_reg_alloc": "`cute.arch.setmaxregister_increase`",
    "arch.warpgroup_reg_dealloc": "`cute.arch.setmaxregister_decrease`",
    "arch.exp": "`cute.math.exp` with `fastmath=True`",
    "arch.exp2": "`cute.math.exp2` with `fastmath=True`",
    "cute.FastDivmodDivisor": "`cute.FastDivmodDivisorV2`",
    "cute.fast_divmod_create_divisor": "`cute.fast_divmod_create_divisor_v2`",
    "cutlass.range_dynamic": "plain `range`",
    "cutlass.dynamic_expr": "the bare expression",
}
_IMPORTS = {
    "np": "import numpy as np",
    "tl": "import triton.language as tl",
    "cute": "import cutlass.cute as cute",
    "sm90": "import cutlass.utils.hopper_helpers as sm90",
    "libdevice": "from triton.language.extra import libdevice",
    "TensorDescriptor": "from triton.tools.tensor_descriptor import TensorDescriptor",
    **{name: f"import {name}" for name in ("numpy", "torch", "triton", "cutlass")},
    **{name: f"from cutlass.cute.nvgpu import {name}" for name in ("cpasync", "warpgroup")},
    **{name: f"from cutlass import {name}" for name in ("Float16", "Float32", "Int32", "Int64")},
}
_UNSEEN = (
    "A check sees only the answer's cell and the `%%helpers` cells, not what a plain cell has "
    "imported or defined."
)


def find(message: str, paths: Iterable[str]) -> Cause | None:
    """The cause of an error about a name. `paths` are the learner's files."""
    if found := re.search(r"NameError\b.*?(\w+)'? is not defined", message):
        return _undefined(found[1], paths)
    found = re.search(r"Cannot access global variable (\w+)", message)
    if found and any(isinstance(x, ast.FunctionDef) and x.name == found[1] for x in _nodes(paths)):
        return Cause(TRITON, f"A kernel can call `{found[1]}` only if it is marked `@triton.jit`.")
    for pattern in (
        r"module '(?P<module>[\w.]+)' has no attribute '(?P<name>\w+)'",
        r"cannot import name '(?P<name>\w+)' from '(?P<module>[\w.]+)'",
    ):
        if (found := re.search(pattern, message)) and re.match("cutlass|triton", found["module"]):
            return Cause(NAMES, _missing(found["module"], found["name"]))
    return None


def deprecations(tree: ast.Module, label: str) -> Iterator[str]:
    """A note for each name that still compiles, but that a later DSL will drop."""
    used: dict[str, int] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name | ast.Attribute):
            used.setdefault(_key(ast.unparse(node.value), node.attr), node.lineno)
        elif isinstance(node, ast.ImportFrom) and (node.module or "").startswith("cutlass"):
            used |= {_key(node.module or "", alias.name): node.lineno for alias in node.names}
    for name, line in used.items():
        if name in DEPRECATED:
            now = DEPRECATED[name]
            yield f"Line {line} of {label}: the DSL has deprecated `{name}`. Use {now}."


def _key(module: str, name: str) -> str:
    return f"{module.rpartition('.')[2]}.{name}"


def _nodes(paths: Iterable[str]) -> list[ast.AST]:
    trees = [ast.parse("".join(linecache.getlines(path))) for path in paths]
    return [node for tree in trees for node in ast.walk(tree)]


def _undefined(name: str, paths: Iterable[str]) -> Cause:
    nodes = _nodes(paths)
    assigned = {x.id for x in nodes if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)}
    if name in assigned:
        return Cause(
            TRACING,
            f"`{name}` has no value here. It is assigned only later, in another function, or in a "
            "branch or a loop. In a kernel, what is first assigned in those stays there. Give it "
            "a value before.",
        )
    line = _IMPORTS.get(name) or (name in sys.stdlib_module_names and f"import {name}")
    if line:
        return Cause(NAMES, f"`{name}` is not imported. {_UNSEEN} Add `{line}` to this cell.")
    known = assigned | {node.arg for node in nodes if isinstance(node, ast.arg)}
    known |= {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    advice = f"Import or define it in this cell, or in a `%%helpers` cell.{_nearest(name, known)}"
    return Cause(NAMES, f"`{name}` is not defined. {_UNSEEN} {advice}")


def _missing(module: str, name: str) -> str:
    if now := DROPPED.get(_key(module, name)):
        return f"`{module}.{name}` is from an older version, and has been dropped. Use {now}."
    libdevice = sys.modules.get("triton.language.extra.libdevice")
    if module.startswith("triton.language") and inspect.isfunction(getattr(libdevice, name, None)):
        return (
            f"`tl` has no `{name}`, but libdevice has. After `{_IMPORTS['libdevice']}`, write "
            f"`libdevice.{name}`."
        )
    return f"`{module}` has no `{name}`.{_nearest(name, dir(sys.modules.get(module)))}"


def _nearest(name: str, names: Iterable[str]) -> str:
    return "".join(f" Did you mean `{x}`?" for x in difflib.get_close_matches(name, list(names), 1))
