"""Two passes over loops and branches: loop-invariant code motion (LICM), and DCE through them."""

from __future__ import annotations

from dataclasses import replace

from algrad.algebra.arraytype import Data
from algrad.algebra.operation import Args, Flags, Operation, is_builtin
from algrad.algebra.operations.indexing import Slice
from algrad.algebra.operations.layout import Broadcast, Permute, Reshape
from algrad.algebra.program import Program, Var, eliminate_dead_code, has_effect
from algrad.compiler.passes.builder import Builder, any_instruction
from algrad.control.batching import always_finishes
from algrad.control.cond import Cond
from algrad.control.scan import Scan
from algrad.control.staged import select, split
from algrad.control.while_loop import WhileLoop

_VIEWS = Broadcast, Permute, Reshape, Slice


def hoist_invariants(program: Program) -> Program:
    """The program with what no pass of a loop changes computed once, before that loop."""
    if not any_instruction(program, lambda x: type(x.op) in (Scan, WhileLoop)):
        return program
    return _Hoister.rewrite(program)


class _Hoister(Builder):
    def apply(self, op: Operation, *args: Data) -> Data:
        if type(op) is Scan:
            n = op.carried + op.sequences
            body, fixed = self._hoisted(self.rewrite(op.body), args[n:], op.length != 0)
            return self.emit(replace(op, body=body), [*args[:n], *fixed])
        if type(op) is WhileLoop:
            first, for_test, for_body = op.parts(args)
            test, of_test = self._hoisted(self.rewrite(op.test), for_test, True)
            body, of_body = self._hoisted(self.rewrite(op.body), for_body, False)
            return self.emit(WhileLoop(test, body), [*first, *of_test, *of_body])
        return self.record(op, args)

    def _hoisted(self, body: Program, fixed: Args, surely_runs: bool) -> tuple[Program, Args]:
        """The body without its invariant instructions, and its new fixed arguments."""
        inputs = body.inputs[len(body.inputs) - len(fixed) :]
        invariant, before, inside = set(inputs), [], []
        for step in body.instructions:
            surely_runs = surely_runs and not has_effect(step.op)
            may_move = always_finishes(step) or (surely_runs and is_builtin(step.op))
            if may_move and invariant.issuperset(step.variables):
                invariant.update(step.results)
                before.append(step)
                if type(step.op) not in _VIEWS:  # which cost nothing where they are
                    continue
            inside.append(step)
        rest = eliminate_dead_code(Program([], inside, body.outputs))
        made = {y for step in rest.instructions for y in step.results}
        used = [x for x in _used(rest) if x in invariant and x not in made]
        location = self.location
        arguments = self.inline(Program(inputs, before, used), fixed)
        self.location = location
        varying = body.inputs[: len(body.inputs) - len(fixed)]
        return Program(varying + used, rest.instructions, body.outputs), arguments


def prune(program: Program) -> Program:
    """The program without the carried values, results and operands that nothing needs."""
    if not any_instruction(program, lambda x: type(x.op) in _PRUNERS):
        return program
    return _pruned(program, [True] * len(program.outputs))


def _used(program: Program) -> dict[Var, None]:
    operands = [x for step in program.instructions for x in step.args]
    return dict.fromkeys(x for x in (*operands, *program.outputs) if type(x) is Var)


def _pruned(program: Program, kept: Flags) -> Program:
    outputs = select(program.outputs, kept)
    needed, steps = {x for x in outputs if type(x) is Var}, []
    for step in reversed(program.instructions):
        flags = [y in needed for y in step.results]
        if any(flags) or has_effect(step.op):
            if rule := _PRUNERS.get(type(step.op)):
                flags[0] |= not any(flags)  # an instruction has at least one result
                op, args, flags = rule(step.op, step.args, flags)
                step = replace(step, op=op, args=args, results=tuple(select(step.results, flags)))
            steps.append(step)
            needed.update(step.variables)
    return Program(program.inputs, steps[::-1], outputs)


def _with_inputs(program: Program, args: Args, carry: Flags = ()) -> tuple[Program, list[Data]]:
    """The program with the flagged `carry` and the other inputs that it uses, and their `args`."""
    used = _used(program)
    flags = [*carry, *(x in used for x in program.inputs[len(carry) :])]
    return replace(program, inputs=select(program.inputs, flags)), select(args, flags)


def _live_carry(body: Program, carry: list[bool], others: Flags = ()) -> tuple[Program, list[bool]]:
    """The carried values that these outputs depend on after any number of passes."""
    while True:
        used = _used(pruned := _pruned(body, [*carry, *others]))
        after = [flag or x in used for flag, x in zip(carry, body.inputs)]
        if after == carry:
            return pruned, carry
        carry = after


def _cond(op: Cond, args: Args, flags: list[bool]) -> tuple[Operation, Args, Flags]:
    sides = zip((op.if_true, op.if_false), split(args[1:], len(op.if_true.inputs)))
    (a, for_a), (b, for_b) = (_with_inputs(_pruned(side, flags), xs) for side, xs in sides)
    return Cond(a, b), [args[0], *for_a, *for_b], flags


def _while_loop(op: WhileLoop, args: Args, flags: list[bool]) -> tuple[Operation, Args, Flags]:
    (first, for_test, for_body), test = op.parts(args), _pruned(op.test, [True])
    tested = _used(test)
    body, flags = _live_carry(op.body, [a or x in tested for a, x in zip(flags, test.inputs)])
    test, for_test = _with_inputs(test, first + for_test, flags)
    body, for_body = _with_inputs(body, first + for_body, flags)
    return WhileLoop(test, body), [*for_test, *for_body[sum(flags) :]], flags


def _scan(op: Scan, args: Args, flags: list[bool]) -> tuple[Operation, Args, Flags]:
    body, carry = _live_carry(op.body, flags[: op.carried], flags[op.carried :])
    used = _used(body)
    sequences = sum(x in used for x in body.inputs[op.carried : op.carried + op.sequences])
    body, args = _with_inputs(body, args, carry)
    kept = replace(op, body=body, carried=sum(carry), sequences=sequences)
    return kept, args, carry + flags[op.carried :]


_PRUNERS: dict[type, Data] = {Cond: _cond, WhileLoop: _while_loop, Scan: _scan}
