"""Reads the style sheets and the script that ship with this package, and saves pictures."""

import os
from importlib.resources import files
from pathlib import Path

from algrad.atomic import replacing
from algrad.errors import ArgumentError


def asset(name: str) -> str:
    return (files("algrad.display") / "assets" / name).read_text(encoding="utf-8")


def save_text(path: str | os.PathLike[str], text: str, suffix: str) -> None:
    """Write the whole of `text`, or leave what was at `path` as it was."""
    path = Path(path)
    if path.suffix.lower() != suffix:
        raise ArgumentError(
            f"this is saved as {suffix[1:].upper()}, which the name {path.name!r} does not say",
            f"End the name with {suffix}; any browser opens the file.",
        )
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
