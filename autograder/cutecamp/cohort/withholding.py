"""Which files of the packages a handout leaves out, because they would give an answer away.

Such a file joins the handout only when a released day can't do without it. That is read from the
imports of the day's notebooks and checks. Studies don't count: a lesson falls back on the record.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from cutecamp.core import content, imports
from cutecamp.core.imports import LIBRARY

ANSWERED_BY = {
    "layout-coalesce": "cutecamp_tools.algebra.coalesce",
    "layout-complement": "cutecamp_tools.algebra.complement",
    "layout-composition": "cutecamp_tools.algebra.composition",
    "gemm-mma": "cutecamp_kernels.ampere.gemm_mma",
    "gemm-cp-async": "cutecamp_kernels.ampere.mainloop",
    "epilogue-tma-store": "cutecamp_kernels.hopper.epilogue",
    "tree-in-the-gemm": "cutecamp_kernels.evt.node",
    "type-deduction": "cutecamp_kernels.evt.compute",
    "activations": "cutecamp_kernels.evt.activations",
    "load-nodes": "cutecamp_kernels.evt.loads",
    "store-nodes": "cutecamp_kernels.evt.stores",
    "shared-subtrees": "cutecamp_kernels.evt.tree",
    "stream-k-partition": "cutecamp_kernels.hopper.partition",
    "gemm-stream-k": "cutecamp_kernels.hopper.stream_k",
    "gemm-assemble": "cutecamp_kernels.hopper.kernel",
    "gemm-ping-pong": "cutecamp_kernels.hopper.ping_pong",
    "gemm-final": "cutecamp_kernels.hopper.batched",
    "attention-warp-specialized": "cutecamp_kernels.fused_attention.kernel",
    "gemm-fp8": "cutecamp_kernels.hopper.fp8",
    "shared-tile": "cutecamp_kernels.tiles.shared",
    "register-tile": "cutecamp_kernels.tiles.registers",
    "tile-ops": "cutecamp_kernels.tiles.ops",
    "tile-gemm": "cutecamp_kernels.tiles.gemm",
    "rms-norm": "cutecamp_kernels.rows.rms_norm",
    "solo-rope": "cutecamp_kernels.rows.rotary",
    "gemm-swiglu": "cutecamp_kernels.tuned.gated",
    "decode-split-keys": "cutecamp_kernels.fused_attention.merge",
    "attention-backward-warp-specialized": "cutecamp_kernels.attention_gradients.kernel",
}
"""For an exercise, the module from which most of its answer can be copied."""

_OPERATORS = {7: ("linear", "attention"), 8: ("rms_norm", "cross_entropy", "swiglu", "llama")}
"""A day brings the operators that its lessons are about, whether or not a cell imports them."""
_FROM_IMPORT = re.compile(r"from\s+(cutecamp[\w.]*)\s+import\s+(\([^)]*\)|.*)")
_DOTTED = re.compile(r"\bcutecamp_(?:kernels|tools)(?:\.\w+)+")


def left_out(days: Collection[int], own: Iterable[Path] = ()) -> frozenset[str]:
    """Paths within a wheel, such as `cutecamp_kernels/tiles/ops.py`.

    `own` are the instructor's notebooks and modules that the handout holds.
    """
    withheld = set(ANSWERED_BY.values()) - _needed(days, own)
    # What can't be imported without them goes too, so that the library sees which operators it has.
    library = (module for module in imports.files() if module.startswith(f"{LIBRARY}."))
    withheld |= {module for module in library if imports.reached([module]) & withheld}
    return frozenset(imports.files()[module][0] for module in withheld)


def given_away(days: Collection[int]) -> list[str]:
    """The exercises whose answers the handout for these days still holds."""
    needed = _needed(days, ())
    return [exercise for exercise, module in ANSWERED_BY.items() if module in needed]


def _needed(days: Collection[int], own: Iterable[Path]) -> set[str]:
    course = content.ROOT / "course"
    paths = [*own, *course.glob("*.ipynb"), *course.glob("reference/*.ipynb")]
    checks: list[str] = []
    for day in days:
        paths += content.ROOT.glob(f"course/day{day}/*.ipynb")
        paths += content.ROOT.glob(f"exercises/day{day}/*.ipynb")
        checks += (m for m in imports.files() if m.startswith(f"cutecamp.exercises.day{day}."))
    named = [name for path in paths for name in _named_in(path)]
    named += (f"{LIBRARY}.{name}" for day in days for name in _OPERATORS.get(day, ()))
    return imports.reached(
        [*named, *(module for module in checks if not module.endswith("studies"))]
    )


def _named_in(path: Path) -> Iterator[str]:
    """Cells need not be Python as they stand, and a lesson names what it shows in a string."""
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".ipynb":
        cells = json.loads(text)["cells"]
        text = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    yield from _DOTTED.findall(text)
    for module, names in _FROM_IMPORT.findall(text):
        yield from (f"{module}.{name}" for name in re.findall(r"\w+", names))
