"""Which of a notebook's `%%helpers` cells an answer uses. No other can change its verdict.

A name comes from the helpers above the answer, as it would if the notebook ran from the top. Only
if none of those defines it does it come from the first one below that does.
"""

import re
from collections.abc import Iterable, Sequence

from cutecamp.notebook import names

_BY_STRING = {"eval", "exec", "globals"}
"""Code that calls one of these may use any name."""


def used(helpers: Sequence[str], above: int, text: str, required: Iterable[str] = ()) -> list[int]:
    """The positions in `helpers` of those that `text` needs. The first `above` stand above it.

    `required` are names that the grader itself will look up.
    """
    own = names.of(text) if helpers else None
    if own is None:
        return []
    cells = [names.of(helper) for helper in helpers]
    wanted, chosen = own.wanted | (set(required) - own.bound), set[int]()
    in_use, settled = set(own.read), set[str]()
    while True:
        if pending := wanted - settled:
            choices = {name: _providers(name, helpers, above) for name in sorted(pending)}
            # Names with no choice go first, so that an import comes from a cell already taken.
            name = min(choices, key=lambda name: max(map(len, choices[name]), default=0))
            settled.add(name)
            more = {alike[0] for alike in choices[name] if chosen.isdisjoint(alike)}
        elif not (more := _acting_on(in_use, cells[:above]) - chosen):
            return sorted(chosen)
        chosen |= more
        for cell in filter(None, (cells[position] for position in more)):
            wanted |= cell.wanted
            in_use |= cell.read


def _providers(name: str, helpers: Sequence[str], above: int) -> list[list[int]]:
    """One cell of each group is needed. A group's cells all import the same thing."""
    cells = [names.of(helper) for helper in helpers]
    binding = {n: cell for n, cell in enumerate(cells) if cell and name in cell.bound}
    if earlier := [n for n in binding if n < above]:
        imports = {binding[n].imported.get(name) for n in earlier}
        return [earlier] if len(imports) == 1 and None not in imports else [[n] for n in earlier]
    if binding:
        return [[min(binding)]]
    if name in names.BUILT_IN:
        return []
    # It may be in a cell with a syntax error, which is then the true cause, or behind a `*`.
    word = re.compile(rf"\b{re.escape(name)}\b")
    possible = [
        [n]
        for n, cell in enumerate(cells)
        if ("*" in cell.imported if cell else word.search(helpers[n]))
    ]
    return [group for group in possible if group[0] < above] or possible


def _acting_on(in_use: set[str], cells: Sequence[names.Names | None]) -> set[int]:
    """The cells that alter an object that is in use, or register something with its library."""
    if in_use & _BY_STRING:
        return set(range(len(cells)))
    return {n for n, cell in enumerate(cells) if cell and cell.changed & in_use}
