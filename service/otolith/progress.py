"""Progress bars and notices. They go to stderr, so that stdout holds only results."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

Item = TypeVar("Item")

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def progress_bar() -> Progress:
    """A Rich progress display, to use in a `with` block. It is drawn only on a terminal."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )


def track(items: Iterable[Item], description: str, total: float | None = None) -> Iterator[Item]:
    """The items, with a bar that advances as they are used."""
    with progress_bar() as bar:
        yield from bar.track(items, total=total, description=description)


def warn(message: str) -> None:
    console.print(f"Warning: {message}", style="yellow")


def report_error(message: str) -> None:
    console.print(f"Error: {message}", style="red")
