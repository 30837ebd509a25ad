"""Adjacent positive segments, merged into the events that an analyst would box."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from otolith.inference.results import Segment


@dataclass(order=True)
class Event:
    start_s: float
    end_s: float
    channel: int
    label: str
    score: float
    """The highest of its segments."""


def merge_events(segments: Iterable[Segment], classes: Sequence[str]) -> list[Event]:
    """Join a class's positive segments that touch or overlap in one channel. Segments come in time order."""
    events: list[Event] = []
    latest: dict[tuple[int, str], Event] = {}
    for segment in segments:
        for name, label, score in zip(classes, segment.labels, segment.scores, strict=True):
            if not label or score is None:
                continue
            event = latest.get((segment.channel, name))
            if event and segment.start_s <= event.end_s:
                event.end_s, event.score = segment.end_s, max(event.score, score)
            else:
                event = latest[segment.channel, name] = Event(
                    segment.start_s, segment.end_s, segment.channel, name, score
                )
                events.append(event)
    return sorted(events)
