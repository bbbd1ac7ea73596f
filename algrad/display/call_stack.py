"""Watches Python's stack during a run, to learn the user's calls and variable names."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable
from types import FrameType
from typing import NamedTuple

from algrad.algebra.dispatch import is_value
from algrad.display.tape import Group, TapeNode
from algrad.errors import user_frame, user_location
from algrad.introspection import frame_module, frame_package
from algrad.packages import NOT_DRAWN

_DEEPEST = 8  # more deeply nested calls get no group of their own
_LIBRARIES = ("algrad.numpy", "algrad.scipy", "algrad.nn")


class ActiveCall(NamedTuple):
    frame: FrameType
    group: Group
    start: int  # the index of the first node made during it


class CallStack:
    """The calls in progress under the frame `base`, as of the latest operation.

    `find` gives the node that a variable's value stands for, if there is one.
    """

    def __init__(self, base: FrameType, find: Callable[[object], TapeNode | None]) -> None:
        self.root = Group("")
        self._base, self._find = base, find
        self._calls: list[ActiveCall] = []
        self._named_at: dict[TapeNode, int] = {}

    def follow(self, index: int) -> None:
        """Catch up with the stack, before the node `index` is made."""
        frames, same = self._frames(), 0
        while same < min(len(frames), len(self._calls)) and frames[same] is self._calls[same].frame:
            same += 1
        self.read_names(max(same - 1, 0))
        del self._calls[same:]
        for frame in frames[same:]:
            group, title = self._group(), _title(frame)
            if title and len(self._calls) < _DEEPEST:
                group.items.append(inner := Group(title, site=self._site()))
                group = inner
            self._calls.append(ActiveCall(frame, group, index))

    def place(self, node: TapeNode) -> None:
        node.site = self._site()
        if any(_is_users(call.frame) for call in self._calls):
            node.location = user_location()
        self._group().items.append(node)

    def read_names(self, outermost: int = 0) -> None:
        """Name nodes after the variables that hold them. The caller's name is preferred.

        A frame that has returned still has its variables, as in a traceback.
        """
        for depth, call in enumerate(self._calls[outermost:], outermost):
            if not _is_users(call.frame):
                continue
            for name, x in call.frame.f_locals.items():
                node = self._find(x)
                if node is None or node.op is None or node.index < call.start or name == "_":
                    continue
                if depth < self._named_at.get(node, depth + 1):
                    node.name, self._named_at[node] = name, depth

    def _group(self) -> Group:
        return self._calls[-1].group if self._calls else self.root

    def _site(self) -> Hashable:
        frame = self._calls[-1].frame if self._calls else None
        if frame is None or not (_is_users(frame) or _is_layer(frame)):
            return None
        return frame.f_code, frame.f_lasti

    def _frames(self) -> list[FrameType]:
        """The user's frames and those of layers, and below each the library function it called."""
        stack, frame = [], sys._getframe().f_back
        while frame is not None and frame is not self._base:
            stack.append(frame)
            frame = frame.f_back
        frames, in_library = [], False
        for frame in reversed(stack):
            if _is_users(frame) or _is_layer(frame):
                frames.append(frame)
                in_library = False
            elif not in_library and _is_library_function(frame):
                frames.append(frame)
                in_library = True
        return frames


def name_of_constant(x: object) -> str:
    """What the running code calls `x`, among its own variables and the globals that it uses."""
    frame = user_frame()
    if frame is None:
        return ""
    used = [(name, frame.f_globals.get(name)) for name in frame.f_code.co_names]
    for name, held in [*frame.f_locals.items(), *used]:
        if held is x or (is_value(held) and held.payload is x):
            return name
    return ""


def _is_users(frame: FrameType) -> bool:
    in_example = frame.f_code.co_filename.startswith("<doctest")
    return in_example or frame_package(frame) not in NOT_DRAWN


def _is_layer(frame: FrameType) -> bool:
    package = {"__call__": "algrad.nn.", "forward": "torch.nn."}.get(frame.f_code.co_name)
    return package is not None and frame_module(frame).startswith(package)


def _is_library_function(frame: FrameType) -> bool:
    module, name = frame_module(frame), frame.f_code.co_qualname
    if module.startswith(_LIBRARIES):
        homes = module, module.rpartition(".")[0]
        return any(name in getattr(sys.modules[home], "__all__", ()) for home in homes)
    return (module, name) == ("algrad.backends.graph.backward", "sweep")


def _title(frame: FrameType) -> str:
    """The name of a call. A lambda or a comprehension has none, and is part of its caller."""
    name = frame.f_code.co_name
    if name in ("__call__", "forward") and "self" in frame.f_locals:
        return type(frame.f_locals["self"]).__name__
    if name == "sweep" and not _is_users(frame):
        return "backward pass"
    return "" if name.startswith("<") else name
