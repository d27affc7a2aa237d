"""The API page, from the signatures and docstrings. These are Markdown, so autodoc won't do."""

import importlib
import inspect
import re
import textwrap
from collections.abc import Iterator
from typing import Any

from sphinx.pycode import ModuleAnalyzer

SECTIONS = {
    "cutecamp_kernels": (
        "The operators",
        "[The library's operators](docs/operators.md) gives their rules and limits.",
        None,
    ),
    "cutecamp_kernels.launch": (
        "Calling a kernel from PyTorch",
        "[Reference kernels](docs/kernels.md#calling-one-from-pytorch) has an example.",
        ["CompiledEntry", "TensorType"],
    ),
    "cutecamp_kernels.evt": (
        "Epilogue visitor trees",
        "[Epilogue visitor trees](docs/evt.md) shows how the nodes fit together.",
        None,
    ),
    "cutecamp": (
        "The workbench",
        "It verifies, inspects, races and profiles a kernel of your own.",
        ["Workbench"],
    ),
    "cutecamp.workbench.reports": (
        "The workbench's reports",
        "What each verb returns.",
        ["Report", "Kernel", "Timing", "Launch"],
    ),
}
"""By module: a title, a first line, and the names, if they are not its `__all__`."""


def page() -> str:
    parts = ["# API", "[Stable names](docs/stable-names.md) says what is kept between releases."]
    for name, (title, pointer, names) in SECTIONS.items():
        module = importlib.import_module(name)
        parts += [f"## {title}", f"```{{py:module}} {name}\n```", pointer]
        parts += [_entry(member, getattr(module, member)) for member in names or module.__all__]
    return "\n\n".join(parts) + "\n"


def _entry(name: str, value: Any, kind: str = "function") -> str:
    if inspect.isclass(value):
        return _directive("class", name + _signature(value), _about(value), *_members(value))
    if callable(value):
        return _directive(kind, name + _signature(value), _about(value))
    return _directive("data", name, "")


def _members(owner: type) -> Iterator[str]:
    documented = ModuleAnalyzer.for_module(owner.__module__).find_attr_docs()
    for (inside, name), lines in documented.items():
        if inside == owner.__name__ and not name.startswith("_"):
            yield _directive("attribute", name, "\n".join(lines))
    for name, member in vars(owner).items():
        if name.startswith("_") and name != "__call__":
            continue
        if isinstance(member, property):
            yield _directive("property", name, _about(member))
        # An override with nothing to add is described where it is first defined.
        elif inspect.isroutine(member) and (member.__doc__ or not hasattr(owner.__base__, name)):
            yield _entry(name, getattr(owner, name), "method")


def _directive(kind: str, heading: str, *body: str) -> str:
    fence = "`" * (6 if kind == "class" else 5)
    return "\n\n".join([f"{fence}{{py:{kind}}} {heading}", *filter(None, body), fence])


def _signature(value: Any) -> str:
    """With bare type names, and no `self`."""
    try:
        signature = inspect.signature(value)
    except ValueError:
        return ""
    parameters = [p for p in signature.parameters.values() if p.name != "self"]
    signature = signature.replace(parameters=parameters)
    if inspect.isclass(value):
        signature = signature.replace(return_annotation=signature.empty)
    text = re.sub(r"<function (\S+) at \w+>", r"\1", str(signature))
    return re.sub(r"\b(?:cutlass|cutecamp\w*|collections|typing|pathlib)\.(?:\w+\.)*", "", text)


def _about(value: Any) -> str:
    text = inspect.cleandoc(value.__doc__ or "")
    if inspect.isclass(value) and text.startswith(f"{value.__name__}("):
        return ""  # Python's own, for a dataclass that has none.
    prose, _, arguments = text.partition("\nArgs:\n")
    text = prose + re.sub(r"^    (\w[\w, ]*):", r"\n- **\1**:", arguments, flags=re.MULTILINE)
    return re.sub(
        r"(?<=\n\n)(?:    .*\n*)+",
        lambda example: f"```python\n{textwrap.dedent(example[0]).strip()}\n```\n\n",
        text,
    )
