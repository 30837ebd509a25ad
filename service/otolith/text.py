"""Users' names and labels, made safe to write."""

import os


def printable(name: str | os.PathLike[str]) -> str:
    """A file name that is not UTF-8 is written with escapes."""
    return os.fspath(name).encode(errors="surrogateescape").decode(errors="backslashreplace")


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
