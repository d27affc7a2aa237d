"""The names from which an instructor defines an exercise. See docs/cohort.md."""

from cutecamp.checks.compare import Expected
from cutecamp.checks.function import Example, FunctionCheck
from cutecamp.checks.kernel import KernelCheck
from cutecamp.checks.operands import Case, Operand
from cutecamp.core.exercise import Exercise

__all__ = ["Case", "Example", "Exercise", "Expected", "FunctionCheck", "KernelCheck", "Operand"]
