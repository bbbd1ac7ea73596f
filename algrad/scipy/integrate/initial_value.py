"""Initial value problems: SciPy's two interfaces, over the steppers of `algrad.solvers.ode`."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import scipy.integrate

from algrad.algebra import trees
from algrad.algebra.arraytype import FLOAT, INT, ArrayType, Data, shape_of, type_of
from algrad.algebra.dispatch import is_value
from algrad.algebra.operation import Args
from algrad.algebra.operations.guard import Guard
from algrad.algebra.questions import peek
from algrad.backends.plain import running
from algrad.control.callback import Callback
from algrad.control.cond import bind_cond
from algrad.errors import ShapeError, UnsupportedError, UsageError
from algrad.numpy.operands import cast, concrete, operand, owner
from algrad.scipy.drop_in import as_real, solver
from algrad.scipy.optimize.results import OptimizeResult
from algrad.shapes.constraints import unify
from algrad.solvers.closure import Closure, closure
from algrad.solvers.host import REAL, Message
from algrad.solvers.ode.constants import without_constants
from algrad.solvers.ode.control import RUNNING
from algrad.solvers.ode.solution import Solution, model_of
from algrad.solvers.ode.survey import Event
from algrad.solvers.ode.system import Problem, Settings, System, fixed
from algrad.solvers.ode.trajectory import DenseOutput, Trajectory, unpacked
from algrad.solvers.sparse.methods import warn_at_user

_STIFF = "Rodas5P"
_LARGEST_ALWAYS_STIFF = 12  # unknowns. With so few, a Jacobian costs less than compiling a switch.
_LEAST_RTOL = 100 * np.finfo(float).eps
# Each method's stepper, and the options that it takes beside the common ones.
_METHODS = {
    "RK23": ("RK23", ()),
    "RK45": ("RK45", ()),
    "DOP853": ("DOP853", ()),
    "Radau": (_STIFF, ("jac", "jac_sparsity")),
    "BDF": (_STIFF, ("jac", "jac_sparsity")),
    "LSODA": ("switching", ("jac", "lband", "uband", "min_step")),
}
_MESSAGES = (
    "Required step size is less than spacing between numbers.",
    "The solver successfully reached the end of the integration interval.",
    "A termination event occurred.",
)
_ODEINT_MESSAGES = (
    "Excess work done on this call (perhaps wrong Dfun type).",
    "Repeated error test failures (internal error).",
    "Integration successful.",
)
_ODEINT_TOLERANCE, _ODEINT_STEPS = 1.49012e-8, 500


@solver(scipy.integrate.solve_ivp)
def solve_ivp(
    fun: Data,
    t_span: Data,
    y0: Data,
    method: Data,
    t_eval: Data,
    dense_output: bool,
    events: Data,
    vectorized: bool,
    args: Data,
    options: dict[str, Data],
) -> Data:
    """As SciPy's `solve_ivp`, with derivatives in the times, `y0`, `args` and what `fun` captures.

    The explicit methods take SciPy's steps. A Rosenbrock method stands in for the stiff ones.

    >>> import algrad as ag
    >>> def left(rate):
    ...     return solve_ivp(lambda t, y: -rate * y, (0, 2), [1.0], rtol=1e-8).y[0, -1]
    >>> round(float(ag.grad(left)(0.5)), 5)  # -2 / e
    -0.73576
    """
    name, args = _name_of(method), _unpackable(args)
    start, end = map(as_real, t_span)
    y0 = _initial_state(operand(y0), name)
    t_eval = None if t_eval is None else _checked_times(t_eval, start, end)
    settings = _settings(name, dict(options), y0, abs(end - start))

    def rates(t: Data, y: Data) -> Data:
        return operand(fun(t, y[:, None], *args)).ravel() if vectorized else fun(t, y, *args)

    watched = [] if events is None else [events] if callable(events) else list(events)
    levels = [lambda t, y, f=f: _level(f(t, y, *args)) for f in watched]
    ((system, parameters), *others) = _systems(rates, levels, start, y0, "solve_ivp")
    kinds = [Event(x, _direction(f), _last(f)) for f, (x, _) in zip(watched, others)]
    model = model_of(_stepper(name, y0), system, kinds)
    problem = Problem(start, end, _packed(y0), parameters, settings)
    trajectory = Trajectory(Solution(model, problem, [xs for _, xs in others]), t_eval)
    (t, y), status, (_, _, attempts, implicit) = (
        trajectory.samples(),
        trajectory.status,
        trajectory.outcome,
    )
    found = [trajectory.events(i) for i in range(len(watched))]
    return OptimizeResult(
        t=t,
        y=y,
        sol=DenseOutput(trajectory) if dense_output else None,
        t_events=None if events is None else [t for t, _ in found],
        y_events=None if events is None else [y for _, y in found],
        nfev=_python(model.stepper.evaluations(attempts, implicit)),
        njev=_python(implicit),
        nlu=_python(implicit),
        status=_python(status),
        message=Message.among(_MESSAGES, status + 1),
        success=_python(status >= 0),
    )


@solver(scipy.integrate.odeint)
def odeint(func: Data, y0: Data, t: Data, args: Data, tfirst: bool, **options: Data) -> Data:
    """As SciPy's `odeint`, with derivatives in `t`, `y0`, `args` and what `func` captures.

    >>> import algrad as ag
    >>> def left(rate):
    ...     return odeint(lambda y, t: -rate * y, 1.0, [0, 2])[-1, 0]
    >>> round(float(ag.grad(left)(0.5)), 5)  # -2 / e
    -0.73576
    """
    if not isinstance(args, tuple):
        raise TypeError("Extra arguments must be in a tuple.")
    y0, t = operand(y0), cast(operand(t), FLOAT)
    if y0.dtype.kind == "c":
        raise TypeError("odeint takes only real states; use solve_ivp for complex ones.")
    if y0.ndim > 1:
        raise ValueError("Initial condition y0 must be one-dimensional.")
    if t.ndim != 1 or t.shape == (0,):
        raise ValueError("Output times t must be one-dimensional.")
    y0, gaps = cast(y0, FLOAT).reshape(-1), np.diff(t)
    _require(
        np.all(gaps >= 0) | np.all(gaps <= 0),
        "The values in t must be monotonically increasing or monotonically decreasing; repeated "
        "values are allowed.",
    )

    def rates(t: Data, y: Data) -> Data:
        return func(t, y, *args) if tfirst else func(y, t, *args)

    ((system, parameters),) = _systems(rates, [], t[0], y0, "odeint")
    model = model_of(_stepper("LSODA", y0), system, [])
    problem = Problem(t[0], t[-1], y0, parameters, _odeint_settings(y0, **options))
    found = Solution(model, problem, []).states(t, progress=bool(options["full_output"]))
    status = _reported(found.outcome.status, options["printmessg"])
    y = found.rows + 0 * status if is_value(status) else found.rows  # which keeps the warning alive
    if not options["full_output"]:
        return y
    size, time, *counts = found.progress[1:].T
    steps, attempts, implicit = (cast(np.where(x == x, x, 0), INT) for x in counts)
    return y, {
        "hu": size,
        "tcur": time,
        "nst": steps,
        "nfe": model.stepper.evaluations(attempts, implicit),
        "nje": implicit,
        "nqu": 0 * steps + 5,
        "mused": 1 + cast(implicit > 0, INT),
        "message": Message.among(_ODEINT_MESSAGES, status + 2),
    }


def _systems(
    rates: Callable[..., Data], levels: list[Callable[..., Data]], t: Data, y0: Data, name: str
) -> list[tuple[System, list[Data]]]:
    """The rates and each event's function, on real vectors, with the values that they captured."""
    is_complex, (n,) = y0.dtype.kind == "c", shape_of(y0)

    def state(y: Data) -> Data:
        return (
            owner(y).copy(unpacked(y, is_complex))
            if is_value(y)
            else np.array(unpacked(y, is_complex))
        )

    def slopes(t: Data, y: Data) -> Args:
        found = operand(rates(t, state(y)))
        if found.dtype.kind not in "biufc":
            raise UsageError(
                f"the function of {name} must return the rates, not {found.tolist()!r}"
            )
        if found.ndim > 1 and (name == "odeint" or found.shape[:-1] != (1,)):
            raise ShapeError(f"the function of {name} must give a vector, not {type_of(found)}")
        if name == "odeint" or found.size != 1:
            unify(found.size, n, f"the function of {name} gives {{a}} rates for {{b}} unknowns")
        if found.dtype.kind == "c" and not is_complex:
            raise UnsupportedError(
                f"the function of {name} gives complex rates for a real state",
                "Make y0 complex, or take the real part.",
            )
        g = owner(found, y)
        return [_packed(g.broadcast_to(g.flat(cast(found, y0.dtype)), (n,)))]

    functions = [slopes, *(lambda t, y, f=f: [f(t, state(y))] for f in levels)]
    types = [REAL, ArrayType((2 * n if is_complex else n,), FLOAT)]
    traced = [closure(f, types, name) for f in functions]
    if all(isinstance(f, Closure) for f in traced):
        return [_system(f, is_complex) for f in traced if isinstance(f, Closure)]
    # It may want the contents of `t` or of `y`, which it can have unless some transform lacks them.
    point = fixed([t, _packed(y0)])
    if any(peek(x) is None for x in (*point, *trees.leaves_of([f(*point) for f in functions]))):
        raise next(f.error for f in traced if not isinstance(f, Closure))
    return [(System(f, is_complex), []) for f in functions]


def _system(f: Closure, is_complex: bool) -> tuple[System, list[Data]]:
    is_one_off = any(g.is_abstract for g in running())  # the program around it is what is kept
    program, constants = (f.program, []) if is_one_off else without_constants(f.program)
    return System(program, is_complex), [*f.captured, *constants]


def _packed(y: Data) -> Data:
    g = owner(y)
    return g.concat([g.real(y), g.imag(y)]) if y.dtype.kind == "c" else y


def _require(holds: Data, message: str) -> None:
    """Raise SciPy's error: now, or when the program runs."""
    owner(holds).bind(Guard(ValueError(message)), np.all(holds))


def _python(x: Data) -> Data:
    return x if is_value(x) else x.item()


def _name_of(method: Data) -> str:
    for name in _METHODS:
        if method is getattr(scipy.integrate, name) or (isinstance(method, str) and method == name):
            return name
    if isinstance(method, type) and issubclass(method, scipy.integrate.OdeSolver):
        raise UnsupportedError(
            f"algrad cannot see through the solver class {method.__name__}",
            f"Use one of {', '.join(_METHODS)}, or write its steps in ag.while_loop.",
        )
    raise ValueError(f"`method` must be one of {list(_METHODS)} or OdeSolver class.")


def _stepper(name: str, y0: Data) -> str:
    is_small = type(y0.size) is int and y0.size <= _LARGEST_ALWAYS_STIFF
    return _STIFF if name == "LSODA" and is_small else _METHODS[name][0]


def _unpackable(args: Data) -> tuple[Data, ...]:
    try:
        return () if args is None else tuple(args)
    except TypeError as error:
        raise TypeError(
            "Supplied 'args' cannot be unpacked. Please supply `args` as a tuple (e.g. `args=(p,)`)"
        ) from error


def _initial_state(y0: Data, method: str) -> Data:
    if y0.dtype.kind == "c" and method in ("Radau", "LSODA"):
        raise ValueError(
            "`y0` is complex, but the chosen solver does not support integration in a complex "
            "domain."
        )
    if y0.ndim != 1:
        raise ValueError("`y0` must be 1-dimensional.")
    if y0.shape == (0,):
        raise UnsupportedError("under a transform, solve_ivp needs at least one unknown")
    _require(np.isfinite(y0), "All components of the initial state `y0` must be finite.")
    return cast(y0, complex if y0.dtype.kind == "c" else FLOAT)


def _checked_times(t_eval: Data, start: Data, end: Data) -> Data:
    t = cast(operand(t_eval), FLOAT).copy()
    if t.ndim != 1:
        raise ValueError("`t_eval` must be 1-dimensional.")
    is_within = (t >= np.minimum(start, end)) & (t <= np.maximum(start, end))
    _require(is_within, "Values in `t_eval` are not within `t_span`.")
    gaps = np.diff(t)
    is_sorted = ((gaps > 0) | (end <= start)) & ((gaps < 0) | (end >= start))
    _require(is_sorted, "Values in `t_eval` are not properly sorted.")
    return t


def _tolerance(name: str, x: Data, y0: Data) -> Data:
    """A number, or one for each element of the real vector."""
    x = cast(operand(fixed(operand(x))), FLOAT)
    if not x.ndim:
        return x[()]
    if x.ndim > 1:
        raise ValueError(f"`{name}` has wrong shape.")
    unify(x.size, y0.size, f"`{name}` has wrong shape: {{a}} elements for {{b}} unknowns")
    return np.concatenate([x, x]) if y0.dtype.kind == "c" else x


def _settings(method: str, options: dict[str, Data], y0: Data, span: Data) -> Settings:
    rtol = _tolerance("rtol", options.pop("rtol", 1e-3), y0)
    atol = _tolerance("atol", options.pop("atol", 1e-6), y0)
    _require(atol >= 0, "`atol` must be positive.")
    if peek(np.any(rtol < _LEAST_RTOL)):
        message = (
            "At least one element of `rtol` is too small. Setting `rtol = np.maximum(rtol, {})`."
        )
        warn_at_user(message.format(_LEAST_RTOL), UserWarning)
    max_step, first_step = as_real(options.pop("max_step", np.inf)), options.pop("first_step", None)
    _require(max_step > 0, "`max_step` must be positive.")
    if first_step is not None:
        _require(as_real(first_step) > 0, "`first_step` must be positive.")
        _require(as_real(first_step) <= span, "`first_step` exceeds bounds.")
    known = {name: options.pop(name) for name in _METHODS[method][1] if name in options}
    min_step = as_real(known.get("min_step", 0))
    _require(min_step >= 0, "`min_step` must be nonnegative.")
    if options:
        names = ", ".join(f"`{name}`" for name in options)
        message = f"The following arguments have no effect for a chosen solver: {names}."
        warn_at_user(message, UserWarning)
    first_step = as_real(0 if first_step is None else first_step)
    return fixed(Settings(np.maximum(rtol, _LEAST_RTOL), atol, first_step, min_step, max_step))


def _odeint_settings(
    y0: Data, rtol: Data, atol: Data, tcrit: Data, h0: Data, hmin: Data, hmax: Data, **options: Data
) -> Settings:
    rtol, atol = (
        _tolerance(name, _ODEINT_TOLERANCE if x is None else x, y0)
        for name, x in (("rtol", rtol), ("atol", atol))
    )
    _require(np.all(rtol >= 0) & np.all(atol >= 0), "Tolerances must not be negative.")
    first, least, most = (abs(as_real(x)) for x in (h0, hmin, hmax))
    # LSODA reaches order 12, so a method of order 5 is allowed more steps for the same work.
    attempts = 10 * (concrete(options["mxstep"], "mxstep of odeint").item() or _ODEINT_STEPS)
    stops = cast(operand(() if tcrit is None else tcrit), FLOAT).reshape(-1)
    most, rtol = np.where(most > 0, most, np.inf)[()], np.maximum(rtol, _LEAST_RTOL)
    return fixed(Settings(rtol, atol, first, least, most, np.int64(attempts), stops))


def _reported(status: Data, always: bool) -> Data:
    """`status`, after SciPy's warning about it: now, or when the program runs."""

    def warn(status: Data) -> Args:
        advice = (
            ""
            if status == RUNNING
            else " Run with full_output = 1 to get quantitative information."
        )
        warn_at_user(_ODEINT_MESSAGES[status + 2] + advice, scipy.integrate.ODEintWarning)
        return [status]

    op, g = Callback("odeint", warn, [type_of(status)]), owner(status)
    is_due = (status != RUNNING) | bool(always)
    if (known := peek(is_due)) is not None:
        return warn(peek(status))[0] if known else status
    return bind_cond(g, is_due, lambda h, x: h.bind(op, x), lambda _, x: [x], [status])[0]


def _level(y: Data) -> Data:
    unify(operand(y).size, 1, "an event's function must give one number, not {a}")
    return as_real(y)


def _direction(event: Data) -> float:
    return float(np.sign(concrete(getattr(event, "direction", 0), "the direction of an event")))


def _last(event: Data) -> int | None:
    terminal = getattr(event, "terminal", None) or 0
    if int(terminal) != terminal or terminal < 0:
        raise ValueError(
            "The `terminal` attribute of each event must be a boolean or positive integer."
        )
    return int(terminal) or None
