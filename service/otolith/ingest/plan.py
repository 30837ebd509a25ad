"""What each file needs, given what the store has of it."""

from collections.abc import Iterable, Mapping

from otolith.ingest.deployment import Deployment
from otolith.ingest.labelling import Task
from otolith.ingest.parts import Record
from otolith.ingest.sources import Recording
from otolith.ingest.store import part_name
from otolith.ingest.timing import timing_digest


def plan(
    recordings: Iterable[Recording],
    records: Mapping[str, Record],
    deployment: Deployment,
    scoring: Mapping[str, str],
) -> tuple[list[Task], list[Task]]:
    """The files that need scores, and those that need only new times.

    `records` are by part, and `scoring` has each wanted model's digest. Other models' rows are only retimed.
    """
    others = {record.model for record in records.values()} - set(scoring)
    timing = timing_digest(deployment)
    to_label, to_retime = [], []
    for recording in recordings:
        label, retime = [], []
        former: dict[tuple[str, str], None] = {}
        for model in [*scoring, *others]:
            record = records.get(part_name(deployment.name, recording.url, model))
            if record and is_current(record, recording, scoring.get(model)):
                if (record.timing, record.url) != (timing + recording.log_fingerprint, recording.url):
                    retime.append(model)
            elif model in scoring:
                label.append(model)
                if record:
                    former |= dict.fromkeys([*record.former, (record.deployment, record.url)])
        if label:
            to_label.append(Task(**vars(recording), models=tuple(label), former=tuple(former)))
        if retime:
            to_retime.append(Task(**vars(recording), models=tuple(retime)))
    return to_label, to_retime


def is_current(record: Record, recording: Recording, scoring: str | None) -> bool:
    """Whether the scores are of the file as it is now, and by this `scoring` if one is given."""
    return record.fingerprint == recording.fingerprint and scoring in (None, record.scoring)
