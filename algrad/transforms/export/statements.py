"""Writes a program's instructions as Python statements. A value that is used once is inlined."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count

import numpy as np

from algrad.algebra.arraytype import Data, dtype_of, is_weak, shape_of
from algrad.algebra.operation import Args, Elementwise, Operation
from algrad.algebra.operations.guard import Guard
from algrad.algebra.operations.indexing import Scatter, Update
from algrad.algebra.operations.layout import Broadcast
from algrad.algebra.program import Instruction, Program, Var
from algrad.control.callback import Callback
from algrad.control.cond import Cond
from algrad.control.deferred import Deferred
from algrad.control.loop_pullback import LoopPullback
from algrad.control.scan import Scan
from algrad.control.staged import split
from algrad.control.while_loop import WhileLoop
from algrad.errors import UnsupportedError
from algrad.transforms.export.expressions import expression, gather_subscript, has_spelling
from algrad.transforms.export.literals import literal, subscript
from algrad.transforms.export.preamble import Preamble
from algrad.transforms.export.tidy import tidied

_LONGEST_UNNAMED = 44  # characters, so that a line with two such operands still fits


def tupled(items: Sequence[str]) -> str:
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


def _normalized(code: str) -> str:
    """`code` without the parentheses that it does not need."""
    return ast.unparse(ast.parse(code))


class Writer:
    """Collects the `lines` of the exported function, and the `preamble` that they need."""

    def __init__(self, taken: set[str]) -> None:
        self.lines: list[str] = []
        self.preamble = Preamble()
        self._names = (name for k in count(1) if (name := f"v{k}") not in taken)
        self._indent = ""

    def block(self, program: Program, inputs: Sequence[str]) -> list[str]:
        """Write a program whose inputs have these names, and give the source of its outputs."""
        program = tidied(program.run, [x.type for x in program.inputs])
        texts: dict[Data, str] = dict(zip(program.inputs, inputs))
        operands = [x for step in program.instructions for x in step.args] + program.outputs
        uses = Counter(x for x in operands if type(x) is Var)
        owned: set[Var] = set()  # arrays with no alias, which may be written in place

        def text(x: Data) -> str:
            if isinstance(x, np.ndarray) and id(x) not in texts:
                texts[id(x)] = self._named(literal(x))
            return texts[x] if type(x) is Var else texts.get(id(x)) or literal(x)

        for step in program.instructions:
            args = [f"({text(x)})" for x in _plainer_constants(step)]
            if type(step.op) in (Update, Scatter):
                target = step.args[0]
                reuse = type(target) is Var and target in owned and uses[target] == 1
                results = [self._write(step.op, step.args, args, reuse)]
                owned.add(step.results[0])
            else:
                results = self._instruction(step, args)
                owned.update(step.results if type(step.op) is Broadcast else ())
            for x, code in zip(step.results, results):
                room = _LONGEST_UNNAMED * (2 if x is program.outputs[0] else 1)
                is_brief = uses[x] <= 1 and len(code) <= room
                texts[x] = code if is_brief else self._named(code)
        return [text(x) for x in program.outputs]

    def _emit(self, statement: str) -> None:
        self.lines.append(self._indent + statement)

    def _assign(self, names: Sequence[str], values: Sequence[str]) -> None:
        if names:
            self._emit(f"{', '.join(names)} = {', '.join(map(_normalized, values))}")

    def _fresh(self, n: int) -> list[str]:
        return [next(self._names) for _ in range(n)]

    def _named(self, code: str) -> str:
        """Assign `code` to a new variable, unless it is a name already, and give the name."""
        if (code := _normalized(code)).isidentifier():
            return code
        name = next(self._names)
        self._emit(f"{name} = {code}")
        return name

    @contextmanager
    def _indented(self, heading: str) -> Iterator[None]:
        self._emit(heading)
        self._indent, length = self._indent + "    ", len(self.lines)
        yield
        if len(self.lines) == length:
            self._emit("pass")
        self._indent = self._indent[4:]

    def _instruction(self, step: Instruction, args: list[str]) -> list[str]:
        op = step.op
        if type(op) is Guard:
            return self._guard_statement(op, self._named(args[0]))
        if write := _CONTROL_FLOW.get(type(op)):
            return write(self, op, [self._named(x) for x in args])
        code = expression(op, step.args, args)
        if code is not None:
            self.preamble.provide(code)
        else:
            copy = self.preamble.instance(op, step.results)
            code = f"{copy}.evaluate({', '.join(['np', *args])})"
        if not step.several:
            return [_normalized(code)]
        names = self._fresh(len(step.results))
        self._emit(f"{', '.join(names)}{',' * (len(names) == 1)} = {_normalized(code)}")
        return names

    def _write(self, op: Data, operands: Args, args: Sequence[str], reuse: bool) -> str:
        y = self._named(args[0] if reuse else f"np.array({args[0]})")
        if type(op) is Update:
            key = subscript(op.index, shape_of(operands[0]))
        else:
            key = gather_subscript(op, args[2:])
        if type(op) is Scatter and op.add:
            self._emit(_normalized(f"np.add.at({y}, np.s_[{key}], {args[1]})"))
        else:
            self._emit(_normalized(f"{y}[{key}] {'+=' if op.add else '='} {args[1]}"))
        return y

    def _guard_statement(self, op: Guard, holds: str) -> list[str]:
        """The exported code has none of the user's classes, so it raises the nearest built-in."""
        kind = next(x for x in type(op.error).__mro__ if x.__module__ == "builtins")
        with self._indented(f"if not {holds}:"):
            self._emit(f"raise {kind.__name__}({str(op.error)!r})")
        return [holds]

    def _cond_statement(self, op: Cond, args: list[str]) -> list[str]:
        results = self._fresh(len(op.if_true.outputs))
        for_true, for_false = split(args[1:], len(op.if_true.inputs))
        with self._indented(f"if {args[0]}:"):
            self._assign(results, self.block(op.if_true, for_true))
        with self._indented("else:"):
            self._assign(results, self.block(op.if_false, for_false))
        return results

    def _while_loop_statement(self, op: WhileLoop, args: list[str]) -> list[str]:
        first, for_test, for_body = op.parts(args)
        self._assign(carry := self._fresh(len(first)), first)
        with self._indented("while True:"):
            (condition,) = self.block(op.test, carry + for_test)
            with self._indented(f"if {_normalized(f'not ({condition})')}:"):
                self._emit("break")
            self._assign(carry, self.block(op.body, carry + for_body))
        return carry

    def _scan_statement(self, op: Scan, args: list[str]) -> list[str]:
        first, sequences, fixed = split(args, op.carried, op.sequences)
        self._assign(carry := self._fresh(op.carried), first)
        stacks = [
            self._named(f"np.empty({literal(of.shape)}, {literal(of.dtype)})")
            for of in op.infer()[op.carried :]
        ]
        i, steps = next(self._names), f"range({op.length})"
        with self._indented(f"for {i} in {f'reversed({steps})' if op.reverse else steps}:"):
            results = self.block(op.body, [*carry, *(f"{x}[{i}]" for x in sequences), *fixed])
            for stack, row in zip(stacks, results[op.carried :]):
                self._assign([f"{stack}[{i}]"], [row])
            self._assign(carry, results[: op.carried])
        return carry + stacks

    def _deferred_statement(self, op: Deferred, args: list[str]) -> list[str]:
        raise UnsupportedError(
            "to_source cannot write the backward pass of a while_loop, whose length is not known",
            "Use ag.scan, or forward mode: ag.jvp, or ag.jacobian with mode='forward'.",
        )

    def _callback_statement(self, op: Callback, args: list[str]) -> list[str]:
        raise UnsupportedError(
            f"to_source cannot write {op.label}, which runs code that algrad cannot see into",
            "Export the functions on either side of it.",
        )


_CONTROL_FLOW: dict[type[Operation], Callable[[Writer, Data, list[str]], list[str]]] = {
    Callback: Writer._callback_statement,
    Cond: Writer._cond_statement,
    WhileLoop: Writer._while_loop_statement,
    Scan: Writer._scan_statement,
    Deferred: Writer._deferred_statement,
    LoopPullback: Writer._deferred_statement,
}


def _plainer_constants(step: Instruction) -> Args:
    """The arguments, with `2.0` for `np.float64(2.0)` where another one decides the dtype."""
    dtype = step.results[0].dtype
    decided = any(type(x) is Var and x.dtype == dtype and not is_weak(x) for x in step.args)
    if not (decided and isinstance(step.op, Elementwise) and has_spelling(step.op)):
        return step.args
    return [
        x.item() if isinstance(x, np.generic) and dtype_of(x) == dtype else x for x in step.args
    ]
