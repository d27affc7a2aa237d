"""Rejoining a graded cell that was split in two, without taking in the scratch cells near it."""

from collections.abc import Iterable, Sequence

from cutecamp.notebook import names


def rejoin(body: str, following: Sequence[str], lacking: set[str], known: set[str]) -> str:
    """`body`, with those of the plain cells straight after it that continue it.

    A cell does so if it begins indented, if the text so far stops in mid-statement and it helps
    to finish that, or if it defines a name that is `lacking`, or that is used and not `known`.
    """
    rest = [text for text in following if text.strip()]
    while rest:
        if (found := _names(body)) is None:
            counts = range(1, len(rest) + 1)
            count = next((n for n in counts if _names("\n".join([body, *rest[:n]]))), 0)
            if not count:
                break
            body, rest = "\n".join([body, *rest[:count]]), rest[count:]
            continue
        text = rest.pop(0)
        wanted = (lacking | found[1]) - found[0] - known
        if _is_indented(text) or _defines(text, rest, wanted):
            body = f"{body}\n{text}"
    return body


def defined(texts: Iterable[str]) -> set[str]:
    return {name for text in texts for name in (_names(text) or [set()])[0]}


def undefined(text: str) -> set[str]:
    bound, used = _names(text) or (set(), set())
    return used - bound


def _is_indented(text: str) -> bool:
    return text.lstrip("\n")[:1] in " \t" and _names(text) is None


def _defines(text: str, rest: Sequence[str], wanted: set[str]) -> bool:
    """Whether this cell, finished by the next ones if need be, leads to one of these names."""
    for count in range(len(rest) + 1):
        if found := _names("\n".join([text, *rest[:count]])):
            needed_later = undefined("\n".join(rest[count:])) if wanted else set()
            return bool(found[0] & (wanted | needed_later))
    return False


def _names(text: str) -> tuple[set[str], set[str]] | None:
    """The global names that `text` binds and those that it reads; None if it is not Python."""
    found = names.of(text)
    return (set(found.bound), set(found.read - names.BUILT_IN)) if found else None
