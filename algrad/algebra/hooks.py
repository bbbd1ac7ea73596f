"""Functions that lower layers call and higher layers provide. Each is imported on first use.

These are the only calls that go up the layers, so the imports themselves have no cycle.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from importlib import import_module
from itertools import accumulate
from threading import RLock
from types import FrameType, ModuleType, TracebackType
from typing import TYPE_CHECKING, Any

from algrad.algebra.locks import awaited_by_fork

if TYPE_CHECKING:
    from algrad.algebra.operation import Args, Flags, Operation
    from algrad.algebra.protocols import Algebra

# A value's answers to NumPy's three protocols.
array_ufunc: Callable[..., Any]
array_function: Callable[..., Any]
array_namespace: Callable[[], Any]
# The algebra for bare data: of any kind, of another array library, and of SymPy.
default_algebra: Callable[[Sequence[Any]], Algebra]
library_algebra: Callable[[Any], Algebra]
Symbolic: Callable[[], Algebra]
# A call on the tracers of JAX, which have no contents.
call_staged: Callable[..., Any]
# What stands in for a missing rule.
evaluate_on_values: Callable[[Algebra, Operation, Args], Any]
vjp_by_jvp: Callable[[Algebra, Operation, Any, Args, Any, Flags], Args]
# A second try at the rule of a decomposition, where a tie has made it NaN.
terms_at_ties: Callable[[Any, Any, Args, Args], Args]
# An operator with a sparse operand, and one of SciPy's sparse arrays as a node of a tree.
sparse_operator: Callable[..., Any]
as_sparse_node: Callable[[Any], Any]
# A value, type, program or model in a notebook.
html: Callable[[Any], str]
# Conversions in code that is, or could be, adapted.
keeps_values: Callable[[Any, FrameType], bool]
python_numbers: Callable[[Any], Any]
advise_on_conversion: Callable[[Any], None]
explain_rejection: Callable[[BaseException], None]
# A context in which one module takes named sizes, from `len` too.
with_named_sizes: Callable[[dict[str, Any]], Any]
# The tables of pandas and xarray.
attach: Callable[[], None]
detach: Callable[[BaseException | None, TracebackType | None], None]
refuse_by_name: Callable[[], None]
bind_tables: Callable[[Any, Operation, Args], Any]
ufunc_on_tables: Callable[..., Any]
function_on_tables: Callable[..., Any]
holds_value: Callable[[Any], bool]
hides_value: Callable[[Any], bool]
unlabelled: Callable[[Any], Any]
relabelled: Callable[[Any, Any], Any]
in_order_of: Callable[[Any, Any], Any]
elements_of: Callable[[Any, str], Any]
as_node: Callable[[Any], Any]
TableCalls: Callable[[], Callable[..., Any]]

_PROVIDERS = {
    "array_ufunc": "algrad.numpy.hooks",
    "array_function": "algrad.numpy.hooks",
    "array_namespace": "algrad.numpy.hooks",
    "default_algebra": "algrad.backends.foreign",
    "library_algebra": "algrad.backends.devices",
    "call_staged": "algrad.compiler.engines.tracers",
    "Symbolic": "algrad.symbolic",
    "evaluate_on_values": "algrad.backends.lifted",
    "vjp_by_jvp": "algrad.backends.graph.transposes",
    "terms_at_ties": "algrad.backends.graph.splitting",
    "sparse_operator": "algrad.scipy.sparse.value",
    "as_sparse_node": "algrad.scipy.sparse.value",
    "html": "algrad.display.cards",
    "keeps_values": "algrad.frontends.adapt.methods",
    "python_numbers": "algrad.frontends.adapt.methods",
    "advise_on_conversion": "algrad.frontends.adapt.advice",
    "explain_rejection": "algrad.frontends.adapt.advice",
    "with_named_sizes": "algrad.frontends.adapt.sizes",
    "attach": "algrad.tables.attached",
    "detach": "algrad.tables.attached",
    "refuse_by_name": "algrad.tables.refusals",
    "bind_tables": "algrad.tables.entry",
    "ufunc_on_tables": "algrad.tables.entry",
    "function_on_tables": "algrad.tables.entry",
    "holds_value": "algrad.tables.entry",
    "hides_value": "algrad.tables.entry",
    "unlabelled": "algrad.tables.entry",
    "relabelled": "algrad.tables.entry",
    "in_order_of": "algrad.tables.entry",
    "elements_of": "algrad.tables.entry",
    "as_node": "algrad.tables.entry",
    "TableCalls": "algrad.tables.arguments",
}
_loading = awaited_by_fork(RLock())


def load(name: str) -> ModuleType:
    """Import one of algrad's modules on first use, safely from any thread.

    Python locks a module before its package, so two threads can each hold what the other needs,
    and one is then handed a half-made module. Hence one thread at a time, and packages first.
    """
    with _loading:
        for module in accumulate(name.split("."), "{}.{}".format):
            found = import_module(module)
    return found


def __getattr__(name: str) -> object:
    if name not in _PROVIDERS:
        raise AttributeError(name)
    globals()[name] = provider = getattr(load(_PROVIDERS[name]), name)
    return provider
