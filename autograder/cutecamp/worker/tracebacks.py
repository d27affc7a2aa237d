"""Errors as the learner needs them: the root cause, and the line of their own that led to it."""

import linecache
import re
import traceback
from collections.abc import Callable, Iterable

from cutecamp.errors import Failure

MAX_LENGTH = 2000
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_ADVICE = {
    "illegal memory access": "The kernel touched an address far outside its tensors. Check the "
    "masks or bounds tests, and that each index is multiplied by the right stride.",
    "misaligned address": "A wide load or store met an address that is not a multiple of its size.",
    "out of resource": "This configuration does not fit the card: use smaller blocks or fewer "
    "stages.",
    "MemoryError": "The answer went past the worker's memory limit.",
    "SystemExit": "An answer must return, not exit.",
    "stream is capturing": "Timing records the launcher into a CUDA graph, so it may not wait for "
    "the GPU: remove `synchronize`, `.item()` and prints of tensors.",
}


def describe(error: BaseException, labels: dict[str, str]) -> str:
    chain = [error]
    while (cause := chain[-1].__cause__) and cause not in chain:
        chain.append(cause)
    places = [place for link in chain for place in _places(link, labels)]
    text = _headline(chain)[:MAX_LENGTH]
    for path, label in labels.items():
        text = text.replace(path, label)
    advice = [advice for sign, advice in _ADVICE.items() if sign in text]
    return "\n".join([text, *point_at(places, labels), *advice])


def point_at(
    places: Iterable[tuple[str, int]],
    labels: dict[str, str],
    read_line: Callable[[str, int], str] = linecache.getline,
) -> list[str]:
    """The innermost few of these (path, line) pairs that are the learner's, outermost first."""
    own = list(dict.fromkeys(place for place in places if place[0] in labels))
    return [
        f"  line {line} of {labels[path]}: {read_line(path, line).strip()}"
        for path, line in own[-3:]
    ]


def _headline(chain: list[BaseException]) -> str:
    for link in chain:
        if isinstance(link, Failure):
            return str(link)
        if "should be preprocessed" in str(link):  # The DSL calls this a bug of its own.
            return (
                "`cutlass.range` and `range_constexpr` work only in a function marked `@cute.jit` "
                "or `@cute.kernel`. Mark this one, or use Python's `range`, which unrolls."
            )
        if type(link).__name__.startswith("DSL"):  # These explain themselves, with suggestions.
            return _COLOUR.sub("", str(link)).strip()
    root = chain[-1]
    text = getattr(root, "error_message", None) or str(root)
    if text.startswith("CUDA error"):  # The rest is about debugging PyTorch itself.
        text = text.splitlines()[0]
    return f"{type(root).__name__}: {_COLOUR.sub('', text)}".strip()


def _places(error: BaseException, labels: dict[str, str]) -> list[tuple[str, int]]:
    places = [(f.filename, f.lineno or 0) for f in traceback.extract_tb(error.__traceback__)]
    # Triton's compiler never runs a kernel's Python; it counts lines from the kernel's `def`.
    source, line = getattr(error, "src", None), getattr(getattr(error, "node", None), "lineno", 0)
    if isinstance(source, str) and line:
        for path in labels:
            lines = [text.strip() for text in linecache.getlines(path)]
            if (first := source.splitlines()[0].strip()) in lines:
                places.append((path, lines.index(first) + line))
    return places
