"""Which recording an annotation file is about."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path, PureWindowsPath

from otolith.errors import OtolithError

_TABLE_ENDING = re.compile(r"[ _-](labels?|annotations?|selections?)$")


class RecordingIndex:
    """Finds recordings by name, whatever its case and even if the audio was converted to another format."""

    def __init__(self, recordings: Iterable[Path]) -> None:
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        for recording in recordings:
            self._by_stem[_plain(recording.stem)].append(recording)

    def named_like(self, table: Path) -> Path | None:
        """`dive.wav` for `dive.txt`, `dive.wav.csv`, `dive_labels.txt` or `dive.Table.1.selections.txt`."""
        name = _plain(table.name)
        while "." in name:
            name = name.rpartition(".")[0]
            for stem in (name, _TABLE_ENDING.sub("", name)):
                if stem in self._by_stem:
                    return _closest(self._by_stem[stem], table, ())
        return None

    def named_in(self, table: Path, name: str) -> Path | None:
        """The recording that a table's row names, perhaps by its path on another computer."""
        path = PureWindowsPath(_plain(name))
        candidates = self._by_stem.get(path.name) or self._by_stem.get(path.stem)
        if not candidates:
            return None
        same_format = [each for each in candidates if _plain(each.name) == path.name]
        return _closest(same_format or candidates, table, path.parts[:-1])


def _closest(candidates: list[Path], table: Path, folders: tuple[str, ...]) -> Path:
    """The candidate whose folders end most like `folders`, and then the one nearest to the table."""

    def closeness(candidate: Path) -> tuple[int, int, bool]:
        own = [_plain(part) for part in candidate.parent.parts]
        return (
            _common_length(reversed(own), reversed(folders)),
            _common_length(candidate.parent.parts, table.parent.parts),
            candidate.parent == table.parent or candidate.parent.name == table.parent.name,
        )

    best, *others = sorted(candidates, key=closeness, reverse=True)
    if others and closeness(others[0]) == closeness(best):
        raise OtolithError(
            f"{table} could be about {best} or {others[0]}. Keep one, or put the table beside its own."
        )
    return best


def _plain(name: str) -> str:
    """macOS spells accented letters in another way than Windows and Linux do."""
    return unicodedata.normalize("NFKC", name).casefold()


def _common_length(first: Iterable[str], second: Iterable[str]) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False)))
