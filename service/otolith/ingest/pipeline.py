"""Brings a store up to date with a source, once or for as long as files arrive."""

import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NoReturn

from otolith.errors import OtolithError
from otolith.ingest.deployment import Deployment
from otolith.ingest.identity import choose_deployment, find_stored, given_name, is_gone, is_within
from otolith.ingest.labelling import Labeller, Part, Retimer, Task
from otolith.ingest.parts import Record
from otolith.ingest.plan import is_current, plan
from otolith.ingest.request import Request
from otolith.ingest.runner import Failure, Runner
from otolith.ingest.sources import Recording, file_name, is_folder, list_recordings, source_root
from otolith.ingest.store import FailedFile, Store, part_name
from otolith.ingest.timing import timing_digest
from otolith.progress import console, report_error, warn
from otolith.text import printable

PASSING_CAUSES = ("unreadable", "crashed", "internal")
RETRY_S = 600  # how long `watch` leaves a file that failed for one of those, unless it changes


@dataclass
class Summary:
    deployment: Deployment
    counts: Counter[str]
    """Files by state: `done` before this run, `labelled`, `retimed` or `failed` in it, and `waiting`."""
    excluded: int
    failures: list[FailedFile]
    """All that are outstanding in the store, or in this shard of it."""
    records: list[Record]
    """Of the deployment, or of this shard of it."""
    outdated: int
    """Files whose times follow earlier settings of the deployment."""
    left_over: list[str]
    """Files that were excluded or are gone, and still have rows."""
    pruned: int


class Ingestion:
    """Making one checks the request and opens the store. `run` and `watch` do the work."""

    def __init__(self, request: Request, runner: Runner) -> None:
        self._request, self._runner = request, runner
        self._states: dict[str, str] = {}
        self._pruned: set[str] = set()
        self._listed = self._list(allow_empty=request.watch)
        self._models = request.find_models()
        self._scoring = {model.name: model.scoring_digest(request.options) for model in self._models}
        self._root = root = source_root(request.source)
        self.store = store = Store.create(request.out)
        self._records = {record.part: record for record in store.records(skip_damaged=True)}
        name = given_name(request.deployment, request.overrides)
        stored = find_stored(self._listed, self._records.values(), name)
        holders = {record.deployment for _, record in stored}
        self.deployment = choose_deployment(store, root, holders, request.deployment, request.overrides)
        store.add_deployment(self.deployment, root)
        for model in self._models:
            store.add_card(model.name, model.card)
        self._adopt(stored)

    def run(self) -> None:
        self._update(self._mine(self._listed))
        for record in self._left_over() if self._request.prune else ():
            self.store.remove_part(self._records.pop(record.part).part)
            self._pruned.add(record.url)

    def watch(self, *, poll_s: float, settle_s: float) -> NoReturn:
        """A file is read once it has stayed the same for `settle_s`."""
        due: dict[Recording, float] = {}
        while True:
            now = time.monotonic()
            due = {recording: due.get(recording, now + settle_s) for recording in self._mine(self._listed)}
            settled = [recording for recording, when in due.items() if when <= now]
            if settled:
                self._adopt(find_stored(settled, self._records.values(), self.deployment.name))
            labelled = self._update(settled)
            passing = (
                {it.url for it in self.store.failures() if it.cause in PASSING_CAUSES} if settled else ()
            )
            due |= {it: time.monotonic() + RETRY_S if it.url in passing else math.inf for it in settled}
            if labelled:
                console.print(f"{time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime())} labelled {labelled}")
            time.sleep(poll_s)
            try:
                self._listed = self._list(allow_empty=True)
            except OtolithError as error:
                warn(str(error))

    def summary(self) -> Summary:
        holds, timing, records = self._request.shard.holds, timing_digest(self.deployment), self._stored()
        counts = Counter(self._states.get(recording.url, "waiting") for recording in self._mine(self._listed))
        failures = [failure for failure in self.store.failures() if holds(failure.url)]
        outdated = {record.url for record in records if not record.timing.startswith(timing)}
        left_over = sorted({record.url for record in self._left_over()})
        return Summary(
            self.deployment,
            counts,
            self._excluded,
            failures,
            records,
            len(outdated),
            left_over,
            len(self._pruned),
        )

    def _stored(self) -> list[Record]:
        name, holds = self.deployment.name, self._request.shard.holds
        return [
            record for record in self._records.values() if record.deployment == name and holds(record.url)
        ]

    def _left_over(self) -> list[Record]:
        """Only a folder's listing shows that a file is gone."""
        listed, is_complete = {recording.url for recording in self._listed}, is_folder(self._request.source)
        return [
            record
            for record in self._stored()
            if record.url not in listed
            and is_within(record.url, self._root)
            and (is_complete or self._request.excludes(record.url))
        ]

    def _list(self, *, allow_empty: bool) -> list[Recording]:
        found = list_recordings(self._request.source, allow_empty=allow_empty)
        wanted = [recording for recording in found if not self._request.excludes(recording.url)]
        self._excluded = len(found) - len(wanted)
        if not wanted and not allow_empty:
            raise OtolithError(f"--exclude leaves none of the {len(found)} recordings", "no_audio")
        return wanted

    def _mine(self, recordings: list[Recording]) -> list[Recording]:
        return [recording for recording in recordings if self._request.shard.holds(recording.url)]

    def _adopt(self, stored: list[tuple[Recording, Record]]) -> None:
        """Take over the parts of files that moved or had another deployment, so that none counts twice."""
        for recording, record in stored:
            name = part_name(self.deployment.name, recording.url, record.model)
            if name not in self._records and self._request.shard.holds(recording.url):
                self.store.rename_part(record.part, name)
                self._records.pop(record.part)
                self._records[name] = replace(record, part=name, timing="")

    def _update(self, recordings: list[Recording]) -> int:
        """Returns how many files were labelled."""
        if not recordings:
            return 0
        self._drop_settled_failures(recordings)
        to_label, to_retime = plan(recordings, self._records, self.deployment, self._scoring)
        self._states = {recording.url: "done" for recording in recordings} | self._states
        self._states |= {task.url: "waiting" for task in to_label}
        with Runner(self._runner.jobs) as beside_the_store:
            retimer = Retimer(self.deployment, self.store.segments)
            self._store_all(beside_the_store, retimer, to_retime, "Retiming", "retimed")
        request, runner = self._request, self._runner
        threads = 1 if runner.scheduler else max(1, runner.jobs // max(1, len(to_label)))
        scorer = request.scorer(self.deployment.name, threads=threads)
        labeller = Labeller(self.deployment, self._models, request.options, scorer, request.watch)
        self._store_all(runner, labeller, to_label, "Labelling", "labelled")
        return sum(self._states[task.url] == "labelled" for task in to_label)

    def _store_all(
        self,
        runner: Runner,
        function: Callable[[Task], list[Part] | Failure],
        tasks: list[Task],
        description: str,
        state: str,
    ) -> None:
        name = self.deployment.name
        for task, outcome in runner.run(function, tasks, description):
            if isinstance(outcome, Failure):
                self._states[task.url] = "failed"
                report_error(f"{printable(task.url)}: {outcome.message}")
                for model in task.models:
                    self.store.add_failure(FailedFile(name, task.url, model, outcome.cause, outcome.message))
                continue
            for record, content in outcome:
                self.store.add_part(name, task.url, record.model, content)
                self._records[record.part] = record
            self._states[task.url] = state

    def _drop_settled_failures(self, recordings: list[Recording]) -> None:
        """Those of files that have good rows, are now this deployment's, or were excluded or removed."""
        name, by_url = self.deployment.name, {recording.url: recording for recording in recordings}
        names = {recording.name for recording in recordings}
        for failure in self.store.failures():
            if recording := by_url.get(failure.url):
                record = self._records.get(part_name(name, failure.url, failure.model))
                is_done = record and is_current(record, recording, self._scoring.get(failure.model))
                settled = failure.deployment != name or is_done
            else:
                # A file on another disk, which is merely unplugged, is still outstanding.
                is_ours = is_within(failure.url, self._root) or file_name(failure.url) in names
                is_out = self._request.excludes(failure.url) or (is_ours and is_gone(failure.url))
                settled = failure.deployment == name and is_out
            if settled:
                self.store.clear_failure(failure.deployment, failure.url, failure.model)
