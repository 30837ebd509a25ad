"""Users' names and labels, made safe to write."""

import os
import re

# Apostrophes may come first, so that a name that already has one survives the round trip.
FORMULA = re.compile(r"'*[=+\-@\t\r]")


def printable(name: str | os.PathLike[str]) -> str:
    """A file name that is not UTF-8 is written with escapes."""
    return os.fspath(name).encode(errors="surrogateescape").decode(errors="backslashreplace")


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if FORMULA.match(cell) else cell


def from_text(cell: str) -> str:
    """The inverse of `as_text`."""
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell
