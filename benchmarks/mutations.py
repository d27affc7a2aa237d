"""Which one-token slips in a plain-Python reference does its check miss, or catch only by chance?

    python benchmarks/mutations.py [--seeds N] [--survivors] [ID...]

Each mutant changes one operator, number or name in the part that a learner writes, or has an
argument's first value typed in. It meets the fixed examples, and then those of N fresh seeds.
`--survivors` lists those that always pass, which should all mean the same as the reference.

Exits with 1 if a mutant passes the fixed examples and fails with some seed.
"""

import argparse
import ast
import copy
import importlib
import pkgutil
import resource
import signal
import sys
import types
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn
from unittest import mock

import numpy as np

from cutecamp.checks import function
from cutecamp.checks.function import FunctionCheck
from cutecamp.checks.protocol import ProtocolCheck
from cutecamp.core import catalog
from cutecamp.core.answer import Answer, reference_text
from cutecamp.core.attempt import Attempt
from cutecamp.core.exercise import Check, Exercise
from cutecamp.errors import Failure
from cutecamp.exercises.day1.layout_algebra import checks as algebra
from cutecamp.gpu.machine import this_machine
from cutecamp.worker import job, wire
from cutecamp.worker.references import Task, address

SECONDS_A_CALL = 0.2
MEMORY_LIMIT = 6 * 2**30
FIRST_SEED = 1000
_OPERATORS: dict[type, tuple[type, ...]] = {
    ast.Add: (ast.Sub,),
    ast.Sub: (ast.Add,),
    ast.Mult: (ast.Add, ast.FloorDiv),
    ast.Div: (ast.Mult, ast.FloorDiv),
    ast.FloorDiv: (ast.Mod, ast.Div),
    ast.Mod: (ast.FloorDiv,),
    ast.LShift: (ast.RShift,),
    ast.RShift: (ast.LShift,),
    ast.BitAnd: (ast.BitOr,),
    ast.BitOr: (ast.BitAnd,),
    ast.BitXor: (ast.BitOr,),
    ast.And: (ast.Or,),
    ast.Or: (ast.And,),
    ast.Lt: (ast.LtE, ast.Gt),
    ast.LtE: (ast.Lt, ast.GtE),
    ast.Gt: (ast.GtE, ast.Lt),
    ast.GtE: (ast.Gt, ast.LtE),
    ast.Eq: (ast.NotEq, ast.LtE, ast.GtE),
    ast.NotEq: (ast.Eq, ast.Lt, ast.Gt),
    ast.In: (ast.NotIn,),
    ast.NotIn: (ast.In,),
}
_OPPOSITES = {"min": "max", "max": "min", "any": "all", "all": "any"}


@dataclass
class Report:
    caught: int = 0
    by_chance: list[str] = field(default_factory=list)
    survivors: list[str] = field(default_factory=list)


class _Session:
    """Stands in for a worker, whose start would take a thousand times as long as the calls."""

    def call(self, task: Task, /, *arguments: Any, **keywords: Any) -> Any:
        run = pkgutil.resolve_name(address(task))
        arguments, keywords = wire.decode(wire.encode((arguments, keywords)))
        signal.setitimer(signal.ITIMER_VIRTUAL, SECONDS_A_CALL)
        try:
            return wire.decode(wire.encode(run(*arguments, **keywords)))
        except Exception as error:
            raise Failure(repr(error)) from None
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)


class _Attempt(Attempt):
    @contextmanager
    def session(self, runtime: Any = None) -> Iterator[Any]:
        yield _Session()


def _time_out(*_: object) -> NoReturn:
    raise TimeoutError


def _remembering(check: Check) -> Check:
    """Drawing examples takes far longer than trying them."""
    name = next((x for x in ("examples", "problems") if hasattr(check, x)), None)
    if name is None:
        return check
    draw, drawn = getattr(check, name), {}

    def remembered(rng: np.random.Generator) -> Any:
        if (key := repr(rng.bit_generator.state)) not in drawn:
            drawn[key] = list(draw(rng))
        return drawn[key]

    changed: dict[str, Any] = {name: remembered}
    return replace(check, **changed)


def passes(exercise: Exercise, check: Check, tree: ast.Module, seed: int) -> bool:
    """Seed 0 has the fixed examples alone, and every other seed only its own."""
    answer = types.ModuleType("answer")
    attempt = _Attempt(exercise, Answer(()), this_machine(), np.random.default_rng(seed))
    # A subclass of `FunctionCheck` only chooses another kind of worker.
    run: Any = FunctionCheck.run if isinstance(check, FunctionCheck) else type(check).run
    job.answer = sys.modules[answer.__name__] = answer
    with ExitStack() as stack:
        for module in (function, algebra) if seed else ():
            stack.enter_context(mock.patch.object(module, "generators", lambda x, _: [x.rng]))
        try:
            exec(compile(tree, "answer", "exec"), vars(answer))
        except Exception:
            return False
        try:
            run(check, attempt)
        except Failure:
            return False
    return True


def _replacements(node: ast.AST, names: list[str], typed_in: dict[str, Any]) -> Iterator[ast.AST]:
    def changed(**fields: Any) -> ast.AST:
        other = copy.copy(node)
        vars(other).update(fields)
        return other

    if isinstance(node, ast.BinOp | ast.BoolOp | ast.AugAssign):
        yield from (changed(op=op()) for op in _OPERATORS.get(type(node.op), ()))
    elif isinstance(node, ast.Compare):
        for i, old in enumerate(node.ops):
            for op in _OPERATORS.get(type(old), ()):
                yield changed(ops=[*node.ops[:i], op(), *node.ops[i + 1 :]])
    elif isinstance(node, ast.UnaryOp):
        yield node.operand
    elif isinstance(node, ast.Constant) and isinstance(node.value, bool):
        yield ast.Constant(not node.value)
    elif isinstance(node, ast.Constant) and isinstance(node.value, int | float):
        values = {node.value + 1, node.value - 1, node.value * 2} - {node.value}
        yield from map(ast.Constant, sorted(values))
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
        others = [_OPPOSITES[node.id]] if node.id in _OPPOSITES else names * (node.id in names)
        yield from (changed(id=name) for name in others if name != node.id)
    if isinstance(getattr(node, "ctx", None), ast.Load) and ast.unparse(node) in typed_in:
        yield ast.Constant(typed_in[ast.unparse(node)])


def _first_values(check: Check, definition: ast.FunctionDef) -> dict[str, Any]:
    """The numbers in a function's first example, by the expressions that stand for them."""
    examples = check.examples(np.random.default_rng(0)) if isinstance(check, FunctionCheck) else ()
    arguments = next((x.arguments for x in examples if x.function == definition.name), ())
    values = dict(zip((x.arg for x in definition.args.args), arguments, strict=False))
    for name, value in list(values.items()):
        if isinstance(value, dict):
            values |= {f"{name}[{key!r}]": item for key, item in value.items()}
    return {name: value for name, value in values.items() if isinstance(value, int | float)}


def _written_by_learners(text: str) -> set[int]:
    lines, inside = set(), "### BEGIN SOLUTION" not in text
    for number, line in enumerate(text.splitlines(), 1):
        inside = "### BEGIN SOLUTION" in line or (inside and "### END SOLUTION" not in line)
        lines |= {number} if inside else set()
    return lines


def mutants(text: str, check: Check) -> Iterator[tuple[str, ast.Module]]:
    """Each description, with the tree in which that change stands until the next is asked for."""
    tree, lines = ast.parse(text), _written_by_learners(text)
    for top in tree.body:
        nodes = list(ast.walk(top))
        names = {x.id for x in nodes if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)}
        names |= {x.arg for x in nodes if isinstance(x, ast.arg)}
        typed_in = _first_values(check, top) if isinstance(top, ast.FunctionDef) else {}
        for parent in nodes:
            for name, value in ast.iter_fields(parent):
                holder, keys = (
                    (value, range(len(value)))
                    if isinstance(value, list)
                    else (vars(parent), [name])
                )
                for key in keys:
                    if getattr(node := holder[key], "lineno", 0) not in lines:
                        continue
                    for other in _replacements(node, sorted(names), typed_in):
                        holder[key] = ast.copy_location(other, node)
                        change = f"{ast.unparse(node)} → {ast.unparse(other)}"
                        yield f"{node.lineno}:{node.col_offset} {change}", tree
                    holder[key] = node


def survey(exercise: Exercise, seeds: int) -> Report:
    text = "\n" + reference_text(exercise)
    check, report = _remembering(exercise.checks[0]), Report()
    fresh = () if isinstance(check, ProtocolCheck) else range(FIRST_SEED, FIRST_SEED + seeds)
    if not all(passes(exercise, check, ast.parse(text), seed) for seed in (0, *fresh)):
        raise SystemExit(f"{exercise.id}: the reference itself fails")
    for change, tree in mutants(text, check):
        line = text.splitlines()[int(change.partition(":")[0]) - 1].strip()
        if not passes(exercise, check, tree, 0):
            report.caught += 1
        elif all(passes(exercise, check, tree, seed) for seed in fresh):
            report.survivors.append(f"{change}    in  {line}")
        else:
            report.by_chance.append(f"{change}    in  {line}")
    return report


def _remember_the_oracle() -> None:
    """Each question to the DSL starts a worker."""
    ask, results = algebra.ask_dsl, {}

    def remembered(problems: list[algebra.Problem]) -> list[Any]:
        if (key := tuple(map(str, problems))) not in results:
            results[key] = ask(problems)
        return results[key]

    algebra.ask_dsl = remembered


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("ids", nargs="*", metavar="ID")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--survivors", action="store_true")
    options = parser.parse_args()
    plain_python = [x for x in catalog.exercises().values() if x.language == "python"]
    signal.signal(signal.SIGVTALRM, _time_out)
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT, MEMORY_LIMIT))
    warnings.simplefilter("ignore")
    _remember_the_oracle()
    if not options.ids or "dispatch-bill" in options.ids:
        importlib.import_module("torch._dynamo")  # Or its first call would run out of time.
    gaps = 0
    for exercise in [*map(catalog.exercise, options.ids)] or plain_python:
        report = survey(exercise, options.seeds)
        gaps += len(report.by_chance)
        print(
            f"{exercise.id}: {report.caught} caught, {len(report.by_chance)} caught only by "
            f"chance, {len(report.survivors)} survive"
        )
        for change in report.by_chance:
            print(f"  by chance  {change}")
        for change in report.survivors if options.survivors else ():
            print(f"  survives  {change}")
        sys.stdout.flush()
    return int(gaps > 0)


if __name__ == "__main__":
    sys.exit(main())
