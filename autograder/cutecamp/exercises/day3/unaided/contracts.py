"""What the rehearsal is told of day 3's hunt and solo."""

import numpy as np

from cutecamp.exercises.day3.unaided.problems import rows_case, scores_case
from cutecamp.rehearsal.contract import Contract, Problem
from cutecamp.rehearsal.terms import Terms


def scale_rows() -> Contract:
    return Contract(
        entry="gemm",
        problems=(Problem("M = 139, N = 264, K = 8", rows_case("", (139, 264, 8)).arguments),),
        outputs=lambda a, b, scale: {"mD": scale[:, None] * a.times_transposed(b)},
    )


def _scores(q: Terms, k: Terms, scale: Terms) -> dict[str, Terms]:
    heads = [q[head].times_transposed(k[head]).cells for head in range(q.shape[0])]
    return {"mS": scale * Terms(np.stack(heads))}


def scores() -> Contract:
    tensors = scores_case("", (2, 131, 264), interleaved=True).arguments[:3]
    problem = Problem("H = 2, M = 131, N = 264", (*tensors, "scale"))
    return Contract(entry="scores", problems=(problem,), outputs=_scores)
