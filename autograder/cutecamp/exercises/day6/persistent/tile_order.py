"""The check of a tile swizzle: it visits each cluster tile once, and does well in the L2 model."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from cutecamp.core.attempt import Attempt
from cutecamp.core.exercise import Check, Kind
from cutecamp.errors import Failure
from cutecamp.worker.references import in_worker
from cutecamp.worker.session import Session
from cutecamp_tools.models import l2_model, tile_orders
from cutecamp_tools.models.tile_orders import Order

with in_worker():
    from cutecamp.exercises.day6 import scheduler_tasks


@dataclass(frozen=True, kw_only=True)
class SwizzleCheck(Check):
    kind: ClassVar[Kind] = "correct"
    marks: tuple[tuple[tuple[int, int, int], float], ...]
    """Each (M, N, K), with the most that may be read, as a share of what row order reads."""

    def run(self, attempt: Attempt) -> str:
        grids = [(1, 1), (4, 4), (16, 16), (1, 7), (7, 1), (11, 5), (19, 23)]
        grids += attempt.rng.integers(1, 70, (30, 2)).tolist()
        found = []
        with attempt.session() as session:
            attempt.progress(f"walking {len(grids)} grids")
            for rows, columns in grids:
                _whole_order(session, rows, columns)
            for (m, n, k), mark in self.marks:
                rows, columns = m // l2_model.PATCH, n // l2_model.PATCH
                order = _whole_order(session, rows, columns)
                by_rows = l2_model.dram_bytes(tile_orders.bands(rows, columns, 1), k)
                share = l2_model.dram_bytes(order, k) / by_rows
                found.append(f"{share:.0%} at {m} × {n} × {k}")
                if share > mark:
                    raise Failure(
                        "Every cluster tile is visited once. But in the L2 model your order reads "
                        f"{found[-1]} of what row order does, and the mark is {mark:.0%}. Any "
                        f"{l2_model.WORKERS} consecutive positions should be nearly square.",
                        partial(_draw, "orders", {"your order": order}, l2_model.WORKERS),
                    )
        return (
            f"All {len(grids)} grids are covered once. Beside row order, the L2 model reads "
            f"{', '.join(found)}."
        )


def _whole_order(session: Session, rows: int, columns: int) -> Order:
    where = f"With {rows} rows and {columns} columns"
    try:
        order: Order = session.call(scheduler_tasks.order, rows=rows, columns=columns)
    except Failure as failure:
        raise Failure(f"{where}:\n{failure}") from None
    picture = partial(_draw, "coverage", order, rows, columns)
    for position, (row, column) in enumerate(order):
        if not (0 <= row < rows and 0 <= column < columns):
            raise Failure(
                f"{where}, position {position} is at {(row, column)}, outside the grid. Return "
                "the row first, and allow for a last band that is smaller than the others.",
                picture,
            )
    patch, count = Counter(order).most_common(1)[0]
    if count > 1:
        positions = [position for position, at in enumerate(order) if at == patch]
        raise Failure(f"{where}, positions {positions[:4]} all give {patch}.", picture)
    return order


def _draw(name: str, *arguments: Any) -> Any:
    from cutecamp_tools.figures.day6 import schedule_figures

    return getattr(schedule_figures, name)(*arguments)
