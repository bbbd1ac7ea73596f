"""Write a NumPy model once: evaluate it, check its shapes, differentiate it, compile it.

Each name loads its module on first use, so that importing the package costs nothing.
"""

from typing import TYPE_CHECKING

from algrad.algebra.hooks import load as _load

__version__ = "0.2.0"

__all__ = [
    "Algebra",
    "Analytic",
    "Arith",
    "Array",
    "ArrayType",
    "Check",
    "Compare",
    "Core",
    "Elementwise",
    "Eval",
    "Exact",
    "Finding",
    "Graph",
    "Linear",
    "Linked",
    "Matrix",
    "Operation",
    "Report",
    "ShapeError",
    "Symbolic",
    "Tensor",
    "UnsupportedError",
    "Value",
    "adapt",
    "check",
    "check_algebra",
    "check_gradients",
    "check_operation",
    "checkpoint",
    "cond",
    "custom_jvp",
    "custom_vjp",
    "debug_nans",
    "draw",
    "explain",
    "formula",
    "from_jax",
    "from_sympy",
    "from_torch",
    "grad",
    "hessian",
    "hvp",
    "implicit",
    "jacobian",
    "jit",
    "jvp",
    "loops",
    "nn",
    "no_grad",
    "ones",
    "ones_like",
    "scan",
    "sharded",
    "stages",
    "stop_gradient",
    "tensor",
    "to_source",
    "value_and_grad",
    "vjp",
    "vmap",
    "while_loop",
    "zeros",
    "zeros_like",
]

_HOMES = {
    "algebra.arrays": "Array",
    "algebra.arraytype": "ArrayType",
    "algebra.core": "Core",
    "errors": "ShapeError UnsupportedError",
    "algebra.operation": "Elementwise Linear Operation",
    "algebra.protocols": "Algebra Analytic Arith Compare Linked Matrix",
    "algebra.value": "Value",
    "backends.check": "Check",
    "backends.eval": "Eval",
    "backends.exact": "Exact",
    "backends.graph.record": "Graph",
    "backends.graph.nodes": "debug_nans",
    "solvers.implicit": "implicit",
    "symbolic": "Symbolic",
    "checks.conformance": "check_algebra check_operation",
    "checks.dry_run": "check",
    "checks.gradients": "check_gradients",
    "checks.report": "Finding Report",
    "display.drawing": "draw",
    "display.stepper": "explain",
    "frontends.adapt": "adapt",
    "frontends.loops": "loops",
    "frontends.libraries": "from_jax from_torch",
    "tensors": "Tensor no_grad ones ones_like tensor zeros zeros_like",
    "transforms.control": "checkpoint cond scan while_loop",
    "transforms.custom": "custom_jvp custom_vjp stop_gradient",
    "transforms.export": "to_source",
    "transforms.formula": "formula",
    "transforms.from_sympy": "from_sympy",
    "transforms.gradients": "grad jvp value_and_grad vjp",
    "transforms.jacobians": "hessian hvp jacobian",
    "transforms.jit": "jit",
    "transforms.jit.stages": "stages",
    "transforms.sharded": "sharded",
    "transforms.vmap": "vmap",
}

if TYPE_CHECKING:
    from algrad import nn
    from algrad.algebra.arrays import Array
    from algrad.algebra.arraytype import ArrayType
    from algrad.algebra.core import Core
    from algrad.algebra.operation import Elementwise, Linear, Operation
    from algrad.algebra.protocols import Algebra, Analytic, Arith, Compare, Linked, Matrix
    from algrad.algebra.value import Value
    from algrad.backends.check import Check
    from algrad.backends.eval import Eval
    from algrad.backends.exact import Exact
    from algrad.backends.graph.nodes import debug_nans
    from algrad.backends.graph.record import Graph
    from algrad.checks.conformance import check_algebra, check_operation
    from algrad.checks.dry_run import check
    from algrad.checks.gradients import check_gradients
    from algrad.checks.report import Finding, Report
    from algrad.display.drawing import draw
    from algrad.display.stepper import explain
    from algrad.errors import ShapeError, UnsupportedError
    from algrad.frontends.adapt import adapt
    from algrad.frontends.libraries import from_jax, from_torch
    from algrad.frontends.loops import loops
    from algrad.solvers.implicit import implicit
    from algrad.symbolic import Symbolic
    from algrad.tensors import Tensor, no_grad, ones, ones_like, tensor, zeros, zeros_like
    from algrad.transforms.control import checkpoint, cond, scan, while_loop
    from algrad.transforms.custom import custom_jvp, custom_vjp, stop_gradient
    from algrad.transforms.export import to_source
    from algrad.transforms.formula import formula
    from algrad.transforms.from_sympy import from_sympy
    from algrad.transforms.gradients import grad, jvp, value_and_grad, vjp
    from algrad.transforms.jacobians import hessian, hvp, jacobian
    from algrad.transforms.jit import jit
    from algrad.transforms.jit.stages import stages
    from algrad.transforms.sharded import sharded
    from algrad.transforms.vmap import vmap
else:

    def __getattr__(name: str) -> object:
        if name in ("math", "nn", "numpy", "scipy"):
            return _load(f"algrad.{name}")
        for home, names in _HOMES.items():
            if name in names.split():
                globals()[name] = found = getattr(_load(f"algrad.{home}"), name)
                return found
        raise AttributeError(f"module 'algrad' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
