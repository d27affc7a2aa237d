"""Layout algebra in a worker: the learner's plain Python, or the real DSL as its oracle.

A `Layout` travels as a dictionary, since a tuple already means a shape or a by-mode tiler.
"""

from typing import Any

from cutecamp.worker import job
from cutecamp.worker.tasks.functions import without_numpy
from cutecamp_tools.layouts import Layout, plain


def pack(value: Any) -> Any:
    if isinstance(value, Layout):
        return {"shape": value.shape, "stride": value.stride}
    return tuple(map(pack, value)) if isinstance(value, tuple) else value


def unpack(value: Any, make: Any = Layout) -> Any:
    if isinstance(value, dict):
        return make(value["shape"], stride=value["stride"])
    return tuple(unpack(item, make) for item in value) if isinstance(value, tuple) else value


def ask_answer(function: str, arguments: tuple[Any, ...]) -> Any:
    return without_numpy(pack(getattr(job.answer, function)(*unpack(arguments))))


def ask_dsl(calls: list[tuple[str, tuple[Any, ...]]]) -> list[Any]:
    """What `cute`'s function of each name returns. One trace serves all the calls."""
    import cutlass.cute as cute

    results = []

    def evaluate() -> None:
        for function, packed in calls:
            arguments = unpack(packed, cute.make_layout)
            if function == "offset":
                shape, stride, coordinate = arguments
                results.append(cute.make_layout(shape, stride=stride)(coordinate))
            elif function == "flatten":
                results.append(cute.flatten(arguments))
            else:
                results.append(pack(plain(getattr(cute, function)(*arguments))))

    @cute.jit
    def trace() -> None:
        evaluate()

    with job.compiling():
        trace()
    return results
