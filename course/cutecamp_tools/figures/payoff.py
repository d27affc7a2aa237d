"""Where the CuTe DSL gains on Triton, from the GPU record."""

from typing import NamedTuple

from matplotlib.figure import Figure

from cutecamp_tools import record
from cutecamp_tools.figures import style


class Row(NamedTuple):
    work: str
    baseline: str
    triton: float
    """The speed of the course's best Triton kernel for this work, as a ratio to the baseline's."""
    cute: float


def rows() -> list[Row]:
    def speed(exercise: str) -> dict[str, float]:
        return dict(record.entry("exercises", exercise)["speed"])

    def best(*exercises: str) -> float:
        return max(speed(exercise)["ratio"] for exercise in exercises)

    short = record.entry("studies", "tile-library")["data"]["gemm"]["8192 × 8192 × 512"]
    attention = speed("attention-warp-specialized")
    awkward = record.entry("studies", "awkward-shapes")["data"]
    return [
        Row(
            "A square, 4096³",
            "cuBLAS",
            best("triton-matmul-tuned", "triton-matmul-tma", "triton-persistent"),
            best("gemm-assemble"),
        ),
        Row(
            "A short K, 8192×8192×512",
            "cuBLAS",
            short["cuBLAS"] / short["Triton, lab 6.1"],
            best("gemm-ping-pong"),
        ),
        Row(
            "Bias, GELU and a residual, 8192×8192×1024",
            "eager PyTorch",
            best("triton-bias-gelu-residual"),
            best("bias-gelu-residual"),
        ),
        Row(
            "Attention, 2×16×8192×128",
            "cuDNN",
            attention["baseline_seconds"] / speed("triton-attention")["seconds"],
            attention["ratio"],
        ),
        *(_awkward(work, times) for work, times in awkward.items()),
    ]


def _awkward(work: str, times: dict[str, float]) -> Row:
    triton = min(time for name, time in times.items() if name.startswith("Triton"))
    return Row(work, "cuBLAS", times["cuBLAS"] / triton, times["cuBLAS"] / times["linear"])


def draw() -> Figure:
    found = rows()
    figure, axes = style.canvas(8.5, 1.2 + 0.62 * len(found))
    series = {
        "Triton": (style.SKY, -0.19, [row.triton for row in found]),
        "CuTe DSL": (style.BLUE, 0.19, [row.cute for row in found]),
    }
    for name, (colour, shift, ratios) in series.items():
        places = [place + shift for place in range(len(found))]
        bars = axes.barh(places, ratios, 0.36, color=colour, label=f"the course's {name} kernel")
        ink = "white" if colour == style.BLUE else "black"
        axes.bar_label(bars, fmt="{:.2f}×", padding=-34, fontsize=9, color=ink)
    axes.axvline(1, color="black", linestyle="--", linewidth=1, zorder=0)
    axes.set_yticks(range(len(found)), [f"{row.work}\nbeside {row.baseline}" for row in found])
    axes.invert_yaxis()
    axes.set_xlabel(f"speed beside the baseline, in FP16, recorded on an {record.MAIN_CARD}")
    figure.legend(loc="outside lower right", ncols=2, frameon=False)
    return figure
