"""All that an exercise tells the rehearsal: what is called, on what, and what must come of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from cutecamp.checks.operands import Operand


@dataclass(frozen=True)
class Extreme:
    """Values of one input at which a formula that is right on paper may overflow, or give NaN."""

    name: str
    values: tuple[float, ...]
    """They repeat along the input's second mode."""
    advice: str


@dataclass(frozen=True)
class Problem:
    """One call of the entry. Keep it tiny and ragged: the time goes with the number of tiles."""

    label: str
    arguments: tuple[Operand | str | float, ...]
    """A string names an FP32 scalar, negative in any test. Only integer operands have values.

    An `int` is passed as an `Int32`.
    """
    sm_count: int = 2
    """What `sm_count()` gives: so few that a persistent block takes several tiles."""
    unread: tuple[str, ...] = ()
    """Inputs that may hold NaN, so that no output may depend on them."""
    either_order: bool = False
    """Whether sums must be bracketed alike whichever block comes first."""
    extremes: tuple[Extreme, ...] = ()
    """Points at which each output's formula must still agree with the contract's."""
    most_blocks: int | None = None
    """For a persistent kernel: the largest grid that it may launch."""


@dataclass(frozen=True, kw_only=True)
class Contract:
    entry: str
    """The answer's function, or a `module:function` that takes the whole answer first."""
    problems: tuple[Problem, ...]
    """Simplest first: the first that fails is the one reported."""
    outputs: Callable[..., Mapping[str, Any]]
    """From the arguments that are not outputs, as `Terms`, to what each output must hold."""
    scratch: tuple[str, ...] = ()
    """Outputs that may be left holding anything."""
    constants: Mapping[str, int] = field(default_factory=dict)
    """Other values for constants of the library's, such as a threshold for a tiny problem."""
    mistakes: Callable[..., Mapping[str, Any]] | None = None
    """For one output with a long formula. Like `outputs`, but to what each named mistake leaves."""
    hint: str = ""
    """What to ask if a part of an output is never written, where the usual questions mislead."""


@dataclass(frozen=True, kw_only=True)
class Script:
    """A contract on the order of an answer's calls, where the library does all the arithmetic."""

    summary: str
    """What has been shown when `play` returns."""
    play: Callable[..., None]
    """Given a `Stage` of `cutecamp.rehearsal.run`. It raises `Slip`."""
