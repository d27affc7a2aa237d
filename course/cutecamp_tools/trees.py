"""Drawing an epilogue visitor tree. Data flows from the leaves at the bottom up to D."""

from dataclasses import dataclass
from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from cutecamp_kernels import evt
from cutecamp_kernels.evt.node import deduce
from cutecamp_kernels.evt.operands import describe
from cutecamp_tools.figures.style import GREY, ORANGE, PALE, SKY, YELLOW, canvas

_STORES = (evt.AuxStore, evt.RowReduction, evt.ColReduction, evt.ScalarReduction)
_COLOURS = {"load": SKY, "compute": YELLOW, "store": ORANGE, "your own": PALE}
_SHORT = {"Float32": "FP32", "Float16": "FP16", "BFloat16": "BF16"}
_INCHES_PER_LETTER = 0.085


@dataclass
class _Box:
    op: evt.Node
    inputs: list["_Box"]
    x: float
    level: int
    dtype: Any = None


def draw_tree(tree: evt.Node, /, **arguments: Any) -> Figure:
    """A shared subtree is drawn once. Given `evt.gemm`'s arguments, boxes show their types too."""
    boxes = _lay_out(tree)
    if arguments:
        given = {name: describe(name, value) for name, value in arguments.items()}
        signature = evt.Signature((None, None), given)
        for box in boxes:
            box.dtype = deduce(box.op, signature, [child.dtype for child in box.inputs])
    root = boxes[-1]
    left = min(box.x - _width(box.op) / 2 for box in boxes) - 0.4
    right = max(box.x + _width(box.op) / 2 for box in boxes) + 0.4
    figure, axes = canvas(right - left + 1.5, 0.95 * (root.level + 1) + 0.5)
    drawn: dict[int, Any] = {}
    for box in boxes:
        style = {"boxstyle": "round,pad=0.35", "fc": _COLOURS[_kind(box.op)], "ec": "black"}
        label = axes.text(box.x, box.level, _label(box), bbox=style, **_TEXT)
        drawn[id(box)] = label.get_bbox_patch()
        for position, child in enumerate(box.inputs):
            # An arrow that skips a level bends round whatever may lie between.
            skips = box.level - child.level > 1 and abs(box.x - child.x) < 1
            bend = skips * (0.55 if position else -0.55)
            ends = {"patchA": drawn[id(child)], "patchB": drawn[id(box)]}
            _arrow(axes, (child.x, child.level), (box.x, box.level), bend, **ends)
    top = root.x, root.level + 0.62
    _arrow(axes, (root.x, root.level), top, 0, patchA=drawn[id(root)])
    axes.text(*top, "D", ha="center", va="bottom", fontsize=11, weight="bold")
    axes.set(xlim=(left, right), ylim=(-0.45, root.level + 0.9))
    axes.set_axis_off()
    kinds = {_kind(box.op) for box in boxes}
    handles = [Patch(fc=fc, ec="black", label=k) for k, fc in _COLOURS.items() if k in kinds]
    figure.legend(handles=handles, loc="outside right upper", frameon=False)
    return figure


_TEXT: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": 9, "family": "monospace"}


def _lay_out(tree: evt.Node) -> list[_Box]:
    """Children before parents. Leaves stand side by side, and a parent above its children."""
    boxes: dict[evt.Node, _Box] = {}
    edge = 0.0

    def place(node: evt.Node) -> _Box:
        nonlocal edge
        if node not in boxes:
            op = getattr(node, "op", node) if hasattr(node, "children") else node
            inputs = [place(child) for child in getattr(node, "children", ())]
            level = 1 + max((child.level for child in inputs), default=-1)
            if inputs:
                x = sum(child.x for child in inputs) / len(inputs)
                for other in sorted(boxes.values(), key=lambda box: box.x):
                    room = (_width(op) + _width(other.op)) / 2
                    if other.level == level and abs(other.x - x) < room:
                        x = other.x + room
            else:
                x, edge = edge + _width(op) / 2, edge + _width(op)
            boxes[node] = _Box(op, inputs, x, level)
        return boxes[node]

    place(tree)
    # Each leaf moves up to just below its lowest user, so that arrows stay short.
    for leaf in (box for box in boxes.values() if not box.inputs):
        users = [box.level for box in boxes.values() if any(x is leaf for x in box.inputs)]
        level = min(users, default=1) - 1
        others = (box for box in boxes.values() if box.level == level and box is not leaf)
        if all(abs(b.x - leaf.x) >= (_width(b.op) + _width(leaf.op)) / 2 - 0.01 for b in others):
            leaf.level = level
    return list(boxes.values())


def _lines(op: evt.Node) -> list[str]:
    name, _, fields = str(op).removesuffix(")").partition("(")
    return [name, fields] if fields else [name]


def _label(box: _Box) -> str:
    if box.dtype is None:
        return "\n".join(_lines(box.op))
    name = box.dtype.__name__
    return "\n".join([*_lines(box.op), f"→ {_SHORT.get(name, name)}"])


def _width(op: evt.Node) -> float:
    return _INCHES_PER_LETTER * max(map(len, _lines(op))) + 0.35


def _kind(op: evt.Node) -> str:
    if isinstance(op, evt.Compute):
        return "compute"
    if isinstance(op, _STORES):
        return "store"
    return "load" if type(op).__module__ == evt.AccFetch.__module__ else "your own"


def _arrow(axes: Any, start: Any, end: Any, bend: float, **ends: Any) -> None:
    style = {"arrowstyle": "-|>", "color": GREY, "lw": 1.4, "connectionstyle": f"arc3,rad={bend}"}
    axes.annotate("", end, start, arrowprops=style | ends, zorder=4)
