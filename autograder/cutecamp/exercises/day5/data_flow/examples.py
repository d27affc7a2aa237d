"""The examples of lab 5.2's exercises in plain Python."""

from collections.abc import Iterator
from itertools import product
from typing import TYPE_CHECKING

from numpy.random import Generator

from cutecamp.checks.function import Example
from cutecamp.errors import Picture

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CLUSTERS = ((1, 1), (2, 1), (1, 2), (4, 1), (4, 2), (2, 2), (2, 4), (1, 8))


def plan(cluster: tuple[int, int], rank: int) -> tuple[int, int, int]:
    """The masks of A and of B, and the number of blocks in either."""
    ranks, height = range(cluster[0] * cluster[1]), cluster[0]
    mask_a = sum(2**other for other in ranks if other % height == rank % height)
    mask_b = sum(2**other for other in ranks if other // height == rank // height)
    return mask_a, mask_b, (mask_a | mask_b).bit_count()


def multicast_examples(rng: Generator) -> Iterator[Example]:
    for cluster in CLUSTERS:
        for rank in range(cluster[0] * cluster[1]):
            a, b, _ = plan(cluster, rank)
            yield Example(
                "masks",
                (cluster, rank),
                (a, b),
                "Block (x, y) has rank x + cluster_m × y. A goes to the blocks with the same x, "
                "and B to those with the same y.",
                mistakes=(
                    (
                        (b, a),
                        "The two are swapped. Blocks with the same x have the same rows of A.",
                    ),
                    ((a - 2**rank, b - 2**rank), "The sender is one of the receivers."),
                ),
                draw=lambda _, at=(cluster, rank): _picture(*at),  # type: ignore[misc]
            )
    for cluster, consumers in product(CLUSTERS, (1, 2, 3)):
        readers = plan(cluster, 0)[2]
        yield Example(
            "empty_arrivals",
            (cluster, consumers),
            4 * consumers * readers,
            "One arrival from each consumer warp of each block in either mask.",
            mistakes=(
                (
                    4 * consumers * (readers + 1),
                    "The block itself is in both masks, and counts once.",
                ),
                (consumers * readers, "Every warp arrives, and a consumer has four."),
                (
                    4 * consumers * cluster[0] * cluster[1],
                    "A block in neither mask gets nothing from this one, and is not counted.",
                ),
            ),
        )
    for (height, width), tile in product(CLUSTERS, ((128, 256, 64), (192, 128, 32))):
        a, b = (rows * tile[2] * 2 for rows in tile[:2])
        asked = a // width + b // height
        yield Example(
            "stage_traffic",
            ((height, width), tile),
            (asked, a + b),
            "An element is 2 bytes. The cluster_n blocks in A's mask each ask for an equal slice "
            "of it, and the cluster_m blocks in B's mask likewise.",
            mistakes=(((asked, asked), "A full barrier counts what lands, whoever asked for it."),),
        )


def _picture(cluster: tuple[int, int], rank: int) -> Picture:
    def draw() -> "Figure":
        from cutecamp_tools.figures.day5.cluster_figures import multicast

        return multicast(cluster, rank)

    return draw


def descriptor_examples(rng: Generator) -> Iterator[Example]:
    places = [(1024, (128, 64), *at) for at in ((0, 0, 0), (0, 0, 3), (0, 64, 0), (2, 0, 0))]
    for tile_k, rows in product((64, 32, 16), (64, 128, 256)):
        base, stage, slab, k16 = map(int, rng.integers(0, (64, 4, rows // 64, tile_k // 16)))
        places.append((1024 * base, (rows, tile_k), stage, 64 * slab, k16))
    for place in places:
        base, (rows, tile_k), stage, row, k16 = place
        element = 16 * k16 + tile_k * row + tile_k * rows * stage
        start, mode = base + 2 * element, (64, 32, 16).index(tile_k) + 1
        fields = start // 16 + 2**16 + tile_k * 2**32 + mode * 2**62
        yield Example(
            "descriptor",
            place,
            fields,
            f"That is {fields:#018x}: start {start // 16}, leading 1, stride {tile_k} and mode "
            f"{mode}. `cluster_figures.descriptor(value)` draws the fields of yours.",
            mistakes=(
                (fields - 2**16, "The leading offset is unused here, and is set to 1."),
                (fields - (tile_k - tile_k // 8) * 2**32, "The stride is for eight rows, not one."),
                (fields - k16, "A step of 16 elements along K is 32 bytes."),
            ),
        )
