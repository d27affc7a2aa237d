"""A bar for each contender of a race."""

from collections.abc import Mapping

from matplotlib.figure import Figure

from cutecamp_tools.figures import style


def draw(rates: Mapping[str, float], unit: str, baseline: str) -> Figure:
    """Slowest first, each labelled with its ratio to the contender named `baseline`."""
    if baseline not in rates:
        raise ValueError(f"There is no {baseline!r} among {list(rates)}.")
    names = sorted(rates, key=lambda name: (name == baseline, rates[name]))
    figure, axes = style.canvas(8.5, 0.36 * len(names) + 0.8)
    colours = [style.GREY if name == baseline else style.BLUE for name in names]
    bars = axes.barh(names, [rates[name] for name in names], color=colours)
    labels = [f"{rates[name]:,.0f}  ({rates[name] / rates[baseline]:.2f}×)" for name in names]
    axes.bar_label(bars, labels, padding=4, size=9)
    axes.set(xlabel=unit, xlim=(0, 1.22 * max(rates.values())))
    axes.invert_yaxis()
    return figure
