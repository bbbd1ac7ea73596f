"""What a dry run has found."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from algrad.algebra import trees
from algrad.algebra.arraytype import ArrayType
from algrad.algebra.trees import Tree
from algrad.checks import rendering
from algrad.checks.dry.costs import Amount, Costs
from algrad.checks.dry.diagnostics import Severity
from algrad.errors import encodable

if TYPE_CHECKING:
    from rich.console import RenderableType


@dataclass(frozen=True)
class Finding:
    """One thing that a dry run has to say, at one line of the user's code.

    :ivar severity: "error" if the code fails at all sizes, works only where independent names
        coincide, or contradicts what was declared. "requirement" if it works for some sizes only.
        "warning" if it runs, but is probably not what was meant. "note" for what could not be
        checked in general.
    :ivar message: what was found.
    :ivar filename: the file of that line.
    :ivar lineno: its number, from 1.
    :ivar counterexample: an integer for every name, at which the code fails. It is None for a
        silent mistake.
    :ivar details: further lines of text: the source, the operands and a way out.

    >>> import algrad as ag
    >>> (finding,) = ag.check(lambda x: x.reshape(-1, 4), "n").findings
    >>> finding.severity, finding.counterexample
    ('requirement', {'n': 2})
    """

    severity: Severity
    message: str
    filename: str
    lineno: int
    counterexample: dict[str, int] | None = None
    details: tuple[str, ...] = field(default=(), repr=False)

    def __str__(self) -> str:
        place = rendering.place(self.filename, self.lineno)
        return encodable(f"{place}: {self.severity}: {self.message}")


class Row(NamedTuple):
    """A line of the user's code, what it gave on its various visits, and its FLOPs."""

    filename: str
    lineno: int
    source: str
    types: tuple[ArrayType, ...]
    flops: Amount


class ModuleRow(NamedTuple):
    """A submodule of a PyTorch model. Its amounts include those of its own submodules."""

    name: str  # as in `named_modules`, where the model's own is empty
    kind: str
    depth: int  # the number of modules that were running around it
    types: tuple[ArrayType, ...]
    parameters: int
    flops: Amount


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    """The result of `check`. It prints as a table, in a terminal or Jupyter, and is true if `ok`.

    An amount, such as `flops`, is an integer where `sizes` binds every name in it. Otherwise it is
    a formula, which has `evaluate(sizes)` and `to_sympy()`.

    :ivar complete: whether the run reached the end.
    :ivar output: the result's `ArrayType`, or a tree of them, if the run is complete.
    :ivar findings: a list with a `Finding` for each error, requirement, warning and note.
    :ivar lines: a row for each line that computed something, with its `filename`, `lineno`,
        `source`, the `types` that it gave, and its `flops`.
    :ivar modules: a row for each PyTorch module that ran, with its `name`, `kind`, `depth`,
        `types`, `parameters` and `flops`.

    >>> import algrad as ag
    >>> report = ag.check(lambda w, x: x @ w, "float32[d k]", "float32[n d]")
    >>> report.ok, report.output, report.flops, report.peak_bytes
    (True, float32[n k], 2*d*k*n, 4*k*n)
    """

    complete: bool
    output: Tree
    findings: list[Finding]
    lines: Sequence[Row]
    _title: str
    _costs: Costs
    modules: Sequence[ModuleRow] = ()

    @property
    def ok(self) -> bool:
        """Whether the run reached the end with no error."""
        return self.complete and not any(f.severity == "error" for f in self.findings)

    @property
    def flops(self) -> Amount:
        """The arithmetic of one call, and of its backward pass with `grad=True`."""
        return self._costs.bound(self._costs.flops)

    @property
    def peak_bytes(self) -> Amount:
        """The most memory that one call holds at a time, beyond its inputs."""
        return self._costs.peak_bytes

    @property
    def input_bytes(self) -> Amount:
        """The memory of the inputs, a model's own weights included."""
        return self._costs.bound(self._costs.input_bytes)

    @property
    def parameters(self) -> Amount:
        """The number of a model's own weights, or else of elements in the first argument."""
        return self._costs.bound(self._costs.parameters)

    def largest(self, name: str, budget: int | float | str) -> int:
        """Find how large one size can be before memory runs out.

        :param name: the size's name. `sizes` must bind all the other names.
        :param budget: a number of bytes, or a string such as "16 GiB".
        :returns: the largest value at which the inputs and the peak fit in `budget`, or 0.

        >>> import algrad as ag
        >>> ag.check(lambda x: x @ x.T, "n d", sizes={"d": 100}).largest("n", "1 GB")
        11130
        """
        return self._costs.largest(name, budget, self.ok)

    def to_json(self) -> str:
        """The whole report as JSON, in which a formula or a type is a string."""
        return json.dumps(self._plain(), indent=2, ensure_ascii=False, default=str)

    def _plain(self) -> Mapping[str, Any]:
        leaves, structure = trees.flatten(self.output)
        texts = [x if isinstance(x, str) else repr(x) for x in leaves]
        return {
            "function": self._title,
            "ok": self.ok,
            "complete": self.complete,
            "output": _as_json(trees.unflatten(structure, texts)),
            "findings": [asdict(finding) for finding in self.findings],
            "lines": [row._asdict() for row in self.lines],
            "modules": [row._asdict() for row in self.modules],
            "sizes": self._costs.sizes,
            "parameters": self.parameters,
            "flops": self.flops,
            "peak_bytes": self.peak_bytes,
            "input_bytes": self.input_bytes,
        }

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return rendering.as_text(self)

    def __rich__(self) -> RenderableType:
        return rendering.as_rich(self)

    def _repr_html_(self) -> str:
        return rendering.as_html(self)


def _as_json(tree: Tree) -> Tree:
    """JSON's keys are strings, where a tree's may be anything."""
    if isinstance(tree, dict):
        return {str(key): _as_json(item) for key, item in tree.items()}
    return [_as_json(item) for item in tree] if isinstance(tree, list | tuple) else tree
