"""What the call stack says about the operation that a dry run is at."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from types import FrameType

BATCH_NORM = re.compile(r"batch_?norm(?!.*<locals>)", re.IGNORECASE)  # in a qualified name


def model_frames(frame: FrameType | None) -> Iterator[FrameType]:
    """The frames of the model's call, from the innermost."""
    while frame and frame.f_globals.get("__name__") != "algrad.checks.dry.model_run":
        yield frame
        frame = frame.f_back


def is_in_batch_norm() -> bool:
    """Only a name tells batch normalisation from a layer normalisation over the wrong axis."""
    return any(
        BATCH_NORM.search(frame.f_code.co_qualname) for frame in model_frames(sys._getframe(1))
    )
