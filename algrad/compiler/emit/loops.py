"""Emits a kernel as a loop nest, vectorised along the last axis.

Loop-invariant values are hoisted to the outermost loop possible. If a row is not a whole number of
vectors, its last vector overlaps the one before, so the body needs no remainder loop and no masked
store. Sums mask out the lanes that they have already added.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

from algrad.algebra.operations.arithmetic import Pow
from algrad.compiler.emit.boxes import PaddedLoads
from algrad.compiler.emit.intrinsics import LONG, Gate, applied, cost, identity
from algrad.compiler.llvm import elementary, ir
from algrad.compiler.llvm.ir import F32, F64, I32, I64, Function, Operand, Register, element_of
from algrad.compiler.llvm.registers import REDUCTIONS
from algrad.compiler.llvm.targets import Target
from algrad.compiler.lowering.kernels import Apply, Constant, Kernel, Load, Place, Store

_LONGEST_SINGLE_SUM = 1024  # a float32 sum of more terms is accumulated in float64

Sums = dict[int, Register]  # the accumulators, keyed by the number of their store


def vector_width(kernel: Kernel, target: Target) -> int:
    """The lanes per iteration. A short body gets several registers, to hide latency."""
    if not kernel.domain:
        return 1
    n, native = kernel.domain[-1], _native_lanes(kernel, target)
    registers = 4 if kernel.cost <= 12 else 2 if kernel.cost <= 150 else 1
    if n <= native * (4 if kernel.cost <= 100 else 1):
        return n
    if kernel.work < 20_000:
        registers = min(registers, 2 if kernel.cost <= 12 else 1)
    while registers > 1 and (native * registers > n or -n % (native * registers) > n // 8):
        registers //= 2
    return native * registers


def _native_lanes(kernel: Kernel, target: Target) -> int:
    dtypes = {
        x.place.dtype for x in kernel.body if isinstance(x, Load | Store) and x.place.strides[-1]
    }
    floats = [dtype for dtype in dtypes if dtype.kind == "f"]
    return target.lanes(8 * max([dtype.itemsize for dtype in floats or dtypes] + [4]))


def _least_called_cost(kernel: Kernel) -> float:
    """The cost from which intrinsics are called rather than inlined, which compiles sooner."""
    long = sum(isinstance(x, Apply) and cost(x.kind) >= LONG for x in kernel.body)
    return LONG if long > 8 or math.prod(kernel.domain) < 256 else math.inf


def outer_steps(kernel: Kernel, target: Target) -> int:
    """The trip count of the outermost loop."""
    n = kernel.domain[0]
    return n if len(kernel.domain) > 1 else -(-n // vector_width(kernel, target))


class LoopNest:
    """Writes a kernel into `f`. An index out of range sets the i32 at `failed`, and counts as 0.

    With no `failed`, it returns 1 from `f`. Intrinsics that cost `called_from` or more are calls.
    """

    def __init__(
        self,
        f: Function,
        kernel: Kernel,
        pointers: Sequence[Register],
        failed: Register | None = None,
        called_from: float | None = None,
    ) -> None:
        self.f, self.kernel, self.pointers, self.failed = f, kernel, pointers, failed
        self.rank, self.lanes = len(kernel.domain), vector_width(kernel, f.module.target)
        self.values: dict[int, Register] = {}
        self.position: list[Register] = []
        self.unseen: Register | None = None  # the lanes that the last vector did not cover
        self._indices: dict[tuple[int, int], list[Register]] = {}
        self._powers: dict[Apply, Callable[[Register], Register]] = {}
        is_quick = f.level == 0 and not self.rank
        self._called_from = called_from or (2 if is_quick else _least_called_cost(kernel))
        gates = (i for i, x in enumerate(kernel.body) if type(x) is Apply and x.kind is Gate)
        self._gate = next(gates, None)
        self._depths: list[int] = []
        for x in kernel.body:
            self._depths.append(self._depth(x))

    def emit(self, start: Operand = 0, stop: Operand | None = None) -> None:
        """Emit the loops, for all iterations of the outermost one or for a range of them."""
        self._level(0, {}, start, stop)

    def _depth(self, x: Constant | Load | Apply | Store) -> int:
        """The loop depth at which a value, or a store's address, can first be computed."""
        if not self.rank or isinstance(x, Constant):
            return 0
        if isinstance(x, Apply):
            return max(self._depths[i] for i in x.operands)
        if x.place.box:
            return self.rank
        moving = [axis + 1 for axis, stride in enumerate(x.place.strides) if stride]
        return max([0, *moving, *(self._depths[i] for i, _, _ in x.place.indices)])

    def _level(
        self, depth: int, sums: Sums, start: Operand = 0, stop: Operand | None = None
    ) -> Sums:
        if depth == self.rank > 0:
            self._load_boxes()
            if self._is_gated(depth):
                return self._gated(sums, lambda: self._body(depth, dict(sums), start, stop))
        return self._body(depth, sums, start, stop)

    def _is_gated(self, depth: int) -> bool:
        """A store at a deeper level that starts a sum afresh could not be skipped."""
        if self._gate is None or self._depths[self._gate] != depth:
            return False
        stores = [(x, at) for x, at in zip(self.kernel.body, self._depths) if type(x) is Store]
        return not any(x.fresh and (at > depth or at == self.rank) for x, at in stores)

    def _gated(self, sums: Sums, rest: Callable[[], Sums]) -> Sums:
        """Write `rest`, to be run only where some lane of the gate is not zero."""
        assert self._gate is not None
        is_open = ir.reduce("or", self._demanded(self._gate) != 0)
        before = list(sums.values())
        return dict(zip(sums, self.f.choose(is_open, lambda: [*rest().values()], lambda: before)))

    def _demanded(self, i: int) -> Register:
        """A value of the innermost loop, computed ahead of its turn."""
        x = self.kernel.body[i]
        if i not in self.values and not isinstance(x, Store):
            picks = [pick[0] for pick in x.place.indices] if isinstance(x, Load) else []
            for operand in x.operands if isinstance(x, Apply) else picks:
                self._demanded(operand)
            self.values[i] = self._compute(x, self.lanes)
        return self.values[i]

    def _body(self, depth: int, sums: Sums, start: Operand, stop: Operand | None) -> Sums:
        opened: dict[int, Store] = {}
        for i, x in enumerate(self.kernel.body):
            if not isinstance(x, Store):
                if self._depths[i] == depth and i not in self.values:
                    self.values[i] = self._compute(x, self.lanes if depth == self.rank else 1)
                elif depth == self.rank - 1 < self._depths[i] and isinstance(x, Apply):
                    self._begin_power(x)
            elif depth == self.rank:
                self._finish(i, x, sums)
            elif self._depths[i] == depth:
                self._prepare(x.place)
                if x.combine:
                    opened[i], sums[i] = x, self._start(x, depth)
        if depth < self.rank:
            inner = partial(self._loop, depth, sums, start, stop)
            sums = self._gated(sums, inner) if self._is_gated(depth) else inner()
        for i, x in opened.items():
            assert x.combine is not None
            total = self._across_lanes(x, sums.pop(i))
            self._store(x, total.convert(element_of(x.place.dtype)))
        return sums

    def _loop(self, depth: int, sums: Sums, start: Operand, stop: Operand | None) -> Sums:
        f, n = self.f, self.kernel.domain[depth]
        step = self.lanes if depth == self.rank - 1 else 1
        if step == n:
            self.position.append(f.constant(0))
            return self._level(depth + 1, sums)
        stop = -(-n // step) if stop is None else stop
        with f.loop(f.index(start) * step, f.index(stop) * step, step, list(sums.values())) as loop:
            at = loop.index
            if n % step:
                at = ir.minimum(loop.index, n - step)
                self.unseen = f.iota(step, I32) >= (loop.index - at).convert(I32)
            self.position.append(at)
            loop.carry(*self._level(depth + 1, dict(zip(sums, loop.carried))).values())
        return dict(zip(sums, loop.results))

    def _compute(self, x: Constant | Load | Apply, lanes: int) -> Register:
        if isinstance(x, Constant):
            return self.f.constant(x.number, element_of(x.dtype))
        if isinstance(x, Load):
            return self._load(x.place, lanes)
        operands = [self.values[i].convert(ir.ELEMENTS[t]) for i, t in zip(x.operands, x.dtypes)]
        if x in self._powers:
            return self._powers[x](operands[1])
        if lanes > 1:
            operands = [operand.splat(lanes) for operand in operands]
        return applied(x.kind, operands, x.dtype, self._called_from)

    def _begin_power(self, x: Apply) -> None:
        """Where a row has one base and many exponents, its logarithm is taken once."""
        if x.kind is Pow and x.operands[0] in self.values:
            base = self.values[x.operands[0]].convert(element_of(x.dtype))
            self._powers[x] = elementary.power_of(base)

    # Addresses

    def _prepare(self, place: Place) -> None:
        """Check a place's indices in the loop where they are known."""
        for index in place.indices:
            self._checked(index[0], index[2])

    def _checked(self, i: int, size: int) -> list[Register]:
        """The lanes of an index, with negative ones wrapped and all bounds checked."""
        if (i, size) not in self._indices:
            index = self.values[i].convert(I64)
            index = ir.select(index < 0, index + size, index)
            outside = ir.compare("ge", index, size, unsigned=True)
            with self.f.when(ir.reduce("or", outside), rare=True):
                if self.failed is None:
                    self.f.ret(1)
                else:
                    ir.store(self.failed, self.f.constant(1, I32))
            index = index if self.failed is None else ir.select(outside, 0, index)
            self._indices[i, size] = [index.extract(lane) for lane in range(index.lanes)]
        return self._indices[i, size]

    def _address(self, place: Place, lanes: int) -> tuple[Register, list[Operand] | None]:
        """A pointer, and each lane's distance from it, or None if they are contiguous."""
        at, stride = self.f.constant(place.offset), place.strides[-1] if lanes > 1 else 1
        for position, step in zip(self.position, place.strides):
            at = at + position * step
        distances: list[Operand] = [stride * lane for lane in range(lanes)]
        contiguous = stride == 1
        for i, step, size in place.indices:
            picked = self._checked(i, size)
            if len(picked) == 1:
                at = at + picked[0] * step
            else:
                distances, contiguous = [p * step + d for p, d in zip(picked, distances)], False
        pointer = ir.offset(self.pointers[place.pointer], at, element_of(place.dtype))
        return pointer, None if contiguous else distances

    def _load(self, place: Place, lanes: int) -> Register:
        element, (pointer, distances) = element_of(place.dtype), self._address(place, lanes)
        if distances is None:
            return ir.load(pointer, element, lanes=lanes)
        if place.strides[-1] == 0 and not place.indices:
            return ir.load(pointer, element).splat(lanes)
        if place.strides[-1] == -1 and not place.indices:
            return ir.load(pointer, element, 1 - lanes, lanes).shuffle(range(lanes)[::-1])
        if place.strides[-1] == 2 and not place.indices and lanes > 2:
            # The second vector starts one element early, so that it ends with the last one wanted.
            low, high = (ir.load(pointer, element, at, lanes) for at in (0, lanes - 1))
            return low.shuffle([i + (i >= lanes) for i in range(0, 2 * lanes, 2)], high)
        # One by one: many processors' gather instructions are slower than that.
        value = self.f.constant(0, element, lanes)
        for lane, distance in enumerate(distances):
            value = value.insert(lane, ir.load(pointer, element, distance))
        return value

    def _load_boxes(self) -> None:
        body = enumerate(self.kernel.body)
        if places := {i: x.place for i, x in body if isinstance(x, Load) and x.place.box}:
            found = PaddedLoads(self.kernel.domain, self.position, self.lanes).load(
                list(places.values()),
                lambda place: self._load(place, self.lanes),
                lambda place: self._address(place, 1)[0],
            )
            self.values.update(zip(places, found))

    # Stores and sums

    def _finish(self, i: int, x: Store, sums: Sums) -> None:
        element = sums[i].element if i in sums else element_of(x.place.dtype)
        value = self.values[x.value].convert(element).splat(self.lanes)
        if x.combine == "add" and self.unseen is not None:
            value = ir.select(self.unseen, value, -0.0 if element.kind == "f" else 0)
        if i in sums:
            assert x.combine is not None
            sums[i] = REDUCTIONS[x.combine](sums[i], value)
        else:
            self._store(x, value)

    def _store(self, x: Store, value: Register) -> None:
        def put(part: Register, distance: Operand) -> None:
            if x.combine and not x.fresh:
                part = REDUCTIONS[x.combine](
                    ir.load(pointer, part.element, distance, part.lanes), part
                )
            ir.store(pointer, part, distance)

        pointer, distances = self._address(x.place, value.lanes)
        if distances is None:
            return put(value, 0)
        for lane, distance in enumerate(distances):
            put(value.extract(lane), distance)

    def _start(self, x: Store, depth: int) -> Register:
        assert x.combine is not None
        element, terms = element_of(x.place.dtype), math.prod(self.kernel.domain[depth:])
        if element is F32 and x.combine == "add" and terms > _LONGEST_SINGLE_SUM:
            element = F64
        return self.f.constant(identity(x.combine, x.place.dtype), element, self.lanes)

    def _across_lanes(self, x: Store, total: Register) -> Register:
        assert x.combine is not None
        lanes = 1 << (total.lanes - 1).bit_length()
        if lanes != total.lanes:  # halves of a power of two are whole registers
            padding = total.like(identity(x.combine, x.place.dtype))
            total = total.shuffle([min(lane, total.lanes) for lane in range(lanes)], padding)
        return ir.reduce(x.combine, total)
