"""Traces one call of a function: its program, its guards, and what to do with the outputs."""

from __future__ import annotations

from contextlib import ExitStack

import numpy as np

from algrad.algebra.arraytype import WEAK_TYPES, Data
from algrad.algebra.buffers import same_bits
from algrad.algebra.dispatch import is_value, refreshed
from algrad.algebra.handlers import FLOAT_ERRORS, RERUNS, Reruns
from algrad.algebra.program import Program, Var, all_instructions, eliminate_dead_code
from algrad.algebra.value import read_only
from algrad.algebra.views import CONTIGUOUS
from algrad.backends.plain import Running
from algrad.errors import AlgradError, UsageError
from algrad.transforms.arguments import mark_as_argument
from algrad.transforms.holders import is_ordinary
from algrad.transforms.jit.draws import Draws, frozen_error, frozen_randomness_refused
from algrad.transforms.jit.effects import Effects
from algrad.transforms.jit.guards import Guards, RunInPython
from algrad.transforms.jit.objects import ObjectState, Place, Watch, put
from algrad.transforms.jit.observer import CLOCKS, UNSEEDED, CodeObserver
from algrad.transforms.jit.opaque import opaque_state_kept
from algrad.transforms.jit.references import References
from algrad.transforms.jit.signature import SWAPPING, JitCall, Signature
from algrad.transforms.jit.unrolling import JitTrace


class Tracing:
    """The program of one call. It takes the inputs at `places`, then the draws, then `captured`.

    With a `cause`, settings are constants behind a guard. That error is why they cannot be inputs.
    """

    def __init__(self, call: JitCall, watch: Watch, cause: AlgradError | None = None) -> None:
        whole = Signature(call, watch.of_everything())
        if whole.state:
            found = References([call.f]).objects.items()
            watch.captured |= {key: x for key, x in found if is_ordinary(type(x))}
        self._trace, self._cause = JitTrace(), cause
        self.guards = Guards(self._trace)
        self._draws, self._observer = Draws(self._trace, self.guards), CodeObserver()
        self._variables: dict[int | Place, Var] = {}
        with SWAPPING() if whole.state else ExitStack():
            self._run(whole)
        self.may_vary = self._observer.may_have_read_clock
        if self._observer.read_entropy:
            raise frozen_error("a generator that it made without a seed")
        if whole.state and watch.names is not None:
            watch.names = (
                None if self._observer.names is None else watch.names | self._observer.names
            )
        self.signature = Signature(call, watch)
        self._drop_unread_inputs(whole, watch)
        self.draws = self._draws.recorded

    def _run(self, signature: Signature) -> None:
        f, state = signature.call.f, signature.state
        given = {place: self._stand_in(signature, place) for place in signature.inputs}
        proxies = {id(x): self._draws.proxy(at, x) for at, x in signature.generators.items()}
        given |= {place: proxies[id(x)] for place, x in signature.generators.items()}
        with ExitStack() as stack:
            if state:
                stack.enter_context(state.restored())
                for place in [*state.leaves, *state.aliases]:
                    put(state.roots, place, given[state.aliases.get(place, place)])
            args, options = signature.arguments(given)
            references = References(
                [f, *signature.objects, *(x for x in signature.leaves if callable(x))]
            )
            before = ObjectState([f, args, options])
            stack.enter_context(opaque_state_kept(before))
            self.effects = Effects(before.nodes)
            stack.enter_context(Running(self._trace))
            stack.enter_context(frozen_randomness_refused(references.generators))
            self.reruns = Reruns(any(x.__name__ in references.names for x in FLOAT_ERRORS))
            stack.callback(RERUNS.reset, RERUNS.set(self.reruns))
            is_watched = state or not references.names.isdisjoint(CLOCKS | UNSEEDED)
            try:
                with self._observer.watching() if is_watched else ExitStack():
                    result = f(*args, **options)
            finally:
                if self.guards.has_failed:
                    raise RunInPython from None
            self.written = [at for at in self._variables if self._was_written(at, given[at])]
            outputs = self.effects.outputs(result, [given[at] for at in self.written])
            self.program, self.captured = self._trace.program(outputs)

    def _stand_in(self, signature: Signature, place: int | Place) -> Data:
        x = signature.inputs[place]
        if self._cause and is_setting(signature, place):
            self.guards.pin(x, self._cause)
            self._variables[place] = self._trace.inputs[-1]
            return read_only(x)
        value = self.guards.variable(x)
        self._variables[place] = value.payload
        if isinstance(place, int):
            return mark_as_argument(value, x)
        if type(x) is np.ndarray and x.flags.writeable:  # a write is made on the real array later
            value.origin = CONTIGUOUS if x.flags.c_contiguous else None
            return value
        return mark_as_argument(value, x)

    def _was_written(self, place: int | Place, x: Data) -> bool:
        return is_value(x) and refreshed(x).payload is not self._variables[place]

    def _drop_unread_inputs(self, whole: Signature, watch: Watch) -> None:
        """Keep the inputs of `self.signature`, which has only the attributes that may be read."""
        unread = {x for at, x in self._variables.items() if at not in self.signature.inputs}
        if unread:
            program = eliminate_dead_code(self.program)
            used = [x for step in program.instructions for x in step.variables]
            if unread.isdisjoint(x for x in (*used, *program.outputs) if type(x) is Var):
                inputs = [x for x in program.inputs if x not in unread]
                self.program = Program(inputs, program.instructions, program.outputs)
            else:  # code in C read them
                watch.names, self.signature = None, whole
        self.places = [at for at in self._variables if at in self.signature.inputs]


def is_setting(signature: Signature, place: int | Place) -> bool:
    """Whether an input is the kind of thing that code may use in ways that cannot be traced."""
    x = signature.inputs[place]
    is_field = type(x) in WEAK_TYPES and id(x) in signature.fields
    return not is_value(x) and (type(x) is int or is_field or not isinstance(place, int))


def check_repeatable(first: Program, second: Program) -> None:
    """Raise unless two traces of one call have the same constants."""
    a, b = (
        [np.asarray(x) for step in all_instructions(p) for x in step.args if type(x) is not Var]
        + [np.asarray(x) for x in p.outputs if type(x) is not Var]
        for p in map(eliminate_dead_code, (first, second))
    )
    if len(a) != len(b) or not all(x.shape == y.shape and same_bits(x, y) for x, y in zip(a, b)):
        raise UsageError(
            "the function's result depends on a clock or on chance, which jit would read only once",
            "Pass the time, or a numpy.random.Generator, as an argument.",
        )
