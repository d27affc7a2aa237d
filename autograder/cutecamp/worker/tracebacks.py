"""Errors as the learner needs them: the root cause, and the line of their own that led to it."""

import linecache
import re
import traceback
from collections.abc import Callable, Iterable

from cutecamp.errors import Failure
from cutecamp.worker.diagnosis import causes, names

MAX_LENGTH = 2000
QUOTED_LENGTH = 600
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_ADVICE = {
    "MemoryError": "The answer went past the worker's memory limit.",
    "SystemExit": "An answer must return, not exit.",
    "stream is capturing": "Timing records the launcher into a CUDA graph, so it may not wait for "
    "the GPU: remove `synchronize`, `.item()` and prints of tensors.",
    "0 active drivers": "There is no GPU here, so this line can't run in the notebook. The "
    "answer's check stands in for one.",
}
_DSL_EXTRAS = re.compile(r"\n\s*(-->|suggestion:|= note:).*", re.DOTALL)


def describe(error: BaseException, labels: dict[str, str], advise: bool = True) -> str:
    chain = _chain(error)
    text = _headline(chain)[:MAX_LENGTH]
    lines = point_at(places(error, labels), labels)
    refused = any(isinstance(link, Failure) for link in chain)
    cause = None if refused or not advise else names.find(text, labels) or causes.find(text)
    for path, label in labels.items():
        text = text.replace(path, label)
    if cause is None:
        return "\n".join([text, *lines, *(advice for x, advice in _ADVICE.items() if x in text)])
    # The compilers' own suggestions are often beside the point, and ours has taken their place.
    said = " ".join(_DSL_EXTRAS.sub("", text).partition(". Triton kernels can only")[0].split())
    more = f"More on this: {causes.PAGE}#{cause.section}"
    return "\n".join([cause.words, *lines, f"The error was: {said[:QUOTED_LENGTH]}", more])


def places(error: BaseException, labels: dict[str, str]) -> list[tuple[str, int]]:
    """The paths and lines of the learner's own that led to an error, outermost first."""
    found = [place for link in _chain(error) for place in _places(link, labels)]
    return [place for place in found if place[0] in labels]


def _chain(error: BaseException) -> list[BaseException]:
    chain = [error]
    while (cause := chain[-1].__cause__) and cause not in chain:
        chain.append(cause)
    return chain


def point_at(
    frames: Iterable[tuple[str, int]],
    labels: dict[str, str],
    read_line: Callable[[str, int], str] = linecache.getline,
) -> list[str]:
    """The innermost few of these (path, line) pairs that are the learner's, outermost first."""
    own = list(dict.fromkeys(place for place in frames if place[0] in labels))
    return [
        f"  line {line} of {labels[path]}: {read_line(path, line).strip()}"
        for path, line in own[-3:]
    ]


def _headline(chain: list[BaseException]) -> str:
    for link in chain:
        if isinstance(link, Failure):
            return str(link)
        if "should be preprocessed" in str(link):  # The DSL calls this a bug of its own.
            return "the function should be preprocessed"
        if type(link).__name__.startswith("DSL"):  # These explain themselves, with suggestions.
            return _COLOUR.sub("", str(link)).strip()
    root = chain[-1]
    text = getattr(root, "error_message", None) or str(root)
    if text.startswith("CUDA error"):  # The rest is about debugging PyTorch itself.
        text = text.splitlines()[0]
    return f"{type(root).__name__}: {_COLOUR.sub('', text)}".strip()


def _places(error: BaseException, labels: dict[str, str]) -> list[tuple[str, int]]:
    found = [(f.filename, f.lineno or 0) for f in traceback.extract_tb(error.__traceback__)]
    # Triton's compiler never runs a kernel's Python; it counts lines from the kernel's `def`.
    source, line = getattr(error, "src", None), getattr(getattr(error, "node", None), "lineno", 0)
    if isinstance(source, str) and line:
        for path in labels:
            lines = [text.strip() for text in linecache.getlines(path)]
            if (first := source.splitlines()[0].strip()) in lines:
                found.append((path, lines.index(first) + line))
    elif type(error).__name__.startswith(("DSL", "MLIR", "Compiler")):  # These name theirs.
        text = _COLOUR.sub("", str(error))
        for path in labels:
            found += [(path, int(n)) for n in re.findall(rf'{re.escape(path)}"?:(\d+)', text)[:1]]
    return found
