"""What the workbench is given: a file or some cells, and the files beside them that they import."""

import ast
import re
import tokenize
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from cutecamp.core.answer import Source
from cutecamp.core.exercise import Language
from cutecamp.errors import InputError

MAX_CHARACTERS = 2**23
UNUSABLE = "Unusable: "
"""How a worker's error begins if the file, rather than its kernel, is at fault."""


@dataclass(frozen=True)
class Project:
    sources: list[Source]
    """Run in this order, in one namespace."""
    beside: dict[str, str] = field(default_factory=dict)
    """The text of each file that they import from their own folder, by its path from there."""
    folder: str | None = None
    """Where those files lie. None on another machine, which has only their text."""
    file: str | None = None
    """The name of the one source, if it is a file."""
    settings: dict[str, str] = field(default_factory=dict)
    """Python literals that take the place of top-level constants."""

    @classmethod
    def of_file(cls, path: Path) -> Self:
        if path.suffix == ".ipynb":
            raise InputError(
                f"{path} is a notebook. In it, begin the kernel's cell with `%%workbench NAME`."
            )
        sources, real = [Source(path.name, _read(path))], path.resolve()
        return replace(cls.of_sources(sources, real.parent), file=real.name)

    @classmethod
    def of_sources(cls, sources: Sequence[Source], folder: Path) -> Self:
        beside: dict[str, str] = {}
        waiting = [(source.text, Path()) for source in sources]
        while waiting:
            for path in _imported(*waiting.pop()):
                if (name := path.as_posix()) not in beside and (folder / path).is_file():
                    beside[name] = _read(folder / path)
                    waiting.append((beside[name], path.parent))
        if sum(map(len, beside.values())) > MAX_CHARACTERS:
            raise InputError(f"The files imported from {folder} hold over 8 MiB. Install them.")
        return cls(list(sources), beside, str(folder))

    @property
    def name(self) -> str:
        return self.sources[-1].label

    @property
    def language(self) -> Language:
        """The compiler that a worker should have ready. It can import the other too."""
        if self.mentions(r"\b(import|from) triton\b"):
            return "triton"
        return "cute" if self.mentions(r"\b(cutlass|cutecamp_kernels)\b") else "triton"

    @property
    def is_cute_alone(self) -> bool:
        return self.language == "cute" and not self.mentions("triton")

    def mentions(self, pattern: str) -> bool:
        texts = [*(source.text for source in self.sources), *self.beside.values()]
        return any(re.search(pattern, text) for text in texts)

    def using(self, constants: dict[str, Any]) -> Self:
        trees = [_parsed(source.text) for source in self.sources]
        known = {name for tree in trees if tree for name, _, _ in constants_of(tree)}
        for name, value in constants.items():
            if name not in known and all(trees):  # A syntax error is for a worker to explain.
                others = ", ".join(sorted(known - {"WORKBENCH"})) or "none"
                raise InputError(
                    f"{self.name} has no top-level line `{name} = …`. Its constants: {others}."
                )
            try:
                ast.literal_eval(repr(value))
            except (ValueError, SyntaxError):
                raise InputError(
                    f"`{name}` can be set to a number, a string or a tuple of them, not {value!r}."
                ) from None
        return replace(self, settings=self.settings | {k: repr(v) for k, v in constants.items()})

    def with_settings(self, tree: ast.Module) -> ast.Module:
        """`BLOCK = tl.constexpr(64)` keeps its call."""
        for name, old, owner in constants_of(tree):
            if name not in self.settings:
                continue
            new = ast.parse(self.settings[name], mode="eval").body
            for node in ast.walk(new):
                ast.copy_location(node, old)
            if isinstance(old, ast.Call) and ast.unparse(old.func).endswith("constexpr"):
                old.args = [new]
            elif isinstance(owner, ast.Tuple):
                owner.elts[owner.elts.index(old)] = new
            else:
                owner.value = new
        return tree

    def paths(self, scratch: str) -> dict[str, Source]:
        """Where each text lies for a process with this scratch folder. The sources come first."""
        root = self.root(scratch)
        if self.file:
            own = {f"{root}/{self.file}": self.sources[0]}
        else:
            own = {f"{scratch}/cell_{n}.py": source for n, source in enumerate(self.sources)}
        return own | {f"{root}/{name}": Source(name, text) for name, text in self.beside.items()}

    def root(self, scratch: str) -> str:
        return self.folder or f"{scratch}/files"

    def message(self) -> dict[str, Any]:
        return vars(self) | {"sources": [vars(source) for source in self.sources]}

    @classmethod
    def receive(cls, sent: dict[str, Any]) -> Self:
        return replace(cls(**sent), sources=[Source(**source) for source in sent["sources"]])


def constants_of(
    tree: ast.Module,
) -> Iterator[tuple[str, ast.expr, ast.Assign | ast.AnnAssign | ast.Tuple]]:
    """Each name that a top-level line assigns, its value, and the node that holds the value."""
    for line in tree.body:
        if not isinstance(line, ast.Assign | ast.AnnAssign) or line.value is None:
            continue
        for target in line.targets if isinstance(line, ast.Assign) else [line.target]:
            if isinstance(target, ast.Name):
                yield target.id, line.value, line
            elif isinstance(target, ast.Tuple) and isinstance(values := line.value, ast.Tuple):
                for name, value in zip(target.elts, list(values.elts), strict=False):
                    if isinstance(name, ast.Name):
                        yield name.id, value, values


def _imported(text: str, package: Path) -> Iterator[Path]:
    """The files that the imports of a module in `package` could mean."""
    for node in ast.walk(_parsed(text) or ast.Pass()):
        if isinstance(node, ast.Import):
            names = [alias.name.split(".") for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.level <= len(package.parts):
            start = package.parts[: len(package.parts) - node.level + 1] if node.level else ()
            module = node.module.split(".") if node.module else []
            names = [[*start, *module, alias.name] for alias in node.names]
        else:
            continue
        for stem in (Path(*parts[: n + 1]) for parts in names for n in range(len(parts))):
            yield from (stem / "__init__.py", stem.with_suffix(".py"))


def _parsed(text: str) -> ast.Module | None:
    try:
        return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return None


def _read(path: Path) -> str:
    try:
        with tokenize.open(path) as file:
            text = file.read(MAX_CHARACTERS + 1)
    except (OSError, SyntaxError, UnicodeError) as error:
        why = getattr(error, "strerror", None) or f"it is not Python text ({error})"
        raise InputError(f"Can't read {path}: {why}.") from None
    if len(text) > MAX_CHARACTERS or "\0" in text:
        raise InputError(f"Can't read {path}: it is not Python text of under 8 MiB.")
    return text
