"""The coefficients of the methods. The explicit ones are read from SciPy's classes.

Over a step of size `h` from `(t, y)`, stage `i` is taken at `t + c[i] * h` and `y + h * a[i] @ k`.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.integrate

from algrad.algebra.arraytype import Data


class Tableau(NamedTuple):
    """With stages `k`, the new state is `y + h * b @ k`, and its errors are `h * errors @ k`.

    At a fraction `x` of the step, the state is `y + x * h * (q[0] + x * (q[1] + ...))`, where
    `q = dense @ k`. If it `alternates`, the factors inside are `1 - x` and `x` in turn.
    """

    a: Data
    b: Data
    c: Data
    errors: Data
    dense: Data
    error_order: int
    alternates: bool = False


def _padded(rows: Data, width: int) -> Data:
    return np.array([np.pad(np.asarray(row, float), (0, width - len(row))) for row in rows])


def _embedded(method: Data) -> Tableau:
    """The last stage is the slope at the end of the step, and so the first of the next step."""
    a = _padded([*method.A, method.B], method.n_stages + 1)
    c, order = np.append(method.C, 1.0), method.error_estimator_order
    return Tableau(a, a[-1], c, method.E[None].copy(), method.P.T.copy(), order)


def _dop853(method: Data) -> Tableau:
    """Three further stages serve only the dense output."""
    c = np.concatenate([method.C, [1.0], method.C_EXTRA])
    a = _padded([*method.A, method.B, *method.A_EXTRA], len(c))
    b, (first, last) = a[method.n_stages], np.eye(len(c))[[0, method.n_stages]]
    dense = np.array([b, first - b, 2 * b - first - last, *method.D])
    errors = _padded([method.E5, method.E3], len(c))
    return Tableau(a, b, c, errors, dense, method.error_estimator_order, alternates=True)


RK23 = _embedded(scipy.integrate.RK23)
RK45 = _embedded(scipy.integrate.RK45)
DOP853 = _dop853(scipy.integrate.DOP853)

# Rodas5P, Steinebach's Rosenbrock method of order 5 (BIT Numerical Mathematics, 2023). A stage is
# found from `(1 - GAMMA * h * f_y) @ k[i] = GAMMA * (f + COUPLING[i] @ k + h * DRIFT[i] * f_t)`.
GAMMA = 0.21193756319429014
# fmt: off
_LAST = [-7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256,
         0.030198172008377946]
_A = [
    [],
    [3.0],
    [2.849394379747939, 0.45842242204463923],
    [-6.954028509809101, 2.489845061869568, -10.358996098473584],
    [2.8029986275628964, 0.5072464736228206, -0.3988312541770524, -0.04721187230404641],
    _LAST,
    [*_LAST, 1.0],
    [*_LAST, 1.0, 1.0],
]
_C = [0.0, 0.6358126895828704, 0.4095798393397535, 0.9769306725060716, 0.4288403609558664,
      1.0, 1.0, 1.0]
_COUPLING = [
    [],
    [-14.155112264123755],
    [-17.97296035885952, -2.859693295451294],
    [147.12150275711716, -1.41221402718213, 71.68940251302358],
    [165.43517024871676, -0.4592823456491126, 42.90938336958603, -5.961986721573306],
    [24.854864614690072, -3.0009227002832186, 47.4931110020768, 5.5814197821558125,
     -0.6610691825249471],
    [30.91273214028599, -3.1208243349937974, 77.79954646070892, 34.28646028294783,
     -19.097331116725623, -28.087943162872662],
    [37.80277123390563, -3.2571969029072276, 112.26918849496327, 66.9347231244047,
     -40.06618937091002, -54.66780262877968, -9.48861652309627],
]
_DRIFT = [GAMMA, -0.42387512638858027, -0.3384627126235924, 1.8046452872882734, 2.325825639765069]
_INTERPOLATION = [
    [25.948786856663858, -2.5579724845846235, 10.433815404888879, -2.3679251022685204,
     0.524948541321073, 1.1241088310450404, 0.4272876194431874, -0.17202221070155493],
    [-9.91568850695171, -0.9689944594115154, 3.0438037242978453, -24.495224566215796,
     20.176138334709044, 15.98066361424651, -6.789040303419874, -6.710236069923372],
    [11.419903575922262, 2.8879645146136994, 72.92137995996029, 80.12511834622643,
     -52.072871366152654, -59.78993625266729, -0.15582684282751913, 4.883087185713722],
]
# fmt: on


def _rodas() -> tuple[Tableau, Data, Data]:
    """The method, with a ninth stage that measures the error of its dense output.

    A stiff solution forgets where it started, so a huge step can end at the right place and be far
    off in between. The ninth stage is the residual of the interpolant, halfway along the step.
    """
    b, *bends = _padded([[*_LAST, 1.0, 1.0, 1.0], *_INTERPOLATION], 9)
    dense = np.diff([-b, *bends, 0 * b], axis=0)
    powers = np.arange(1, 5)
    halfway, slope = 0.5**powers @ dense, powers * 0.5 ** (powers - 1) @ dense
    tableau = Tableau(_padded([*_A, halfway], 9), b, np.array([*_C, 0.5]), np.eye(9)[7:], dense, 4)
    return tableau, _padded([*_COUPLING, -slope], 9), _padded([_DRIFT], 9)[0]


RODAS, COUPLING, DRIFT = _rodas()
