"""Padded loads, which read memory only inside a box and give -0.0 around it.

Nearly all vectors lie inside every wide box and outside every thin one. One branch tells those
apart, so that only the vectors at the edges pay for masks.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from algrad.compiler.llvm import ir
from algrad.compiler.llvm.ir import BOOL, I32, I64, Register, element_of
from algrad.compiler.lowering.kernels import Place
from algrad.compiler.lowering.views import Sizes


class PaddedLoads:
    """Emits all the padded loads at one position of a loop nest."""

    def __init__(self, domain: Sizes, position: Sequence[Register], lanes: int) -> None:
        self.domain, self.position, self.lanes = domain, position, lanes
        self.f = position[0].function

    def load(
        self,
        places: Sequence[Place],
        plain: Callable[[Place], Register],
        address: Callable[[Place], Register],
    ) -> list[Register]:
        """The vector at this position for each place. `plain` loads one that is wholly inside."""
        low, high = [0] * len(self.domain), list(self.domain)
        wide = [self._narrow(low, high, place) for place in places]
        unusual = self.f.constant(False, BOOL)
        for axis, (at, start, stop) in enumerate(zip(self.position, low, high)):
            if stop - start < self.domain[axis]:
                starts = stop - start - (self.lanes - 1 if axis == len(low) - 1 else 0)
                unusual |= ir.compare("ge", at - start, max(starts, 0), unsigned=True)

        def usual() -> list[Register]:
            nothing = [self.f.constant(-0.0, element_of(x.dtype), self.lanes) for x in places]
            return [plain(x) if flag else zero for x, flag, zero in zip(places, wide, nothing)]

        return self.f.choose(unusual, lambda: [self._masked(x, address(x)) for x in places], usual)

    def _narrow(self, low: list[int], high: list[int], place: Place) -> bool:
        """Shrink the usual region to the inside of a wide box, or to one side of a thin one."""
        shares = [(stop - start) / self.domain[axis] for axis, start, stop in place.box]
        if 2 * math.prod(shares) >= 1:
            for axis, start, stop in place.box:
                low[axis], high[axis] = max(low[axis], start), min(high[axis], stop)
            return True
        axis, start, stop = place.box[shares.index(min(shares))]
        if start > self.domain[axis] - stop:
            high[axis] = min(high[axis], start)
        else:
            low[axis] = max(low[axis], stop)
        return False

    def _masked(self, place: Place, pointer: Register) -> Register:
        f, lanes, element, stride = self.f, self.lanes, element_of(place.dtype), place.strides[-1]
        steps = f.iota(lanes, I64 if element.bits == 64 else I32)  # a mask needs no conversion
        in_row = inside = f.constant(True, BOOL)
        for axis, start, stop in place.box:
            at = self.position[axis]
            if axis < len(self.domain) - 1:
                in_row = inside = in_row & (at >= start) & (at < stop)
            else:
                first, last = (ir.minimum(ir.maximum(x - at, 0), lanes) for x in (start, stop))
                inside &= (steps >= first.convert(steps.element)) & (
                    steps < last.convert(steps.element)
                )
        if stride == 0:
            return ir.select(inside, ir.load(pointer, element, mask=in_row).splat(lanes), -0.0)
        if stride == 1:
            return ir.load(pointer, element, 0, lanes, inside.splat(lanes), -0.0)
        return ir.gather(pointer, element, f.iota(lanes) * stride, inside.splat(lanes), -0.0)
