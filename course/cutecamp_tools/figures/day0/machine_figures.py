"""Pictures of a GPU: how a launch is divided, where data lives, and what an SM can hold."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from cutecamp_tools.cards import KB
from cutecamp_tools.figures import style
from cutecamp_tools.figures.boxes import arrow, box, label, sheet

WARP = 32
SECTOR_BYTES = 32
FLOAT_BYTES = 4


def launch(blocks: int, threads: int) -> Figure:
    """A grid, one of its blocks, and one of that block's warps."""
    figure, axes = sheet(9, 2.9)
    warps = -(-threads // WARP)
    rows = (
        ("a grid\nof blocks", [f"block {i}" for i in range(blocks)], style.BLUE, 10),
        ("a block\nof warps", [f"warp {i}" for i in range(warps)], style.ORANGE, 10),
        ("a warp\nof 32 threads", [str(i) for i in range(WARP)], style.GREEN, 8),
    )
    left, width = 1.3, 7.6
    for row, (title, names, colour, font) in enumerate(rows):
        top, each = 0.1 + 1.1 * row, width / len(names)
        label(axes, (left - 0.15, top + 0.25), title, "right")
        for i, name in enumerate(names):
            box(axes, (left + i * each, top), (each, 0.5), name, colour, font)
        if row + 1 < len(rows):
            for near, far in ((left, left), (left + each, left + width)):
                axes.plot((near, far), (top + 0.5, top + 1.1), ":", color=style.GREY)
    return figure


def masked_blocks(n: int, block: int) -> Figure:
    """The indices of each Triton program, and which of them the mask keeps."""
    programs = -(-n // block)
    figure, axes = sheet(9, 1.5)
    left, each = 1.3, 7.6 / (programs * block)
    label(axes, (left - 0.15, 0.65), "index", "right")
    label(axes, (left - 0.15, 1.15), f"index < {n}", "right")
    for program in range(programs):
        label(axes, (left + (program + 0.5) * block * each, 0.2), f"program {program}")
        for i in range(program * block, (program + 1) * block):
            colour = style.SERIES[program % 3]
            box(axes, (left + i * each, 0.4), (each, 0.5), str(i), colour)
            box(axes, (left + i * each, 0.9), (each, 0.5), str(i < n), colour if i < n else "white")
    return figure


def strided_copy(n: int, src_stride: int, dst_stride: int) -> Figure:
    """Where the elements of two strided vectors lie in memory."""
    figure, axes = sheet(9, 2.1)
    slots = n * max(src_stride, dst_stride)
    left, each = 1.3, 7.6 / slots
    for name, stride, top, caption in (("src", src_stride, 0.3, 0.15), ("dst", dst_stride, 1.4, 2)):
        label(axes, (left - 0.15, top + 0.22), f"memory at\n{name}_ptr", "right")
        for slot in range(slots):
            i, between = divmod(slot, stride)
            text, colour = ("", "white") if between or i >= n else (f"{name}[{i}]", style.BLUE)
            box(axes, (left + slot * each, top), (each, 0.45), text, colour)
            label(axes, (left + (slot + 0.5) * each, caption), f"+{slot}", font=9)
    for i in range(n):
        source, target = (left + (i * stride + 0.5) * each for stride in (src_stride, dst_stride))
        arrow(axes, (source, 0.75), (target, 1.4))
    return figure


def memory_levels(device: Mapping[str, Any]) -> Figure:
    """The memories of the card that the `device` study describes."""
    figure, axes = sheet(9, 3.7)
    registers = device["regs_per_multiprocessor"] * 4 // KB
    shared = device["shared_memory_per_multiprocessor"] // KB
    for left, number in ((0, 0), (3.8, device["multi_processor_count"] - 1)):
        box(axes, (left, 0), (3.2, 1.9))
        label(axes, (left + 1.6, 0.2), f"SM {number}", font=11)
        text = f"registers, {registers} KB\ndivided among the threads"
        box(axes, (left + 0.1, 0.4), (3, 0.6), text, style.GREEN)
        text = f"shared memory, {shared} KB\ndivided among the blocks"
        box(axes, (left + 0.1, 1.1), (2.2, 0.7), text, style.ORANGE)
        box(axes, (left + 2.3, 1.1), (0.8, 0.7), "L1\ncache", style.SKY)
        arrow(axes, (left + 1.6, 2.2), (left + 1.6, 1.9))
    label(axes, (3.5, 0.95), "…", font=16)
    box(axes, (0, 2.2), (7, 0.5), f"L2 cache, {device['L2_cache_size'] / KB**2:.0f} MB", style.SKY)
    text = f"global memory, {device['total_memory'] / KB**3:.0f} GB: where tensors live"
    box(axes, (0, 3), (7, 0.7), text, style.BLUE)
    arrow(axes, (3.5, 3), (3.5, 2.7))
    waits = {0.7: "none", 1.45: "tens of cycles", 2.45: "hundreds of cycles", 3.35: "hundreds more"}
    for y, wait in {0.2: "The wait for a read:", **waits}.items():
        label(axes, (7.2, y), wait, "left")
    return figure


def sectors(*strides: int) -> Figure:
    """The 32-byte sectors fetched when a warp's threads each read one FP32 value."""
    per_sector, shown = SECTOR_BYTES // FLOAT_BYTES, 64
    figure, axes = sheet(9, 0.85 * len(strides))
    each = 8.2 / shown
    for row, stride in enumerate(strides):
        wanted = {lane * stride for lane in range(WARP)}
        fetched = {element // per_sector for element in wanted}
        top, used = 0.85 * row, len(wanted) / (len(fetched) * per_sector)
        text = f"stride {stride}: {len(fetched)} sectors fetched, {used:.1%} of their bytes used"
        label(axes, (0, top + 0.15), text, "left")
        for element in range(shown):
            sector = element // per_sector
            spare = style.PALE if sector in fetched else "white"
            axes.barh(
                top + 0.5, each, 0.34, element * each + sector * 0.07,
                color=style.BLUE if element in wanted else spare, edgecolor=style.GREY, lw=0.5,
            )  # fmt: skip
        if max(wanted) >= shown:
            label(axes, (8.87, top + 0.5), "…", font=13)
    return figure


def coalescing(rows: Sequence[Mapping[str, float]]) -> Figure:
    """The `coalescing` study."""
    figure, axes = style.canvas(7, 2.8)
    speeds = [row["gb_per_second"] for row in rows]
    bars = axes.bar([str(row["stride"]) for row in rows], speeds, color=style.BLUE)
    axes.bar_label(bars, fmt="{:,.0f}")
    axes.set(xlabel="stride of the source, in FP32 elements", ylabel="useful GB/s")
    axes.margins(y=0.1)
    return figure


def residency(needs: Mapping[str, int], sm: Mapping[str, int]) -> Figure:
    """Blocks laid end to end along each of an SM's resources, until one of them runs out."""
    figure, axes = style.canvas(8.5, 2.6)
    fit = {name: sm[name] // need for name, need in needs.items()}
    resident = min(fit.values())
    for row, (name, need) in enumerate(needs.items()):
        share = 100 * need / sm[name]
        for block in range(fit[name]):
            colour = style.BLUE if block < resident else style.PALE
            axes.barh(row, share, 0.7, block * share, color=colour, edgecolor="white")
        axes.text(101, row, f"room for {fit[name]}", va="center")
    axes.set_yticks(range(len(needs)), list(needs))
    axes.invert_yaxis()
    axes.set(xlim=(0, 100), xlabel="% of one SM", title=f"{resident} blocks are resident")
    return figure
