"""Which deployment a source is, and which stored recordings are its files under another name."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from itertools import count
from operator import attrgetter
from typing import Any

from otolith.errors import OtolithError
from otolith.ingest.deployment import Deployment
from otolith.ingest.parts import Record
from otolith.ingest.sources import (
    HEAD_BYTES,
    Recording,
    current_fingerprint,
    file_name,
    head_digest,
    open_url,
)
from otolith.ingest.store import Store
from otolith.text import printable


def is_gone(url: str) -> bool:
    with suppress(OtolithError):
        return current_fingerprint(url) is None
    return False


def find_stored(
    recordings: Sequence[Recording], records: Iterable[Record], name: str
) -> list[tuple[Recording, Record]]:
    """Each record of one of these files: at the same URL, or at one from which the file has moved.

    A record of another URL, or of another deployment than `name` if there is one, must have the file's head.
    """
    by_url, head = {recording.url: recording for recording in recordings}, cache(_head)
    pairs, elsewhere = [], {}
    for record in records:
        if not (recording := by_url.get(record.url)):
            elsewhere[record.part] = record
        elif recording.fingerprint == record.fingerprint and (
            name in ("", record.deployment) or head(record.url) == record.head
        ):
            pairs.append((recording, record))
    new = sorted(set(recordings) - {recording for recording, _ in pairs}) if elsewhere else []
    # Copying keeps a file's name and size, and renaming keeps its fingerprint.
    for clue in (_name_and_size, attrgetter("fingerprint")) if new else ():
        wanted = set(map(clue, elsewhere.values()))
        found = {(clue(it), head(it.url)): it for it in new if clue(it) in wanted}
        for record in list(elsewhere.values()):
            if (recording := found.get((clue(record), record.head))) and is_gone(record.url):
                pairs.append((recording, elsewhere.pop(record.part)))
    return pairs


def _name_and_size(file: Recording | Record) -> tuple[str, str]:
    return file_name(file.url), file.fingerprint.partition(":")[0]


def _head(url: str) -> str | None:
    with suppress(OtolithError), open_url(url, HEAD_BYTES) as file:
        return head_digest(file)
    return None


def given_name(described: Deployment | None, overrides: dict[str, Any]) -> str:
    return str(overrides.get("name") or (described.name if described else ""))


def choose_deployment(
    store: Store, root: str, holders: set[str], described: Deployment | None, overrides: dict[str, Any]
) -> Deployment:
    """The deployment of the source under `root`, whose files the `holders` already have.

    The store remembers deployments, so a rerun that leaves out the options does not lose its times. A
    deployment file replaces what is remembered, and `overrides` replace single values.
    """
    known = store.deployments()
    if not (name := given_name(described, overrides)):
        same_root = {it for it, (_, roots) in known.items() if root in roots}
        inside = {it for it, (_, roots) in known.items() if any(is_within(other, root) for other in roots)}
        candidates = holders or same_root
        if holders & inside - same_root or len(candidates) > 1:
            raise OtolithError(
                f"this source overlaps the store's {', '.join(sorted(candidates))}: "
                "say which deployment it is with --name, or ingest each one's folder by itself"
            )
        name = min(candidates) if candidates else _new_name(root, set(known))
    previous = known.get(name) or (known.get(min(holders)) if len(holders) == 1 else None)
    base = described or (previous.deployment if previous else Deployment())
    return base.updated(overrides | {"name": name})


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".replace("\\", "/").startswith(folder.replace("\\", "/").rstrip("/") + "/")


def _new_name(root: str, taken: set[str]) -> str:
    """Two moorings whose folders are both called `audio` must not become one."""
    stem = printable(file_name(root))[:120].strip() or "deployment"
    return next(name for n in count(1) if (name := stem if n == 1 else f"{stem}-{n}") not in taken)
