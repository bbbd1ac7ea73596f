"""Values have a real type in rules, so that a type checker finds mistakes in them."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

# A line that strict mypy must reject ends with the codes of its errors.
RULES = """
from fractions import Fraction
from typing import Any

from algrad.algebra.arraytype import V
from algrad.algebra.operation import Args, Elementwise, Operation, Tangents
from algrad.algebra.protocols import Algebra

class Right(Elementwise):
    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        return g.add(1, g.square(y))

class Wrong(Elementwise):
    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        return g.add("one", g.square(y.no_such_field[3](None)))  # arg-type attr-defined

class ForgetsZeroTangents(Operation):
    def jvp(self, g: Algebra[V], tangents: Tangents[V], args: Args[V], y: V) -> V:
        return g.add(tangents[0], args[1])  # arg-type

class Unparameterised(Algebra):
    def apply(self, op: Operation, *args: Any) -> Any:
        return self.add("any", ["value"]).will_do

def half(g: Algebra[Fraction]) -> Fraction:
    return g.divide(Fraction(1), 2)
"""


def test_strict_mypy_rejects_just_the_wrong_rules(monkeypatch, tmp_path):
    mypy = pytest.importorskip("mypy.api")
    monkeypatch.chdir(ROOT)  # for the project's settings, and for the cache that linting fills
    (path := tmp_path / "rules.py").write_text(RULES)
    output, crash, _ = mypy.run([str(path)])
    found = re.findall(r"rules.py:(\d+): error: .*\[([a-z-]+)\]$", output, re.MULTILINE)
    expected = [
        (str(number), code)
        for number, line in enumerate(RULES.splitlines(), 1)
        for code in line.partition("#")[2].split()
    ]
    assert sorted(found) == sorted(expected), output + crash


def test_no_rule_leaves_a_value_untyped():
    untyped = re.compile(r"\b(Any|Data)\b|\b(Algebra|Args|Tangents|Cotangents|Operand)\b(?!\[)")
    rules = [
        (path.name, node)
        for path in (ROOT / "algrad/algebra/operations").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.FunctionDef) and "g" in [arg.arg for arg in node.args.args]
    ]
    assert len(rules) > 200
    assert not [
        f"{name}:{rule.lineno} {rule.name}"
        for name, rule in rules
        for node in ast.walk(rule)
        if (annotation := getattr(node, "annotation", None) or getattr(node, "returns", None))
        and untyped.search(ast.unparse(annotation))
    ]
