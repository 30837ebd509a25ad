"""A folder of recordings and annotation files, cut into a segment table."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from otolith.audio.files import find_recordings, is_hidden, probe
from otolith.errors import OtolithError
from otolith.progress import track, warn
from otolith_training.data.annotations import Annotation, read_annotations
from otolith_training.data.class_map import ClassMap, Meaning
from otolith_training.data.naming import names_from_paths
from otolith_training.data.overlap import OverlapRule
from otolith_training.data.pairing import RecordingIndex
from otolith_training.data.segments import SegmentTable
from otolith_training.data.sheet import NotATableError

TABLE_SUFFIXES = frozenset({".txt", ".csv", ".tsv"})
_NAMES_SHOWN = 5


@dataclass
class _Review:
    """What the tables say about one recording. With no annotations, that it holds none of the classes."""

    channels: set[int] = field(default_factory=set)
    annotations: list[Annotation] = field(default_factory=list)


def segment_folder(
    folder: Path,
    rule: OverlapRule,
    class_map: ClassMap | None = None,
    *,
    label_column: str | None = None,
    group_by: str = "recording",
    unannotated_absent: bool = False,
) -> SegmentTable:
    """Label every window of every recording that has a table. Whatever is left out gets a warning."""
    if not folder.is_dir():
        raise OtolithError(f"{folder} is not a folder.")
    folder = folder.resolve()
    recordings = _recordings(folder)
    reviews = _read_reviews(_text_files(folder, recordings), RecordingIndex(recordings), label_column)
    if not reviews:
        raise OtolithError(
            f"No recording in {folder} has annotations. A table belongs to the recording that it is named "
            "after (dive.txt or dive.Table.1.selections.txt for dive.wav), or to those in its Begin File "
            "column. For a segment table, give the CSV file itself."
        )
    unannotated = [recording for recording in recordings if recording not in reviews]
    if unannotated_absent:
        channels = set().union(*(review.channels for review in reviews.values()))
        reviews |= {each: _Review({n for n in channels if n <= probe(each).channels}) for each in unannotated}
    else:
        _warn_of(
            unannotated,
            "Left out recordings that no table covers: {}. If they were checked and hold none of the "
            "classes, use `otolith segments --unannotated absent`.",
        )
    labels = [annotation.label for review in reviews.values() for annotation in review.annotations]
    classes, meanings = (class_map or ClassMap()).resolve(labels)
    if unlabelled := sum(not label and bool(meanings[label].possible) for label in labels):
        warn(f"Annotations with no label: {unlabelled}. The segments that they touch are left unknown.")
    table = _cut(reviews, rule, classes, meanings)
    return replace(table, groups=names_from_paths(table.files, group_by))


def _read_reviews(tables: list[Path], index: RecordingIndex, label_column: str | None) -> dict[Path, _Review]:
    reviews: dict[Path, _Review] = defaultdict(_Review)
    lost: list[Path | str] = []
    for table in tables:
        try:
            annotations = read_annotations(table, label_column=label_column)
        except NotATableError as error:
            if ".selections" in table.name.casefold():
                raise
            if index.named_like(table):  # Recorders leave logs beside their audio, so this is not fatal.
                warn(f"Skipped a file: {error}")
            continue
        by_name: dict[str, list[Annotation]] = defaultdict(list)
        for annotation in annotations:
            by_name[annotation.recording].append(annotation)
        for name, marked in (by_name or {"": []}).items():
            recording = index.named_in(table, name) if name else index.named_like(table)
            if recording is None:
                lost += [name or table] if marked else []
                continue
            if not table.stat().st_size:
                warn(f"{table} is empty, so {recording.name} counts as holding none of the classes.")
            parts = [(recording, marked), *_continuations(table, recording, marked, index)]
            for covered, part in parts:
                reviews[covered].channels |= {annotation.channel for annotation in annotations} or {1}
                reviews[covered].annotations += part
    _warn_of(lost, "Left out annotations whose recording is not in the folder: {}.")
    return dict(reviews)


def _recordings(folder: Path) -> list[Path]:
    """A SoundTrap's .sud file is not a second recording beside the WAV that was made from it."""
    found = find_recordings(folder)
    converted = {path.with_suffix("") for path in found if path.suffix.lower() != ".sud"}
    return [path for path in found if path.suffix.lower() != ".sud" or path.with_suffix("") not in converted]


def _text_files(folder: Path, recordings: list[Path]) -> list[Path]:
    # Recordings may lie in linked folders, which rglob does not enter.
    beside = (path for parent in {each.parent for each in recordings} for path in parent.iterdir())
    return sorted(
        path
        for path in {*folder.rglob("*"), *beside}
        if path.suffix.lower() in TABLE_SUFFIXES and path.is_file()
        if not any(map(is_hidden, path.relative_to(folder).parts))
    )


def _continuations(
    table: Path, recording: Path, annotations: list[Annotation], index: RecordingIndex
) -> Iterable[tuple[Path, list[Annotation]]]:
    """Selections that run on into the next recording, in that recording's time."""
    for annotation in annotations:
        if annotation.end_recording and (following := index.named_in(table, annotation.end_recording)):
            length_s = probe(recording).duration_s
            start_s, end_s = annotation.start_s - length_s, annotation.end_s - length_s
            if end_s > probe(following).duration_s:
                raise OtolithError(
                    f"{table}: the selection from {recording.name} to {following.name} runs over more than "
                    "two recordings. Divide it in Raven."
                )
            yield following, [replace(annotation, start_s=start_s, end_s=max(end_s, 0))]


def _cut(
    reviews: dict[Path, _Review], rule: OverlapRule, classes: list[str], meanings: dict[str, Meaning]
) -> SegmentTable:
    files, bounds, channels, labels, partly_reviewed = [], [], [], [], []
    for recording, review in track(sorted(reviews.items()), "Labelling"):
        info = probe(recording)
        _check_fit(recording, review, info.duration_s, info.channels)
        if len(review.channels) < info.channels:
            partly_reviewed.append(recording)
        edges = rule.edges(info.duration_s)
        for channel in sorted(review.channels & set(range(1, info.channels + 1))):
            marked = [(each, meanings[each.label]) for each in review.annotations if each.channel == channel]
            labels.append(np.column_stack([_label_class(name, marked, edges, rule) for name in classes]))
            bounds.append(np.column_stack([edges[:-1], edges[1:]]))
            files += [recording] * (len(edges) - 1)
            channels += [channel] * (len(edges) - 1)
    _warn_of(partly_reviewed, "Left out the channels that no annotation names, in {}.")
    start_s, end_s = np.vstack(bounds).T
    paths = np.array(files, dtype=object)
    return SegmentTable(paths, start_s, end_s, np.array(channels), paths, np.vstack(labels), classes)


def _label_class(
    name: str, marked: list[tuple[Annotation, Meaning]], edges: np.ndarray, rule: OverlapRule
) -> np.ndarray:
    present = [(each.start_s, each.end_s) for each, meaning in marked if name in meaning.present]
    possible = [(each.start_s, each.end_s) for each, meaning in marked if name in meaning.possible]
    return rule.label(edges, np.reshape(present, (-1, 2)), np.reshape(possible, (-1, 2)))


def _check_fit(recording: Path, review: _Review, duration_s: float, n_channels: int) -> None:
    annotations = review.annotations
    if (channel := max((each.channel for each in annotations), default=1)) > n_channels:
        raise OtolithError(f"{recording} has annotations on channel {channel}, but its last is {n_channels}.")
    late = [each for each in annotations if each.start_s >= duration_s]
    if not late:
        return
    facts = (
        f"{len(late)} of the {len(annotations)} annotations of {recording.name} start after its end at "
        f"{duration_s:g} s; they run to {max(each.end_s for each in late):g} s. Either the audio was cut "
        "short, or the table covers several recordings and needs Raven's Begin File and File Offset columns."
    )
    if len(late) == len(annotations):
        raise OtolithError(facts)
    warn(f"{facts} They were left out.")


def _warn_of(items: Sequence[Path | str], message: str) -> None:
    if items:
        names = ", ".join(item.name if isinstance(item, Path) else item for item in items[:_NAMES_SHOWN])
        more = f" and {len(items) - _NAMES_SHOWN} more" if items[_NAMES_SHOWN:] else ""
        warn(message.format(names + more))
