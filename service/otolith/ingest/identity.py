"""Which deployment a source is, and which stored recordings are its files under another name."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import count
from typing import Any

from otolith.errors import OtolithError
from otolith.ingest.deployment import Deployment
from otolith.ingest.parts import Record
from otolith.ingest.sources import Recording, current_fingerprint, file_name
from otolith.ingest.store import Store
from otolith.text import printable


def is_gone(url: str) -> bool:
    with suppress(OtolithError):
        return current_fingerprint(url) is None
    return False


def find_stored(recordings: Sequence[Recording], records: Iterable[Record]) -> list[tuple[Recording, Record]]:
    """Each record of one of these files: at the same URL, or at one from which the file has moved."""
    by_url = {recording.url: recording for recording in recordings}
    pairs, elsewhere = [], []
    for record in records:
        recording = by_url.get(record.url)
        if recording and recording.fingerprint == record.fingerprint:
            pairs.append((recording, record))
        elif not recording:
            elsewhere.append(record)
    by_content = {(it.name, it.fingerprint): it for it in recordings} if elsewhere else {}
    for record in elsewhere:
        if (recording := by_content.get((file_name(record.url), record.fingerprint))) and is_gone(record.url):
            pairs.append((recording, record))
    return pairs


def choose_deployment(
    store: Store, root: str, holders: set[str], described: Deployment | None, overrides: dict[str, Any]
) -> Deployment:
    """The deployment of the source under `root`, whose files the `holders` already have.

    The store remembers deployments, so a rerun that leaves out the options does not lose its times. A
    deployment file replaces what is remembered, and `overrides` replace single values.
    """
    known = store.deployments()
    name = overrides.get("name") or (described.name if described else "")
    if not name:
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
