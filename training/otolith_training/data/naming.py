"""Names for groups and seasons, taken from recordings' paths."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from otolith.errors import OtolithError


def names_from_paths(files: Sequence[Path] | np.ndarray, rule: str) -> np.ndarray:
    """A name for each file. `rule` is `recording`, `folder`, or a regular expression.

    An expression is searched for in the file's name, and gives its first group or else its whole match.
    """
    distinct = set(files)
    root = Path(os.path.commonpath([file.parent for file in distinct]))
    names = {file: _name(file, root, rule) for file in distinct}
    return np.array([names[file] for file in files])


def _name(file: Path, root: Path, rule: str) -> str:
    if rule == "recording":
        return file.relative_to(root).as_posix()
    if rule == "folder":
        return root.name if file.parent == root else file.parent.relative_to(root).as_posix()
    try:
        match = re.search(rule, file.name)
    except re.error as error:
        raise OtolithError(f"'{rule}' is not a regular expression: {error}.") from error
    if not match or not (name := match[1 if match.re.groups else 0]):
        raise OtolithError(
            f"'{rule}' is not found in the name {file.name}. Give recording, folder, or a regular expression "
            "that matches part of every recording's name."
        )
    return name
