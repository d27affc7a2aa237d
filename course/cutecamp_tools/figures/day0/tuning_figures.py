"""Charts of lesson 0.2's and 0.3's measurements. Each takes what `cutecamp.measure` returned."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from cutecamp_tools.figures import style

Row = Mapping[str, Any]


def tile_sizes(data: Row) -> Figure:
    labels = [f"{row['tile']} × {row['tile']} tiles" for row in data["rows"]]
    return _beside_cublas(labels, data)


def configurations(data: Row) -> Figure:
    label = "{block_m} × {block_n} × {block_k}, warps {warps}, stages {stages}"
    return _beside_cublas([label.format(**row) for row in data["rows"]], data)


def waves(data: Row) -> Figure:
    tiles, times = ([row[key] for row in data["rows"]] for key in ("tiles", "microseconds"))
    figure, axes = style.canvas(7.5, 3.4)
    for wave in range(-(-max(tiles) // data["sms"])):
        first, last = wave * data["sms"], (wave + 1) * data["sms"]
        axes.axvspan(first, last, color=style.PALE, alpha=0.8 if wave % 2 == 0 else 0.25, lw=0)
        axes.text((first + last) / 2, 0.03 * max(times), f"wave {wave + 1}", ha="center")
    axes.plot([0, tiles[-1]], [0, times[-1]], "--", color=style.GREY, label="if time followed work")
    axes.plot(tiles, times, "o-", color=style.BLUE, label="measured")
    axes.set(xlabel=f"output tiles, on {data['sms']} SMs", ylabel="microseconds")
    axes.set(xlim=(0, None), ylim=(0, None))
    axes.legend(frameon=False, loc="upper left")
    return figure


def grouping(rows: Sequence[Row]) -> Figure:
    shapes = list(dict.fromkeys(tuple(row["shape"]) for row in rows))
    figure, _ = style.canvas(4.2 * len(shapes), 3, columns=len(shapes))
    for axes, shape in zip(figure.axes, shapes, strict=True):
        mine = [row for row in rows if tuple(row["shape"]) == shape]
        groups, tflops = [str(row["group_m"]) for row in mine], [row["tflops"] for row in mine]
        axes.bar_label(axes.bar(groups, tflops, color=style.BLUE), fmt="%.0f")
        b_megabytes = 2 * shape[1] * shape[2] / 2**20
        axes.set_title("{} × {} × {}: b is {:.0f} MB".format(*shape, b_megabytes), fontsize=10)
        axes.set(xlabel="GROUP_M", ylabel="TFLOP/s", ylim=(0, 1.1 * max(r["tflops"] for r in rows)))
    return figure


def _beside_cublas(labels: Sequence[str], data: Row) -> Figure:
    cublas = data["cublas_tflops"]
    tflops = [*(row["tflops"] for row in data["rows"]), cublas]
    figure, axes = style.canvas(8.5, 0.34 * len(tflops) + 0.8)
    bars = axes.barh([*labels, "cuBLAS"], tflops, color=[style.BLUE] * len(labels) + [style.GREY])
    axes.bar_label(bars, [f"{rate:.0f} ({rate / cublas:.2f}×)" for rate in tflops], padding=4)
    axes.set(xlabel="TFLOP/s at 4096³, FP16", xlim=(0, 1.2 * max(tflops)))
    axes.invert_yaxis()
    return figure
