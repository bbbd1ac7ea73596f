"""A progress bar for a terminal or a notebook."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

Show: TypeAlias = Callable[[int, str], None]

_SECONDS_BETWEEN_FRAMES = 0.1


@contextmanager
def progress_bar(total: int | None, visible: bool) -> Iterator[Show]:
    """A function to call with the number of steps done and a line of text."""
    if not visible:
        yield lambda done, text: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    if console.is_jupyter:  # where rich's own bar would need ipywidgets
        yield _notebook_bar(total)
        return
    columns = BarColumn(), TimeRemainingColumn(elapsed_when_finished=True)
    with Progress(
        *columns, TextColumn("{task.description}"), console=console, redirect_stdout=False
    ) as bar:
        task = bar.add_task("", total=total)
        yield lambda done, text: bar.update(task, completed=done, description=text)


def _notebook_bar(total: int | None) -> Show:
    from IPython.display import display

    def frame(done: int, text: str) -> dict[str, str]:
        bar = f'<progress value="{done}" max="{total}"></progress>' if total else ""
        return {"text/html": f"{bar} <code>{text}</code>", "text/plain": text}

    handle, due, last = display(frame(0, ""), raw=True, display_id=True), 0.0, 0

    def show(done: int, text: str) -> None:
        nonlocal due, last
        is_end_of_epoch, last = done == last and total is None, done
        if done == total or is_end_of_epoch or time.monotonic() >= due:
            handle.update(frame(done, text), raw=True)
            due = time.monotonic() + _SECONDS_BETWEEN_FRAMES

    return show
