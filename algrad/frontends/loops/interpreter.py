"""Runs a function's statements, and stages each loop or branch that depends on traced values."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from operator import getitem
from types import FunctionType, ModuleType

import numpy as np

from algrad.algebra import trees
from algrad.algebra.arraytype import Data
from algrad.algebra.buffers import exclusive
from algrad.algebra.dispatch import is_value
from algrad.algebra.operations.conversion import AS_PYTHON
from algrad.algebra.operations.guard import Guard
from algrad.algebra.protocols import Algebra
from algrad.algebra.questions import truth
from algrad.algebra.trees import Tree
from algrad.backends.plain import PLAIN, running
from algrad.errors import AlgradError, NeedsDataError, UnsupportedError, warn
from algrad.frontends.drop_ins import drop_in_for, original_of
from algrad.frontends.loops import calls, staging
from algrad.frontends.loops.expressions import FRAME
from algrad.frontends.loops.items import Items, check_change, is_traced
from algrad.frontends.loops.iterables import ITERABLES, counted
from algrad.frontends.loops.regions import REGION
from algrad.frontends.loops.source import NoSource, NotInterpretable
from algrad.frontends.loops.staging import Scope
from algrad.frontends.loops.statements import (
    BREAK,
    CONTINUE,
    ITEM,
    NONE,
    RETURN,
    Snippet,
    Statement,
    parse,
)
from algrad.frontends.loops.variables import CHOSEN, JUMP, RESULT, Variables, flag_of
from algrad.introspection import closure_of
from algrad.numpy.operands import algebra_stack, mark_contiguous
from algrad.shapes.sizes import Size
from algrad.transforms.arguments import Function

_MOST_UNROLLED = 4  # passes of an innermost loop, such as one over x, y and z
_MOST_PEELED = 2  # passes that Python runs, so that a variable can get its lasting type
_MOST_RECURSIONS = 8
_QUIETLY_UNROLLED = 64


@dataclass
class CallContext:
    """What the frames of one call of a decorated function share."""

    base: Algebra | None  # the algebra without contents, if there is one
    checkpoint_every: int | None
    stack: list[object] = field(default_factory=list)  # the code of each frame
    given_up: set[object] = field(default_factory=set)  # the loops that Python is to run

    @property
    def g(self) -> Algebra:
        assert self.base is not None
        return next((h for h in reversed(running()) if h.is_abstract), self.base)


def run(f: Function, args: Sequence[Tree], options: dict[str, Tree], every: int | None) -> Tree:
    """`f(*args, **options)`, for a function that was decorated."""
    owners = [h for x in trees.leaves_of((args, options)) for h in algebra_stack(x)]
    session = CallContext(next((h for h in (*running(), *owners) if h.is_abstract), None), every)
    found, name = calls.python_function(f), getattr(f, "__name__", repr(f))
    try:
        if found is None:
            raise NoSource("it is no plain Python function of yours")
        parse(found[0])
    except NoSource as reason:
        if session.base:
            raise UnsupportedError(
                f"ag.loops needs the source of {name}, but {reason}",
                "Define the function in a file or in a notebook, and put @ag.loops nearest to it.",
            ) from None
    except NotInterpretable as reason:
        if session.base:
            warn(f"ag.loops leaves {name} to Python, which unrolls its loops, since {reason}")
    return _callee(session, f, name)(*args, **options)


def _callee(session: CallContext, f: Data, name: str) -> Function:
    found = calls.python_function(f)
    if found and session.stack.count(found[0].__code__) < _MOST_RECURSIONS:
        with suppress(NotInterpretable):
            parse(found[0])
            return partial(_interpret, session, found[0], *found[1], **found[2])
    drop_in = calls.length if (f := original_of(f)) is len else drop_in_for(f)
    return calls.in_region(f, drop_in, name) if REGION.get() else drop_in


def _interpret(session: CallContext, f: FunctionType, /, *args: Tree, **options: Tree) -> Tree:
    parsed = parse(f)
    space = {x: f.__globals__[x] for x in (*parsed.other_names, "__name__") if x in f.__globals__}
    space |= closure_of(f)
    for name, x in space.items():
        x = original_of(x)
        space[name] = drop_in_for(x) if isinstance(x, ModuleType) else x
    bound = inspect.signature(f, follow_wrapped=False).bind(*args, **options)
    bound.apply_defaults()
    frame = CallFrame(session, space | bound.arguments, parsed)
    session.stack.append(f.__code__)
    try:
        return frame.run()
    finally:
        session.stack.pop()


class CallFrame:
    """One call. Rewritten expressions reach its public methods through the variable `FRAME`."""

    def __init__(self, session: CallContext, space: dict[str, Data], parsed: Data) -> None:
        self._session, self._space, self._parsed = session, space, parsed
        self._variables = Variables(space, parsed.local_names)
        space[FRAME] = self

    def run(self) -> Tree:
        self._block(self._parsed.body)
        self._unless_jumping(partial(self._space.__setitem__, RESULT, None), Scope(frozenset()))
        return self._space[RESULT]

    # What expressions call

    def callee(self, f: Data, name: str) -> Function:
        return _callee(self._session, f, name)

    def iterable(self, f: Data, name: str) -> Function:
        makers = [y for x, y in ITERABLES.items() if x is f and self._session.base]
        return makers[0] if makers else self.callee(f, name)

    def items(self, container: Data, name: str) -> Data:
        return Items(container, name) if self._session.base else container

    def changed(self, x: Data, name: str) -> Data:
        check_change(x, name)
        return x

    def augmenting(self, target: Data, name: str, operand: Data) -> Data:
        if hasattr(target, "__iadd__") or hasattr(target, "__ior__"):
            check_change(target, name)
        return operand

    def fresh(self, x: Data) -> Data:
        if region := REGION.get():
            region.fresh[id(x)] = x
        return x

    def truth(self, x: Data) -> Data:
        if not (self._session.base and is_traced(x) and x.size == 1):
            return bool(x)
        return truth(x.algebra, x.reshape(()) if x.shape else x)

    def negate(self, test: Data) -> Data:
        return AS_PYTHON(np.logical_not(test)) if is_value(test) else not test

    def both(self, first: Data, second: Callable[[], Data]) -> Data:
        return self.choose(self.truth(first), second, lambda: first)

    def either(self, first: Data, second: Callable[[], Data]) -> Data:
        return self.choose(self.truth(first), lambda: first, second)

    def choose(self, test: Data, if_true: Callable[[], Data], if_false: Callable[[], Data]) -> Data:
        if type(test) is bool:
            return if_true() if test else if_false()
        a, b = (lambda f=f: self._space.__setitem__(CHOSEN, f()) for f in (if_true, if_false))
        self._branch(test, a, b, Scope(frozenset(self._variables.names), frozenset({CHOSEN})))
        return self._space.pop(CHOSEN)

    # Statements

    def _block(self, block: Sequence[Statement]) -> None:
        for i, step in enumerate(block):
            if self._variables.jumps != {NONE}:
                assigned = frozenset().union(*(x.assigned for x in block[i:]))
                rest = partial(self._block, block[i:])
                return self._unless_jumping(rest, Scope(step.live_after_block, assigned))
            getattr(self, f"_{step.kind}")(step)

    def _unless_jumping(self, block: staging.Block, scope: Scope, lands: int = NONE) -> None:
        """Run the block where no jump is being made. Elsewhere, the jump `lands` ends here."""
        variables, jumps = self._variables, self._variables.jumps

        def going_on() -> None:
            variables.jump(NONE)
            block()

        def jumping() -> None:
            variables.narrow(jumps - {NONE})
            variables.land(lands)

        self._branch(NONE in jumps and self._space[JUMP] == NONE, going_on, jumping, scope)

    def _evaluate(self, code: Snippet | None) -> Data:
        if code is None:
            return None
        for name in code.reads:
            if (flag := self._space.get(flag_of(name))) is not None:
                error = UnboundLocalError(f"the local variable {name!r} has no value on this path")
                self._session.g.bind(Guard(error), flag)
            if isinstance(self._space.get(name), Iterator):  # reading it uses it up
                check_change(self._space[name], name)
        return eval(code.code, self._space)

    def _assigned(self, names: Iterable[str]) -> None:
        space = self._space
        for name in names:
            space.pop(flag_of(name), None)
            is_array = name in self._parsed.changed_in_place and type(space[name]) is np.ndarray
            # Values are to be written into it, and nothing else holds it, so it can be a handle.
            if is_array and trees.is_numeric(space[name]) and exclusive(space, name, getitem):
                is_contiguous, space[name] = (
                    space[name].flags.c_contiguous,
                    PLAIN.constant(space[name]),
                )
                if is_contiguous:
                    mark_contiguous(space[name])

    def _simple(self, step: Statement) -> None:
        self._evaluate(step.code)
        self._assigned(step.sets)

    def _set_target(self, step: Statement, item: Data) -> None:
        self._space[ITEM] = item
        self._evaluate(step.target)
        del self._space[ITEM]
        self._assigned(step.sets)

    def _continue(self, step: Statement) -> None:
        self._variables.jump(CONTINUE)

    def _break(self, step: Statement) -> None:
        self._variables.jump(BREAK)

    def _return(self, step: Statement) -> None:
        self._space[RESULT] = self._evaluate(step.code)
        self._variables.jump(RETURN)

    def _raise(self, step: Statement) -> None:
        if (region := REGION.get()) is None:
            return self._simple(step)
        try:
            self._evaluate(step.code)
        except Exception as error:  # or one from writing the message, which needs contents
            region.bind(Guard(error), np.False_)
        raise staging.Raises

    def _with(self, step: Statement) -> None:
        with self._evaluate(step.code) as item:
            self._set_target(step, item)
            self._block(step.body)

    def _if(self, step: Statement) -> None:
        a, b = (partial(self._block, side) for side in (step.body, step.orelse))
        self._branch(self._evaluate(step.code), a, b, Scope(step.live, step.assigned))

    def _branch(
        self, test: Data, if_true: staging.Block, if_false: staging.Block, scope: Scope
    ) -> None:
        if self._session.base and is_traced(test):
            try:
                sides = if_true, if_false
                return staging.branch(self._session.g, self._variables, test, sides, scope)
            except (Exception, staging.Raises) as error:
                if REGION.get():
                    raise
                test = _answer(test, error)
        (if_true if test else if_false)()

    # Loops

    def _while(self, step: Statement) -> None:
        self._loop(step, lambda: step.code is None or self._evaluate(step.code), lambda: None, None)

    def _for(self, step: Statement) -> None:
        iterable, variables = self._evaluate(step.code), self._variables
        items = counted(iterable) if self._session.base else None
        limit = 1 if step.holds_loop else _MOST_UNROLLED
        if items is None or (type(items.length) is int and items.length <= limit):
            for item in iterable:
                one_pass = partial(self._pass, step, partial(self._set_target, step, item))
                self._unless_jumping(one_pass, Scope(step.live_at_head | step.live, step.assigned))
                if NONE not in variables.jumps:
                    break
            return self._leave(step)
        space = self._space
        with variables.hidden(0) as counter:

            def start() -> None:
                k, space[counter] = space[counter], space[counter] + 1
                self._set_target(step, items.at(k))

            self._loop(step, lambda: space[counter] < items.length, start, items.length, counter)

    def _loop(
        self,
        step: Statement,
        test: Callable[[], Data],
        start: staging.Block,
        length: Data,
        *own: str,
    ) -> None:
        variables, session = self._variables, self._session

        def going() -> Data:
            return self.both(self._space[JUMP] == NONE, test)

        body = partial(self._pass, step, start)
        scope = Scope(step.live_at_head | step.live, step.assigned.union(own))
        is_cut_short = any(x.jumps - {CONTINUE} for x in step.body)
        known = None if is_value(length) or is_cut_short else length
        every = None if REGION.get() else session.checkpoint_every
        for passes in count():
            if NONE not in variables.jumps:
                break
            if session.base and step not in session.given_up:
                try:
                    staging.loop(
                        session.g, variables, staging.Loop(going, body, known, every), scope
                    )
                except NeedsDataError as error:
                    is_stuck = REGION.get() and (length is None or is_traced(length))
                    if passes >= _MOST_PEELED or is_stuck or isinstance(length, Size):
                        self._give_up(step, error, length)
                else:
                    if step.code is None:  # `while True` ends only by a jump
                        variables.narrow(variables.jumps - {NONE} or {NONE})
                    break
            if not going():
                break
            variables.jump(NONE)
            body()
        self._leave(step)

    def _give_up(self, step: Statement, error: AlgradError, length: Data) -> None:
        """Leave a loop to Python, which unrolls it, and guards what its branches decide."""
        if type(length) is not int or length > _QUIETLY_UNROLLED:
            if REGION.get() or isinstance(length, Size):
                raise error
            warn(f"ag.loops cannot keep this loop, so it is unrolled: {error}", step.location)
        self._session.given_up.add(step)

    def _pass(self, step: Statement, start: staging.Block) -> None:
        start()
        self._block(step.body)
        self._variables.land(CONTINUE)

    def _leave(self, step: Statement) -> None:
        if step.orelse:
            scope = Scope(step.live, step.assigned)
            return self._unless_jumping(partial(self._block, step.orelse), scope, lands=BREAK)
        self._variables.land(BREAK)


def _answer(test: Data, error: BaseException) -> bool:
    """Python's own answer, for a branch that could not be staged. Without one, the error stands."""
    try:
        return bool(test)
    except NeedsDataError as refusal:
        raise (refusal if isinstance(error, staging.Raises) else error) from None
