"""The derivative of an integral: the integral of the derivative, and terms for whatever moves.

QUADPACK integrates each derivative afresh, to its own tolerance.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from algrad.algebra.arraytype import Data, dtype_of, shape_of
from algrad.algebra.operation import Args, Flags, Pullback, or_zeros
from algrad.algebra.operations.comparison import ISFINITE
from algrad.algebra.protocols import Algebra
from algrad.algebra.questions import peek
from algrad.backends.drivers import Flat, vjp_flat
from algrad.backends.plain import owner
from algrad.control.callback import Callback
from algrad.control.cond import bind_cond
from algrad.control.custom import Custom
from algrad.control.deferred import Deferred
from algrad.control.scan import one_example_at_a_time
from algrad.control.staged import (
    are_present,
    instantiate_zeros,
    select,
    stage,
    strong_type,
    unselect,
)
from algrad.errors import UnsupportedError
from algrad.solvers.closure import Kernel
from algrad.solvers.host import FLAG, REAL
from algrad.solvers.jumps import Jumps
from algrad.solvers.quadpack import Domain, Rule
from algrad.solvers.slopes import nan_unless


@dataclass(eq=False)
class Integral(Custom):
    """Gives back the integrals of the outputs of `integrand`, a program of `t` and parameters.

    Takes those, whether they were found, the arrays of a `Domain`, and the parameters.
    """

    integrand: Kernel = field(repr=False)
    rule: Rule = field(repr=False)

    def _parts(self, args: Args) -> tuple[Data, Domain, Args]:
        found, *rest = args[self.arity :]
        return found, Domain(*rest[:4]), rest[4:]

    @property
    def _is_scalar(self) -> bool:
        return self.integrand.program.output_types == [REAL]

    def linearize(self, g: Algebra, args: Args, wanted: Flags) -> tuple[Args, Pullback]:
        (found, domain, parameters), (_, moving, active) = self._parts(args), self._parts(wanted)
        derivative = _Derivative(self.integrand, self.rule, moving, active)

        @np.errstate(all="ignore")
        def pullback(cotangents: Args) -> Args:
            if (known := peek(found)) is not None and not known:  # which saves costly integrals
                nan = g.add_all(g.sum(g.chain(c, np.nan)) for c in cotangents if c is not None)
                pairs = zip([*domain, *parameters], [*moving, *active])
                terms = [g.broadcast_to(nan, shape_of(x)) if flag else None for x, flag in pairs]
            elif self._is_scalar:
                # This gradient does not depend on the cotangent, so a Jacobian needs it only once.
                seed, terms = cotangents[0], derivative(g, domain, parameters, [np.float64(1)])
                terms = [x if x is None else g.chain(seed, x) for x in _spoiled(g, found, terms)]
            else:
                seeds = [or_zeros(g, c, y) for c, y in zip(cotangents, args)]
                terms = derivative(owner(*seeds, default=g), domain, parameters, seeds)
                terms = [x if x is None else nan_unless(g, found, x) for x in terms]
            return [None] * (self.arity + 1) + terms

        return g.bind(self, *args), pullback

    def push_forward(self, g: Algebra, args: Args, tangents: Args) -> tuple[Args, Args]:
        """The pullback is linear, so its own transpose is forward mode."""
        ys, pullback = self.linearize(g, args, are_present(tangents))
        zeros = [or_zeros(g, None, y) for y in ys]
        with np.errstate(all="ignore"):
            return ys, vjp_flat(g, lambda h, *cs: pullback(cs), zeros, [True] * len(ys))[1](
                tangents
            )

    def batch(self, g: Algebra, args: Args, batched: Flags) -> Data:
        return one_example_at_a_time(g, self, args, batched)


def _spoiled(g: Algebra, found: Data, terms: Args) -> Args:
    return [x if x is None else g.where(found, x, np.nan) for x in terms]


def as_integrals(
    integrand: Kernel, rule: Rule, ys: Args, found: Data, domain: Domain, parameters: Args
) -> list[Data]:
    """`ys`, with the derivatives of the integrals of `integrand`: NaN unless they were `found`."""
    n, args = len(ys), (*ys, found, *domain, *parameters)
    op = Integral(lambda g, *args: args[:n], n, integrand, rule, label="quad")
    return list(owner(*args).bind(op, *args))


def _integrate(g: Algebra, function: Flat, rule: Rule, domain: Domain) -> Args:
    """The integrals of the results of `function(algebra, t)`."""
    program, parameters = stage(function, [REAL], "quad")
    kernel, types = Kernel(program), [*map(strong_type, program.outputs), FLAG]
    op = Callback("quad", partial(rule.integrate, kernel), types)
    *ys, found = g.bind(op, *(g.stop_gradient(x) for x in (*domain, *parameters)))
    return as_integrals(kernel, rule, ys, found, domain, parameters)


@dataclass
class _Derivative:
    """Cotangents for the `moving` parts of the domain, and then for the `active` parameters."""

    integrand: Kernel
    rule: Rule
    moving: Domain
    active: Flags

    def __call__(self, g: Algebra, domain: Domain, parameters: Args, seeds: Args) -> list[Data]:
        a, b, wvar, _ = self.moving
        for_wvar = self._in_frequency(g, domain, parameters, seeds) if wvar else None
        flags = [a, b, *self.active]

        def filled(method: Callable[..., Args], h: Algebra) -> Args:
            terms = method(h, domain, parameters, seeds)
            likes = [*domain[:2], *parameters]
            filled = instantiate_zeros(h, terms, likes, flags)
            return [h.astype(x, dtype_of(like)) for x, like in zip(filled, select(likes, flags))]

        by_leibniz, by_substitution = partial(filled, self._leibniz), partial(filled, self._mapped)
        if not (a or b):
            terms = by_leibniz(g)
        elif self.rule.weight == "alg":
            terms = by_substitution(g)
        elif self.rule.weight:
            terms = by_leibniz(g)
        elif peek(is_smooth := self._has_smooth_ends(g, domain, parameters)) is None:
            terms = bind_cond(g, is_smooth, by_leibniz, by_substitution)
        else:
            terms = (by_leibniz if peek(is_smooth) else by_substitution)(g)
        for_a, for_b, *rest = unselect(terms, flags)
        return [for_a, for_b, for_wvar, None, *rest]

    def _paired(self, g: Algebra, t: Data, parameters: Args, seeds: Args) -> Data:
        """The integrand's outputs, weighted by their cotangents and added up."""
        ys = self.integrand.program.run(g, t, *parameters)
        return g.add_all(g.real(g.sum(g.chain(seed, y))) for seed, y in zip(seeds, ys))

    def _leibniz(self, g: Algebra, domain: Domain, parameters: Args, seeds: Args) -> Args:
        if any(self.moving[:2]) and str(self.rule.weight).startswith("alg"):
            raise _unsupported(self.rule, "limits")
        terms = []
        for is_moving, end, sign in zip(self.moving, _finite_ends(g, domain), (-1, 1)):
            if is_moving:
                term = self._paired(g, end, parameters, seeds) * self.rule.weight_at(end, domain)
                term = g.where(g.bind(ISFINITE, domain[sign > 0]), sign * term, 0)
            terms.append(term if is_moving else None)
        return *terms, *self._inside(g, domain, parameters, seeds)

    def _inside(self, g: Algebra, domain: Domain, parameters: Args, seeds: Args) -> Args:
        """The terms for the parameters, from under the integral sign and from moving jumps."""
        if not any(self.active):
            return [None] * len(parameters)

        def slopes(h: Algebra, t: Data) -> Args:
            function = lambda h, *ps: [self._paired(h, t, ps, seeds)]  # noqa: E731
            found = vjp_flat(h, function, parameters, self.active)[1]([np.float64(1)])
            return instantiate_zeros(h, found, parameters, self.active)

        terms = _integrate(g, slopes, self.rule, domain)
        if jumps := Jumps(self.integrand, self.active):
            types = list(map(strong_type, select(parameters, self.active)))
            op = Deferred(partial(self._at_jumps, jumps, len(parameters)), types)
            terms = list(map(g.add, terms, g.bind(op, *domain, *parameters, *seeds)))
        return unselect(terms, self.active)

    def _at_jumps(self, jumps: Jumps, count: int, g: Algebra, *args: Data) -> Args:
        domain, parameters, seeds = Domain(*args[:4]), args[4 : 4 + count], args[4 + count :]
        nodes = self.rule.nodes(self.integrand, *map(peek, args[: 4 + count]))
        sign = 1 if peek(domain.a) < peek(domain.b) else -1

        def height(t: Data) -> Data:
            return sign * self._paired(g, t, parameters, seeds) * self.rule.weight_at(t, domain)

        return jumps.cotangents(g, nodes, parameters, height)

    def _has_smooth_ends(self, g: Algebra, domain: Domain, parameters: Args) -> Data:
        """Whether the integrand nears its value at each moving end as a smooth function does."""
        domain = Domain(*map(g.stop_gradient, domain))
        parameters, ends = list(map(g.stop_gradient, parameters)), _finite_ends(g, domain)
        inwards = 1e-7 * (ends[1] - ends[0])
        is_smooth: Data = np.True_
        for end, step in select(list(zip(ends, (inwards, -inwards))), self.moving):
            points = end, end + step, end + 1000 * step
            runs = (self.integrand.program.run(g, t, *parameters) for t in points)
            for at, near, far in zip(*runs):
                gap, wider = (g.max(g.abs(at - y)) for y in (near, far))
                is_smooth = is_smooth & (gap <= 0.003 * wider + 1e-9 * g.max(g.abs(far)))
                is_smooth = is_smooth & g.bind(ISFINITE, gap)
        return is_smooth | g.equal(inwards, 0)

    def _mapped(self, g: Algebra, domain: Domain, parameters: Args, seeds: Args) -> Args:
        """The terms after a change of variable that holds the limits still.

        Leibniz's rule reads the integrand at a limit, where it may be 0 / 0, or past a jump.
        """
        fixed = domain._replace(a=g.stop_gradient(domain.a), b=g.stop_gradient(domain.b))

        def mapped(h: Algebra, u: Data, a: Data, b: Data, a0: Data, b0: Data, *ps: Data) -> Args:
            da, db = (h.where(np.isfinite(x0), x - x0, 0) for x, x0 in ((a, a0), (b, b0)))
            share = h.where(np.isfinite(a0), (u - a0) / (b0 - a0), 1)
            stretch = 1 + (db - da) / (b0 - a0)
            if self.rule.weight:
                stretch = stretch ** (1 + ps[-1].sum())
            ys = self.integrand.program.run(h, u + da + (db - da) * share, *ps[:-1])
            return [y * stretch for y in ys]

        inputs = [*domain[:2], *fixed[:2], *parameters, domain.wvar]
        program = stage(mapped, [REAL, *(g.type_of(x) for x in inputs)], "quad")[0]
        active = [*self.moving[:2], False, False, *self.active, False]
        inner = replace(self, integrand=Kernel(program), active=active)
        for_a, for_b, _, _, *rest, _ = inner._inside(g, fixed, inputs, seeds)
        return for_a, for_b, *rest

    def _in_frequency(self, g: Algebra, domain: Domain, parameters: Args, seeds: Args) -> Data:
        if self.rule.weight not in ("cos", "sin"):
            raise _unsupported(self.rule, "wvar")
        weight, sign = ("sin", -1) if self.rule.weight == "cos" else ("cos", 1)

        def moment(h: Algebra, t: Data) -> Args:
            return [sign * t * self._paired(h, t, parameters, seeds)]

        return _integrate(g, moment, replace(self.rule, weight=weight), domain)[0]


def _finite_ends(g: Algebra, domain: Domain) -> tuple[Data, Data]:
    """The limits, with a point inside the domain in place of one that is infinite."""
    a, b = (g.stop_gradient(x) for x in domain[:2])
    return tuple(
        g.where(g.bind(ISFINITE, end), end, g.where(g.bind(ISFINITE, other), other, 0) + g.sign(x))
        for end, x, other in ((domain.a, a, b), (domain.b, b, a))
    )


def _unsupported(rule: Rule, what: str) -> UnsupportedError:
    return UnsupportedError(
        f"quad with weight={rule.weight!r} has no derivative in its {what}",
        "Make the weight a part of the integrand, or change the variable so that they are fixed.",
    )
