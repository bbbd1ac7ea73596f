"""A function's result as a SymPy formula in matrix notation."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from contextlib import ExitStack, suppress

from algrad.algebra import hooks
from algrad.algebra.arraytype import Data
from algrad.algebra.operation import Elementwise
from algrad.algebra.operations.indexing import Slice
from algrad.algebra.operations.layout import Permute, Reshape
from algrad.algebra.program import Instruction, Var
from algrad.algebra.trees import Tree
from algrad.errors import AlgradError, ArgumentError, located
from algrad.symbolic.containers import as_display
from algrad.symbolic.factorisations import TriangularGradient
from algrad.symbolic.index_algebra import IndexAlgebra
from algrad.symbolic.index_notation import markers_in
from algrad.symbolic.indexed_array import IndexedArray, axes
from algrad.symbolic.naming import to_sympy
from algrad.transforms.arguments import Function
from algrad.transforms.described import NamedProgram, NeedsIntegerError
from algrad.transforms.formula_trace import FormulaTrace


def formula(f: Function, *specs: Tree, symmetric: Iterable[str] = ()) -> Tree:
    """The result of `f` as a SymPy expression, in symbols named after its parameters.

    A scalar becomes a `Symbol`, a vector a column `MatrixSymbol`, a matrix a `MatrixSymbol` and
    anything larger an `IndexedBase`. A part that repeats is named after the variable that held it.

    :param f: the function, which may be the result of a transform such as `grad`.
    :param specs: the shape of each argument, as for `check`. An array, or a tree of specs and
        arrays, will do too.
    :param symmetric: the names of the parameters that are symmetric matrices.
    :returns: an expression, or a tree of them if `f` returns a tree.

    >>> import algrad as ag, numpy as np
    >>> def loss(w, X, y):
    ...     return np.sum((X @ w - y) ** 2)
    >>> formula(ag.grad(loss), "d", "n d", "n")
    2*X.T*(X*w - y)
    >>> formula(ag.hessian(loss), "d", "n d", "n")
    2*X.T*X
    >>> formula(ag.grad(lambda x, P: x @ P @ x), "d", "d d", symmetric=["P"])
    2*P*x
    """
    described, trace = _traced(f, specs)
    names = _symmetric_inputs(described, [symmetric] if isinstance(symmetric, str) else symmetric)
    run = _Run(IndexAlgebra(), described, names)
    if run.g.softmaxes:  # forward mode uses the exponentials before they are known for a softmax's
        run = _Run(IndexAlgebra(run.g), described, names)
    if any(markers_in(y.entry) for y in run.results):
        run = _Run(IndexAlgebra(run.g, run.g.optional.keys - run.needed_terms()), described, names)
    variables = run.variables(trace)
    taken = described.sizes | set(described.names)
    formulas = to_sympy(run.g.nodes, run.results, variables, taken, run.g.is_real)
    return as_display(described.result(formulas))


def _traced(f: Function, specs: Sequence[Tree]) -> tuple[NamedProgram, FormulaTrace]:
    """Where code wants a real integer, as `np.eye(len(y))` does, try again with it adapted."""
    adapted: list[object] = []
    with ExitStack() as stack:
        while True:
            try:
                with FormulaTrace() as trace:
                    return NamedProgram(f, specs, trace), trace
            except NeedsIntegerError as error:
                if error.module is None or any(error.module is names for names in adapted):
                    raise
                adapted.append(error.module)
                stack.enter_context(hooks.with_named_sizes(error.module))


def _symmetric_inputs(described: NamedProgram, listed: Iterable[str]) -> set[str]:
    shapes = {name: x.shape for name, x in zip(described.names, described.program.inputs)}
    square = [name for name, shape in shapes.items() if len(shape) == 2 and shape[0] == shape[1]]
    for name in (names := list(listed)):
        if name not in square:
            fault = "is not a square matrix" if name in list(shapes) else "is not a parameter"
            raise ArgumentError(
                f"symmetric names {name!r}, which {fault}",
                f"The square matrices are {', '.join(square)}."
                if square
                else 'A square matrix has a spec such as "n n".',
            )
    return set(names)


class _Run:
    """One run of the program in index notation."""

    def __init__(self, g: IndexAlgebra, described: NamedProgram, symmetric: set[str]) -> None:
        self.g, self._symmetric, program = g, symmetric, described.program
        self._values = {
            x: self.g.symbol(name, x.type, name in symmetric)
            for name, x in zip(described.names, program.inputs)
        }
        for instruction in program.instructions:
            self._apply(instruction)
        self.results = [self.g.finished(self._value(y)) for y in program.outputs]

    def _value(self, x: Data) -> Data:
        return self._values[x] if type(x) is Var else x

    def _apply(self, instruction: Instruction) -> None:
        with located(instruction.location):
            y = self.g.bind(instruction.op, *map(self._value, instruction.args))
        self._values.update(zip(instruction.results, y if instruction.several else (y,)))

    def needed_terms(self) -> set[Hashable]:
        """The gradient in a symmetric matrix is shown as symmetric, and not as a triangle."""
        needed = self.g.optional.needed_by([y.entry for y in self.results])
        if not (self._symmetric and all(self.g.were_symmetric)):
            return needed
        still_needed = self.g.optional.needed_by([*map(_symmetric_part, self.results)])
        return {key for key in needed if key in still_needed or type(key) is not TriangularGradient}

    def variables(self, trace: FormulaTrace) -> list[tuple[str, IndexedArray]]:
        """The user's variables. One that no result needs may still be the best name for a part."""
        for instruction in trace.instructions:
            is_cheap = isinstance(instruction.op, Elementwise | Reshape | Permute | Slice)
            is_ready = all(x in self._values for x in instruction.variables)
            if is_cheap and is_ready and instruction.results[0] not in self._values:
                with suppress(AlgradError):
                    self._apply(instruction)
        known = [(name, self._values[x]) for name, x in trace.variables() if x in self._values]
        arrays = [(name, self.g.finished(x)) for name, x in known]
        return [(name, x) for name, x in arrays if not markers_in(x.entry)]


def _symmetric_part(y: IndexedArray) -> Data:
    if len(y.shape) != 2 or y.shape[0] != y.shape[1]:
        return y.entry
    return y.entry + y.at(axes(y.shape)[::-1])
