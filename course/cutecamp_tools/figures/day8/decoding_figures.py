"""Pictures of decoding: its bytes, the cache and its splits, the two causal masks and the pages."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from cutecamp_tools.cards import CARDS
from cutecamp_tools.figures import style
from cutecamp_tools.figures.boxes import arrow, box, label, sheet, tint

_CARD = CARDS["H100"]
_SPLIT_COLOURS = (style.SKY, style.ORANGE, style.GREEN, style.PURPLE)


def step_bounds(weights: float, per_token: float, loads: Sequence[tuple[int, int]]) -> Figure:
    """The least time for one step on each (sequences, tokens of each), from the bytes read."""
    figure, axes = style.canvas(9, 0.42 * len(loads) + 1.1)
    names = [f"{sequences} × {tokens:,} tokens" for sequences, tokens in loads]
    first = weights / _CARD["bandwidth"] * 1e3
    caches = [n * tokens * per_token / _CARD["bandwidth"] * 1e3 for n, tokens in loads]
    axes.barh(names, first, 0.65, color=tint(style.GREY, 0.7), label="the weights")
    bars = axes.barh(names, caches, 0.65, first, color=style.BLUE, label="the KV cache")
    texts = [f"{first + x:.1f} ms, {x / (first + x):.0%} cache" for x in caches]
    axes.bar_label(bars, texts, padding=4, size=9)
    axes.set(xlim=(0, 1.25 * (first + max(caches))))
    axes.set_xlabel("a bound: milliseconds to read them once, at an H100's 3.35 TB/s")
    axes.invert_yaxis()
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    return figure


def heads_as_rows(group: int = 4) -> Figure:
    """One key head's group, as a tile for each head and as one tile."""
    figure, axes = sheet(9.6, 3.3)
    label(axes, (2.3, 0.12), f"a tile for each head: the cache is read {group} times")
    label(axes, (7.3, 0.12), "heads as rows: it is read once")
    height = 2.8 / group
    for head in range(group):
        top = 0.4 + head * height
        box(axes, (0.1, top), (1.0, height - 0.1), "\npadding", font=8)
        box(axes, (0.1, top), (1.0, 0.19), f"head {head}", style.ORANGE, 8)
        label(axes, (1.3, top + height / 2 - 0.05), "×", font=14)
        box(axes, (1.5, top), (3.0, height - 0.1), "the key head's K and V", style.SKY)
    box(axes, (5.1, 1.0), (1.0, 0.19 * group + 0.7))
    label(axes, (5.6, 1.35 + 0.19 * group), "padding", font=8)
    for head in range(group):
        box(axes, (5.1, 1.0 + 0.19 * head), (1.0, 0.19), f"head {head}", style.ORANGE, 8)
    label(axes, (6.3, 1.7), "×", font=14)
    box(axes, (6.5, 1.4), (3.0, height - 0.1), "the key head's K and V", style.SKY)
    return figure


def splits(length: int = 940, count: int = 3, backwards: bool = False) -> Figure:
    """One key head's cache in blocks of 128, dealt to `count` splits from its start or its end."""
    block, room, blocks = 128, 1280, -(-length // 128)
    if not (0 < length <= room and count > 0):
        raise ValueError(f"The length must be from 1 to {room}, with at least one split.")
    each, left, inch = -(-blocks // count), 1.0, 8.4 / room
    figure, axes = sheet(9.6, 3.5)
    box(axes, (left, 0.3), (length * inch, 0.4), f"{length} keys" * (length > 120), style.GREY)
    if length < room:
        spare = "not yet written" * (room - length > 180)
        box(axes, (left + length * inch, 0.3), ((room - length) * inch, 0.4), spare, "white")
    label(axes, (left, 0.12), "key 0", "left", 9)
    label(axes, (0.0, 0.5), "the cache", "left")
    width = min(8.4 / count, 2.2)
    for split in range(count):
        colour = _SPLIT_COLOURS[split % len(_SPLIT_COLOURS)]
        mine = range(split * each, min((split + 1) * each, blocks))
        starts = [length - (i + 1) * block if backwards else i * block for i in mine]
        for start in starts:
            box(axes, (left + start * inch, 0.9), (block * inch, 0.4), colour=colour)
            for low, high in ((start, 0), (length, start + block)):
                if low < high:
                    corner, size = (left + low * inch, 0.9), ((high - low) * inch, 0.4)
                    axes.add_patch(Rectangle(corner, *size, fc="white", ec="black", hatch="///"))
        place = count - 1 - split if backwards else split
        middle = left + (place + 0.5) * width
        text = "out, log-sum-exp" if starts else "0, −∞"
        shown = f"split {split}\n{text}" if count <= 6 or not starts else f"split {split}"
        box(axes, (middle - width / 2 + 0.05, 1.85), (width - 0.1, 0.55), shown, colour, 9)
        if starts:
            arrow(axes, (left + (float(np.mean(starts)) + block / 2) * inch, 1.3), (middle, 1.85))
        arrow(
            axes, (middle, 2.4), (left + count * width / 2 + (place - count / 2 + 0.5) * 0.2, 3.0)
        )
    box(axes, (left + count * width / 2 - 1.1, 3.0), (2.2, 0.42), "merge: a second kernel")
    label(axes, (9.4, 3.2), "hatched: masked places in a block", "right", 9)
    return figure


def alignments(queries: int = 3, length: int = 9) -> Figure:
    """What `queries` new tokens see of `length` keys, the last of which are their own."""
    figure, panels = style.canvas(9.6, 2.5, columns=2)
    colours = ListedColormap([tint("white"), tint(style.SKY, 0.8)])
    for axes, (name, lead) in zip(
        panels, {"upper left": 0, "lower right": length - queries}.items(), strict=True
    ):
        seen = np.tri(queries, length, lead)
        axes.pcolormesh(seen, cmap=colours, vmin=0, vmax=1, edgecolors=style.GREY, lw=0.6)
        own = np.arange(queries)
        axes.plot(own + length - queries + 0.5, own + 0.5, "o", color="black")
        axes.set_xticks(np.arange(length) + 0.5, range(length))
        axes.set_yticks(own + 0.5, [f"query {i}" for i in own])
        axes.set(xlabel="key", aspect="equal", ylim=(queries, 0))
        axes.set_title(name, loc="left")
    marks = [Patch(fc=colours(1), ec=style.GREY), *axes.lines]
    names = ["seen", "the token's own key"]
    figure.legend(marks, names, loc="outside upper right", ncols=2, frameon=False)
    return figure


def pages(tables: Sequence[Sequence[int]], lengths: Sequence[int], page_size: int) -> Figure:
    """Each sequence's page table, over the pool that they share."""
    count, width = max(map(max, tables)) + 2, 0.95
    figure, axes = sheet(1.0 + count * width, 2.7)
    for page in range(count):
        label(axes, (0.9 + (page + 0.5) * width, 2.55), f"page {page}", font=9)
        box(axes, (0.9 + page * width + 0.04, 1.9), (width - 0.08, 0.45), "free", "white", 9)
    label(axes, (0.0, 0.75), "page\ntables", "left")
    label(axes, (0.0, 2.12), "the pool", "left")
    left, slot = 0.94, (width - 0.08) / page_size
    for number, (table, length) in enumerate(zip(tables, lengths, strict=True)):
        colour = _SPLIT_COLOURS[number % len(_SPLIT_COLOURS)]
        label(axes, (left, 0.3), f"sequence {number}: {length} keys", "left")
        for entry, page in enumerate(table):
            box(axes, (left + 0.55 * entry, 0.55), (0.55, 0.4), str(page), colour)
            arrow(axes, (left + 0.55 * (entry + 0.5), 0.95), (0.9 + (page + 0.5) * width, 1.9))
            for i, key in enumerate(range(entry * page_size, (entry + 1) * page_size)):
                corner, used = (0.94 + page * width + i * slot, 1.9), key < length
                face = tint(colour) if used else style.PALE
                axes.add_patch(Rectangle(corner, slot, 0.45, fc=face, ec=style.GREY, zorder=4))
                axes.text(
                    corner[0] + slot / 2, 2.14, str(key) if used else "?",
                    ha="center", va="center", size=8, zorder=5,
                )  # fmt: skip
        left += count * width / len(tables)
    return figure


def by_splits(results: Mapping[str, Mapping[str, float]]) -> Figure:
    """The `decode-splits` study."""
    figure, axes = style.canvas(8.5, 3.6)
    for (shape, rates), colour, marker in zip(results.items(), style.SERIES, "os", strict=False):
        counts = sorted(int(name) for name in rates if name != "copy")
        axes.plot(counts, [rates[str(n)] for n in counts], f"{marker}-", color=colour, label=shape)
    copy = max(rates["copy"] for rates in results.values())
    axes.axhline(copy, color=style.GREY, ls="--", label="a plain copy of as many bytes")
    axes.set_xscale("log", base=2)
    axes.set_xticks(counts, counts)
    axes.set(xlabel="splits", ylabel="GB/s", ylim=(0, None))
    figure.legend(loc="outside upper right", ncols=3, frameon=False)
    return figure
