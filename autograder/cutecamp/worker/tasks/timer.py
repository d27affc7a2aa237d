"""The one timer behind the speed checks, `cutecamp bench` and the lessons' measurements.

Contenders are recorded into CUDA graphs, so Python's launch cost is left out and work on a side
stream is either joined or missing. Each call has its own copy of the operands, so none finds its
inputs in L2. Contenders take turns within a round, so all meet the same clock speeds.
"""

import math
import statistics
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

ROUNDS = 15
SAMPLE_SECONDS = 0.01
MAX_COPIES = 64

Contenders = Mapping[str, Callable[..., Any]]


class Race:
    def __init__(self, contenders: Contenders, argument_sets: Sequence[Sequence[Any]]) -> None:
        self._calls = len(argument_sets)
        self._argument_sets = argument_sets  # The graphs hold their addresses.
        try:
            self._graphs = {name: _capture(f, argument_sets) for name, f in contenders.items()}
        except Exception as error:
            # Ending a spoilt recording raises an error of its own, which names no line.
            if "previous error during capture" in str(error) and error.__context__:
                raise error.__context__ from error.__context__.__cause__
            raise

    def replay(self, name: str, times: int = 1) -> float:
        """Run one contender over every set of arguments. Returns the seconds for one call."""
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        for _ in range(times):
            self._graphs[name].replay()
        end.record()
        torch.cuda.synchronize()
        return float(start.elapsed_time(end)) / 1e3 / (times * self._calls)

    def rounds(self) -> dict[str, list[float]]:
        """Seconds per call for each contender in each round. A very slow field runs fewer."""
        passes = {name: max(self.replay(name) * self._calls, 1e-5) for name in self._graphs}
        count = ROUNDS if max(passes.values()) < 0.2 else 3
        seconds: dict[str, list[float]] = {name: [] for name in self._graphs}
        for number in range(count + 1):
            for name in list(self._graphs)[:: 1 if number % 2 else -1]:
                seconds[name].append(self.replay(name, math.ceil(SAMPLE_SECONDS / passes[name])))
        return {name: times[1:] for name, times in seconds.items()}  # Round 0 warms the clocks.


def copies_needed(arguments: Sequence[Any]) -> int:
    """Enough sets that twice the size of L2 passes between two uses of any one."""
    size = sum(value.nbytes for value in arguments if isinstance(value, torch.Tensor))
    l2 = torch.cuda.get_device_properties(torch.cuda.current_device()).L2_cache_size
    return min(math.ceil(2 * int(l2) / size) + 1, MAX_COPIES)


def median_seconds(contenders: Contenders, make: Callable[[], Sequence[Any]]) -> dict[str, float]:
    """Time each contender on arguments from `make`."""
    first = make()
    sets = [first, *(make() for _ in range(copies_needed(first) - 1))]
    rounds = Race(contenders, sets).rounds()
    return {name: statistics.median(times) for name, times in rounds.items()}


def _capture(
    function: Callable[..., Any], argument_sets: Sequence[Sequence[Any]]
) -> torch.cuda.CUDAGraph:
    function(*argument_sets[0])  # Compiling and tuning must not be recorded.
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The CUDA Graph is empty")  # The check says it better.
        with torch.cuda.graph(graph):
            for arguments in argument_sets:
                function(*arguments)
    return graph
