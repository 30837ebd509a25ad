"""From the labels that analysts typed to the classes of a model."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from otolith.errors import OtolithError

ANY_OTHER = "*"


class Meaning(NamedTuple):
    """What one annotation says: the classes that it shows, and those that it might show."""

    present: Sequence[str] = ()
    possible: Sequence[str] = ()


@dataclass(frozen=True)
class ClassMap:
    """Labels match whatever their case. With no pairs, every label that is not ignored is a class."""

    pairs: tuple[tuple[str, str], ...] = ()  # (label, class)
    ignored: tuple[str, ...] = ()

    @classmethod
    def parse(cls, pairs: Iterable[str], ignored: Iterable[str] = ()) -> Self:
        """From texts of the form `LABEL=CLASS`."""
        parsed = []
        for pair in pairs:
            label, _, name = (part.strip() for part in pair.rpartition("="))
            if not label or not name:
                raise OtolithError(f"--map takes LABEL=CLASS, such as lt=toadfish, not {pair!r}.")
            parsed.append((label, name))
        return cls(tuple(parsed), tuple(ignored))

    def resolve(self, labels: Iterable[str]) -> tuple[list[str], dict[str, Meaning]]:
        """The classes, and the meaning of each of these labels. A label that has none is an error."""
        counts = Counter(labels)
        pairs = self.pairs or self._own_classes(counts)
        classes = list(dict.fromkeys(name for _, name in pairs))
        if not classes:
            raise OtolithError(
                "The annotations hold no labels, so there are no classes. If every selection marks the same "
                "sound, name it with `otolith segments --map '*=CLASS'`."
            )
        targets: dict[str, list[str]] = {}
        for label, name in pairs:
            targets.setdefault(_key(label), []).append(name)
        targets = (
            {_key(name): [name] for name in classes} | targets | {_key(label): [] for label in self.ignored}
        )
        meanings = {label: _meaning(label, targets, classes) for label in counts}
        if unmapped := [label for label, _ in counts.most_common() if meanings[label] is None]:
            listed = ", ".join(f"{label!r} ({counts[label]})" for label in unmapped)
            raise OtolithError(
                f"These labels belong to no class: {listed}. Give each --map LABEL=CLASS or --ignore LABEL; "
                "--ignore '*' ignores all that are not mapped."
            )
        return classes, {label: meaning for label, meaning in meanings.items() if meaning is not None}

    def _own_classes(self, counts: Counter[str]) -> tuple[tuple[str, str], ...]:
        """Each label is a class, under its most common spelling."""
        spellings: dict[str, str] = {}
        for label in sorted(counts, key=lambda label: (-counts[label], label)):
            spellings.setdefault(_key(_certain(label)), _certain(label))
        left_out = {"", *map(_key, self.ignored)}
        return tuple((key, name) for key, name in sorted(spellings.items()) if key not in left_out)


def _meaning(label: str, targets: dict[str, list[str]], classes: list[str]) -> Meaning | None:
    if _key(label) in targets:
        return Meaning(present=targets[_key(label)])
    found = targets.get(_key(_certain(label)), targets.get(ANY_OTHER))
    if not _certain(label) and not found:
        return Meaning(possible=classes)
    if found is None:
        return None
    return Meaning(present=found) if label == _certain(label) else Meaning(possible=found)


def _certain(label: str) -> str:
    return label.rstrip("? ")


def _key(label: str) -> str:
    return " ".join(label.casefold().split())
