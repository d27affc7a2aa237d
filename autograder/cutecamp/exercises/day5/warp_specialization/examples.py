"""The examples of lab 5.1's exercises in plain Python."""

from collections.abc import Iterator
from itertools import product

from numpy.random import Generator

from cutecamp.checks.function import Example

KB = 1024


def job_examples(rng: Generator) -> Iterator[Example]:
    for tile_m, consumers in ((64, 1), (128, 2), (128, 1), (192, 3), (256, 2), (256, 1), (256, 4)):
        for warp in range(4):
            hint = "Warp 0 loads. The rest of the producer warpgroup has nothing to do."
            yield Example("warp_job", (warp, tile_m, consumers), "idle" if warp else "load", hint)
        rows, strips = tile_m // consumers, range(0, tile_m, 16)
        for warp in range(4, 4 + 4 * consumers):
            consumer, within = warp // 4 - 1, warp % 4
            held = [top for top in strips if top // rows == consumer and top % 64 // 16 == within]
            in_one_run = list(strips)[(warp - 4) * len(held) :][: len(held)]
            yield Example(
                "warp_job",
                (warp, tile_m, consumers),
                held,
                "A consumer has `tile_m // consumers` rows, and needs a WGMMA for every 64.",
                mistakes=(
                    ([top + rows for top in held], "Warps 4 to 7 are consumer 0, not 1."),
                    (in_one_run, "Each WGMMA deals its own 64 rows to the four warps, 16 to each."),
                ),
            )


def register_examples(rng: Generator) -> Iterator[Example]:
    blocks = ((2, 1), (1, 2), (3, 1), (2, 2), (4, 1), (1, 3))
    for (consumers, per_sm), producer in product(blocks, (40, 24, 32, 56)):
        groups, counts = 1 + consumers, range(24, 257, 8)
        start = max(count for count in counts if count * 128 * groups * per_sm <= 65536)

        def most(pool: int, producer: int = producer, consumers: int = consumers) -> int:
            return max(n for n in range(24, 257, 8) if producer + consumers * n <= pool)

        yield Example(
            "consumer_registers",
            (consumers, per_sm, producer),
            most(groups * start),
            f"Each of the {groups} warpgroups starts with {start} a thread. `producer` is what "
            "the producer keeps, and the consumers share the rest.",
            mistakes=(
                ((groups * start - producer) // consumers, "A count is a multiple of 8."),
                (most(512 // per_sm), "A block can only trade what it was given at launch."),
                (most(512), "The blocks on an SM share its registers."),
            ),
        )
    for rows, registers in product((128, 64, 192), (168, 232, 216, 160, 112, 80)):
        fit = [n for n in range(8, 513, 8) if rows * n <= 128 * (registers - 40)]
        yield Example(
            "widest_tile",
            (rows, registers),
            max(n for n in fit if n <= 256),
            "The accumulator is rows × tile_n FP32 numbers over 128 threads, SPARE registers "
            "stay free, and tile_n is a multiple of 8.",
            mistakes=((fit[-1], "A WGMMA is at most 256 wide."),),
        )


def stage_examples(rng: Generator) -> Iterator[Example]:
    problems = [
        ((128, 256, 64), 2, 32 * KB, 1),
        ((128, 128, 64), 2, 16 * KB, 2),
        ((128, 256, 128), 1, 0, 1),
        ((128, 256, 64), 2, 36 * KB - 128, 1),
        ((128, 128, 64), 2, 17 * KB + 512, 2),
        ((128, 256, 64), 2, 35 * KB, 1),
        ((128, 128, 64), 2, 17 * KB - 40, 2),
        ((128, 128, 64), 2, 17 * KB - 48, 2),
        ((128, 256, 64), 2, 35 * KB - 64, 1),
        ((128, 256, 64), 2, 35 * KB - 63, 1),
        ((256, 256, 128), 2, 128 * KB, 2),
    ]
    for _ in range(30):
        m, n, k, itemsize, kilobytes, blocks = map(int, rng.integers(1, (5, 33, 5, 3, 65, 4)))
        problems.append(((64 * m, 8 * n, 32 * k), itemsize, kilobytes * KB, blocks))
    for problem in problems:
        yield Example(
            "stages_that_fit",
            problem,
            _count(*problem),
            "A stage is a tile of A and one of B. Every block has its own stages and epilogue, "
            "and the answer is never below 0.",
            mistakes=(
                (_count(*problem, barriers=0), "Each stage also has two mbarriers, of 8 bytes."),
                (_count(*problem, reserved=0), "The system keeps 1 KB for each block."),
            ),
        )


def _count(
    tile: tuple[int, int, int],
    itemsize: int,
    epilogue: int,
    blocks: int,
    reserved: int = KB,
    barriers: int = 16,
) -> int:
    stage, stages = (tile[0] + tile[1]) * tile[2] * itemsize + barriers, 0
    while blocks * (reserved + epilogue + (stages + 1) * stage) <= 228 * KB:
        stages += 1
    return stages


def state_examples(rng: Generator) -> Iterator[Example]:
    for stages, producer in product((2, 3, 4, 1), (False, True)):
        index, phase = 0, int(producer)
        for step in range(3 * stages + 1):
            hint = "The phase flips when the index wraps round, and at no other time."
            if step == 0:
                hint = "The consumer starts on phase 0, and the producer on phase 1."
            yield Example("state_at", (step, stages, producer), (index, phase), hint)
            index, phase = (index + 1, phase) if index + 1 < stages else (0, 1 - phase)
    for _ in range(20):
        stages, k_blocks, first = map(int, rng.integers((2, 1, 0), (7, 20, 15)))
        released = [min(first + int(lead), k_blocks) for lead in rng.integers(0, 3, 4)]
        allowed = [k for k in range(k_blocks) if all(k - stages < count for count in released)]
        yield Example(
            "loads_issued",
            (released, stages, k_blocks),
            len(allowed),
            "K block k needs the stage of K block k − stages, which every warp must have released.",
            mistakes=((min(released) + stages, "The producer stops after the last K block."),),
        )
