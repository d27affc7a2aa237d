"""How many one-token changes to the CuTe kernels' reference answers does the rehearsal find?

    python benchmarks/slips.py [--each N] [--seed S] [ID…]

Nothing is compiled. What gets through is listed, to be read: some changes are harmless, and many
that are not checked would not compile.
"""

import argparse
import ast
import random
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from rehearsing import CONTRACTS, rehearsed  # type: ignore[import-not-found]

from cutecamp.core import catalog
from cutecamp.core.answer import reference_text

OPERATORS = {"+": "-", "-": "+", "*": "+", "//": "%", "%": "//", "/": "*"}
COMPARISONS = {"<": "<=", ">": ">=", "==": "!=", "!=": "=="}
TWINS = (
    "a b, m n, x y, k step, step stage, stage lap, read release, first last, own last, full empty, "
    "alpha beta, row column, i j, sA sB, mA mB, gA gB, tile_m tile_n, subtile buffer, k ahead, "
    "tAgA tBgB, tAsA tBsB, tCrA tCrB, mC mD, k_begin k_end, k_ring v_ring, warp lane, block thread"
)
Change = tuple[int, int, int, str]
"""A line, the columns from and to, and what goes there."""


def changes(text: str) -> Iterator[Change]:
    lines, inside, own = text.split("\n"), False, set()
    for number, line in enumerate(lines, 1):
        inside = "BEGIN SOLUTION" in line or (inside and "END SOLUTION" not in line)
        if inside:
            own.add(number)
    nodes = list(ast.walk(ast.parse(text)))
    words = {getattr(node, "id", getattr(node, "attr", "")) for node in nodes}
    unrolls = [
        node.value for node in nodes if isinstance(node, ast.keyword) and node.arg == "unroll"
    ]
    for node in nodes:
        if isinstance(node, ast.expr) and node.lineno in own and node not in unrolls:
            yield from _changes_of(node, lines[node.lineno - 1], words)


def _changes_of(node: ast.expr, line: str, words: set[str]) -> Iterator[Change]:
    at, end = node.lineno, node.end_col_offset or 0
    if node.end_lineno != at:
        return
    match node:
        case ast.Constant(value=bool(value)):
            yield at, node.col_offset, end, str(not value)
        case ast.Constant(value=int(value) | float(value)):
            for new in {value + 1, value - 1} - {-1} if value < 8 else (value * 2, value // 2):
                yield at, node.col_offset, end, str(new)
        case ast.BinOp(left=left, right=right) | ast.Compare(left=left, comparators=[right]):
            begin = left.end_col_offset or 0
            old = line[begin : right.col_offset]
            if other := (OPERATORS | COMPARISONS).get(sign := old.strip("() ")):
                yield at, begin, right.col_offset, old.replace(sign, other)
        case ast.Name(id=name, ctx=ast.Load()) | ast.Attribute(attr=name, ctx=ast.Load()):
            for pair in (set(pair.split()) for pair in TWINS.split(",")):
                if name in pair and pair <= words:
                    yield at, end - len(name), end, (pair - {name}).pop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ids", nargs="*", default=list(CONTRACTS))
    parser.add_argument("--each", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    options, counts = parser.parse_args(), Counter[str]()
    with tempfile.TemporaryDirectory() as folder:
        for name in options.ids:
            text = reference_text(catalog.exercise(name))
            every = sorted(changes(text))
            chosen = random.Random(options.seed).sample(every, min(options.each, len(every)))
            for number, begin, end, new in sorted(chosen):
                lines = text.split("\n")
                lines[number - 1] = lines[number - 1][:begin] + new + lines[number - 1][end:]
                try:
                    found = rehearsed(name, "\n".join(lines), Path(folder))
                except Exception as error:
                    found = {"outcome": "does not load", "message": repr(error)}
                outcome = found["outcome"]
                if outcome == "slip" and f"line {number} of" not in found["message"]:
                    outcome = "slip, its line not quoted"
                counts[outcome] += 1
                if outcome != "slip":
                    why = found.get("reason", "")
                    print(
                        f"{name}: {outcome}: {lines[number - 1].strip()}  [{new}] {why}", flush=True
                    )
    print(dict(counts))


if __name__ == "__main__":
    main()
