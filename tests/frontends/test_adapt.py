"""What `adapt` reaches, what it leaves as it was, and how it is undone."""

import copy
import importlib
import math
import pickle
import sys
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

import algrad as ag

HEADER = """
import cmath, functools, math
import numpy as np
import numpy.linalg as la
import scipy.linalg, scipy.special as sp
from collections.abc import Iterable
from math import exp, pi
from numpy import array, float64, r_, sin, zeros as new
from scipy import stats
from scipy.special import logsumexp
from scipy.stats import norm

REAL, DTYPE = float, np.float64
N, erf_each = norm.cdf, np.vectorize(math.erf)

def filled(make, x):
    y = make(2)
    y[0] = x
    return y.sum()

def logged(f):
    def wrapper(x):
        return f(x)
    return wrapper

@logged
def with_defaults(x, exp=math.exp, *, convert=np.asarray):
    return exp(x) * convert(x)

def enclosed():
    import math as m
    from numpy import asarray
    return lambda x: m.sin(asarray(x))

closure = enclosed()

def imports_inside(x):
    import numpy, scipy.special
    from math import cos
    from scipy.linalg import expm
    return scipy.special.logsumexp(expm(numpy.array([[cos(x)]])))

class Point:
    def __init__(self, x):
        self.at = np.array([x, 1.0])
    def __add__(self, other):
        return Point(float(self.at[0] + other))
    def __rmul__(self, k):
        return Point(math.fabs(k) * self.at[0])
    @property
    def size(self):
        return math.hypot(*self.at)
    @staticmethod
    def twice(x, sqrt=math.sqrt):
        return 2 * sqrt(x)

class Column(Point):
    def __array__(self, dtype=None, copy=None):
        return self.at
"""
REACHED = [
    "np.asarray([x, 2], dtype=float).prod() + array([x], float64)[0]",
    "filled(np.zeros, x) * filled(new, x)",
    "math.log(x) + exp(x) * pi + sin([x, 1]).sum()",
    "abs(cmath.exp(complex(x, 2 * x)) + complex(x))",
    "REAL(x) ** 2 + np.float64(x) * float64(x) + int(9 * x) * x + round(9 * x) * x",
    "sum(map(float, [x, 1])) * sum(map(math.sin, [x, 1])) * sum(map(np.asarray, [x]))",
    "max(x, 0) * min([1.0, x, 2 * x]) * max(v for v in (float(x), 0.5))",
    "np.array([x * x]).item() + np.array([[1, x]]).item(0, 1) + np.array([[x, 2]]).tolist()[0][0]",
    "la.det([[x, 1], [2, x]]) + scipy.linalg.inv([[x]])[0, 0] + getattr(np, 'array')([x])[0]",
    "logsumexp([x, 1]) + sp.softmax([x, 1])[0] + np.polynomial.legendre.legval(2.0, [x, x])",
    "norm.logpdf(x) + stats.norm(1, x).pdf(2) + N(x)",
    "r_[x, 1:3].prod() + np.c_[[x], [2]].sum() + erf_each(x * np.ones(2)).sum()",
    "x * (type(np.sin(x)) is float64) * (type(np.array([x])) == np.ndarray) * isinstance(x, float)",
    "np.array(x) * (not isinstance(x, Iterable | None)) * (not hasattr(x, '__len__'))",
    "x * isinstance(np.array([x]), (Iterable, int)) * hasattr(np.array([x]), 'strides')",
    "(lambda kind: kind(x) * np.asarray([x], dtype=kind).astype(kind)[0])(DTYPE)",
    "(x * Point(2.0)).size * np.asarray(Column(x)).sum() * np.exp(Column(x))[0]",
    "filled(lambda n: np.ones(n).view(np.ndarray), x) * np.array([x]).view(float).view()[0]",
    "x * (1 + float(x).is_integer()) * (1 + np.floor(x).is_integer())",
    "np.array([x, x], copy=np._CopyMode.IF_NEEDED).prod()",
    "with_defaults(x) + closure(x) + imports_inside(x)",
    "(Point(x) + x).size * Point.twice(x)",
]


def slope(f, x, h=1e-6):
    return (f(x + h) - f(x - h)) / (2 * h)


@pytest.mark.parametrize("expression", REACHED)
def test_adapted_code_has_its_plain_value_and_derivative(library, expression):
    lib = library(f"{HEADER}\ndef f(x):\n    return {expression}")
    points = [0.3, 0.7]
    want = [(lib.f(x), slope(lib.f, x)) for x in points]
    f = ag.value_and_grad(lib.f)
    with ag.adapt(lib):
        assert [repr(lib.f(x)) for x in points] == [repr(y) for y, _ in want]
        assert_allclose([*map(f, points)], want, 1e-7)
        assert_allclose([*map(ag.jit(f), points)], want, 1e-7)
        assert_allclose(np.transpose(ag.vmap(f)(np.array(points))), want, 1e-7)
    with pytest.raises(TypeError):
        f(0.3)


UNCHANGED = [
    "type(1.0) is float, (1).__class__ is int, {float: 1}[type(1.0)], float.fromhex('0x1')",
    "isinstance(1.0, float), isinstance(1j, float | complex), issubclass(np.float64, float)",
    "np.ones(1, dtype=float).dtype, np.ones(1).astype(complex).dtype, np.dtype(REAL)",
    "np.ones(1, np.float32).dtype, np.ones(1, float64).dtype, np.ones(1).dtype == float64",
    "np.ones(1).dtype.type is np.float64, isinstance(np.pi * np.ones(1)[0], float64 | None)",
    "np.issubdtype(float64, np.floating), np.issubdtype('f8', float64), np.finfo(float64).bits",
    "type('Metres', (float,), {}).__mro__, type('Metres', (), {}).__module__, type(type)",
    "np.sum is np.sum, np.add.reduce([1, 2]), {np.sin: 1}[sin], isinstance(sin, np.ufunc)",
    "float(), float('1.5'), int('11', 2), complex('1j'), complex(imag=2), round(2.567, 1)",
    "max([], default=1), min('a', 'bb', key=len), max(1, 2.0), list(map(int, '12'))",
    "np.ones(2).view(np.recarray).shape, np.ones(1).tobytes(), np.ones(2).flags.c_contiguous",
    "np.ones(2) + np.ma.array([1, 2], mask=[0, 1]), np.ones(1).flat != 0",
    "np.eye(2) * np.ma.ones(2)",
    "np, exp, norm.name, exp.__name__, np.__version__, 'linalg' in dir(np), hasattr(np, 'special')",
]


@pytest.mark.parametrize("expression", UNCHANGED)
def test_names_keep_their_other_meanings_in_and_out_of_a_transform(library, expression):
    lib = library(f"{HEADER}\ndef f():\n    return repr(({expression}))")
    seen = [lib.f()]
    with ag.adapt(lib):
        seen.append(lib.f())
        ag.grad(lambda x: seen.append(lib.f()) or x)(1.0)
    assert seen == seen[:1] * 3


def test_a_name_that_the_module_compares_by_identity_is_itself_except_in_a_call(library):
    lib = library("""
        import numpy as np
        from numpy import mean
        def flags(reduce=np.sum, convert=np.asarray, xp=np):
            from numpy import add as plus
            alias = np
            return reduce is mean, convert is np.asarray, xp is np, alias is xp, plus is np.add
        def f(x):
            return mean([x, 1]) * np.array(x) * sum(flags(mean))
    """)
    with ag.adapt(lib):
        assert lib.flags(np.mean, np.asarray, np) == (True,) * 5 and lib.np is np
        assert ag.value_and_grad(lib.f)(1.0) == (5, 7.5)
        lib.mean = lambda xs: 2
        assert ag.value_and_grad(lib.f)(1.0) == (10, 10)


def test_what_adapted_code_makes_and_holds_pickles_as_the_original(library):
    lib = library(HEADER)
    with ag.adapt(lib):
        held = lib.exp, lib.sin, lib.array, lib.float64, lib.logsumexp, lib.filled, lib.np.zeros
        stored = pickle.dumps((held, lib.Point(2.0)))
        assert copy.deepcopy(lib.exp) is math.exp and type(lib.Point(2.0).at) is np.ndarray
    assert b"algrad" not in stored
    want = math.exp, np.sin, np.array, np.float64, scipy.special.logsumexp, lib.filled, np.zeros
    assert all(x is y for x, y in zip(pickle.loads(stored)[0], want))


def snapshot(lib):
    functions = lib.with_defaults.__closure__[0].cell_contents, lib.closure, lib.Point.twice
    held = [(f.__defaults__ or (), (f.__kwdefaults__ or {}).values()) for f in functions]
    cells = [cell.cell_contents for cell in lib.closure.__closure__]
    local = [x for pair in held for group in pair for x in group]
    return {name: id(x) for name, x in vars(lib).items()}, list(map(id, local + cells))


def test_the_last_undo_restores_everything_in_any_order(library):
    lib = library(HEADER)
    before = snapshot(lib)
    first, second = ag.adapt(lib), ag.adapt(lib.Point)
    first.undo()
    first.undo()
    assert ag.grad(lib.closure)(0.0) == 1 and snapshot(lib) != before
    with pytest.raises(ZeroDivisionError), second:
        raise ZeroDivisionError
    assert snapshot(lib) == before


def test_undo_keeps_what_was_assigned_meanwhile(library):
    lib = library("from math import exp")
    with ag.adapt(lib):
        lib.exp, lib.alias = 3, lib.exp
    assert lib.exp == 3 and lib.alias is math.exp


def test_submodules_are_adapted_whenever_they_load(library):
    lib = library(
        """
        import importlib
        from lib import early
        def f(x):
            from lib.inside import g
            return early.g(x) * g(x) * importlib.import_module("lib.by_name").g(x)
        """,
        early="import numpy as np\ng = lambda x: np.array(x)\ndef ones(): return np.ones(2)",
        inside="from math import sin\nfrom lib.early import ones\nT = ones()\ng = lambda x: sin(x)",
        by_name="def g(x): return float(x)",
        after="import math",
    )
    with ag.adapt(lib):
        assert_allclose(ag.grad(lib.f)(1.0), 2 * math.sin(1) + math.cos(1))
        assert ag.grad(importlib.reload(lib.inside).g)(0.0) == 1
    assert type(lib.inside.T) is np.ndarray and lib.inside.sin is math.sin
    assert type(lib.inside.__loader__) is type(lib.__spec__.loader)
    assert importlib.import_module("lib.after").math is math


def test_a_module_imported_in_a_transform_keeps_ordinary_constants(library):
    lib = library(
        "import numpy as np\ndef ones(): return np.ones(2)\ndef f(x):\n import lib.late\n return x",
        late="import lib\nT = lib.ones()",
    )
    with ag.adapt(lib):
        ag.grad(lib.f)(1.0)
    assert type(lib.late.T) is np.ndarray


def test_a_function_stands_for_its_own_module_alone(library):
    source = "import math\ndef g(x): return math.sin(x)\nclass C:\n def m(self): pass"
    lib = library("from lib import a, b", a=source, b=source)
    for target in lib.a.g, ag.jit(lib.a.g), lib.a.C, lib.a.C().m, "lib.a":
        with ag.adapt(target):
            assert ag.grad(lib.a.g)(0.0) == 1 and lib.b.math is math and lib.a.math is not math


def test_a_closure_that_one_submodule_makes_and_another_holds(library):
    lib = library(
        "import math\nfrom lib.factory import using\nsine = using(math)",
        factory="def using(xp): return lambda x: xp.sin(x)",
    )
    with ag.adapt(lib):
        assert ag.grad(lib.sine)(0.0) == 1
    assert lib.sine.__closure__[0].cell_contents is math


def test_a_package_that_replaces_itself_with_a_wrapper(library):
    lib = library("""
        import math, sys
        def f(x): return math.sin(x) * (type(float(x)) is float)
        class Wrapper:
            def __init__(self, module): self._module = module
            def __getattr__(self, name): return getattr(self._module, name)
        sys.modules[__name__] = Wrapper(sys.modules[__name__])
    """)
    with ag.adapt(lib):
        assert ag.grad(lib.f)(0.0) == ag.jit(ag.grad(lib.f))(0.0) == 1


def test_a_notebook_may_import_and_define_after_the_call(monkeypatch):
    monkeypatch.setitem(sys.modules, "notebook", notebook := ModuleType("notebook"))
    cells = [
        "import algrad as ag\nadapted = ag.adapt(__name__)",
        "import numpy as xp\nfrom math import *\nfrom numpy import float64",
        "class Metres(float): pass\nclass Single(float64): pass",
        "def f(x): return xp.array([sin(x), float(x), complex(x).real]).sum()",
        "first, same = ag.grad(f)(0.0), type(1.0) is float",
        "assert xp.ones(1, float64).dtype == float64 and isinstance(float64(1), float64 | None)",
        "assert xp.issubdtype(float64, xp.floating) and xp.issubdtype('f8', float64)",
        "def complex(x): return 5 * x",
        "second = ag.grad(f)(0.0)\nadapted.undo()",
    ]
    for cell in cells:
        exec(cell, vars(notebook))
    assert (notebook.first, notebook.second, notebook.same) == (3, 7, True)
    assert notebook.xp is np and notebook.sin is math.sin
    assert notebook.Metres.__bases__ == (float,) and notebook.Single.__bases__ == (np.float64,)


def test_numba_still_compiles_and_values_go_to_its_python_function(library):
    pytest.importorskip("numba")
    lib = library(
        "from lib import kernels\ndef f(x): return kernels.outer(x)",
        kernels="""
        import math, numba, numpy as np
        from numpy import zeros
        @numba.njit
        def inner(x): return math.exp(float(x))
        @numba.njit
        def outer(x):
            y = zeros(2, np.float64)
            y[0] = inner(x)
            return y.sum()
        """,
    )
    with ag.adapt(lib):
        assert lib.f(0.0) == ag.grad(lib.f)(0.0) == 1 and lib.kernels.outer.signatures


def test_tensors_need_no_transform(library):
    lib = library(HEADER)
    x = ag.tensor(0.75, requires_grad=True)
    with ag.adapt(lib):
        (lib.Point(x) + 0).size.backward()
    assert_allclose(x.grad, 0.6)


def test_threads_adapt_differentiate_and_call_at_once(library):
    source = "def f(x): return filled(np.zeros, exp(float(x))) * (sin is not exp)"
    lib = library(HEADER + source)
    before, done = snapshot(lib), threading.Event()

    def differentiate():
        for _ in range(30):
            with ag.adapt(lib):
                assert ag.grad(lib.f)(0.0) == 1

    def call():
        while not done.is_set():
            assert type(lib.f(0.0)) is np.float64

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            plain = pool.submit(call)
            errors = [job.exception() for job in [pool.submit(differentiate) for _ in range(3)]]
            done.set()
    finally:
        sys.setswitchinterval(interval)
    assert errors == [None] * 3 and plain.exception() is None and snapshot(lib) == before


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (np, "never changes numpy"),
        (math, "never changes math"),
        (scipy.special.logsumexp, "never changes scipy"),
        (ag, "never changes algrad"),
        (zlib.crc32, "zlib.crc32 is compiled code"),
        ("zlib", "zlib is compiled code"),
        (3.0, "not this float"),
    ],
)
def test_what_cannot_be_adapted_is_refused_before_anything_changes(library, target, message):
    lib = library("import math")
    with pytest.raises((TypeError, ValueError), match=message):
        ag.adapt(lib, target)
    assert lib.math is math
