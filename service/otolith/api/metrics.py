"""Prometheus metrics. No request can add label values without limit."""

from collections.abc import Callable, Sequence

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)

from otolith.inference.results import Latency, Segment

BUCKETS_S = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 300)
BATCH_BUCKETS = (1, 2, 4, 8, 16, 32)
OTHER_DEPLOYMENTS = "(other)"


class Metrics:
    def __init__(self, max_deployment_names: int) -> None:
        self._max_deployment_names = max_deployment_names
        self._deployments: set[str] = set()
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        disable_created_metrics()  # they would double the number of series

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"otolith_{name}", text, labels, registry=registry)

        def histogram(name: str, text: str, *labels: str, buckets: Sequence[float] = BUCKETS_S) -> Histogram:
            return Histogram(f"otolith_{name}", text, labels, registry=registry, buckets=buckets)

        source = "model", "deployment"
        self.requests = counter("requests", "Requests answered", "route", "status")
        self.short_reply = histogram("short_reply_seconds", "From a short upload's end to its rows", "model")
        self.batch_segments = histogram(
            "batch_segments", "Segments per batch", "model", buckets=BATCH_BUCKETS
        )
        self.queue_wait = histogram("queue_wait_seconds", "Time that work waits for a thread")
        self.errors = counter("errors", "Failed requests", "cause")
        self._latency = histogram("latency_seconds", "Time per completed request", "model", "stage")
        self._audio = counter("audio_seconds", "Audio analysed", *source)
        self._segments = counter("segments", "Segments scored", *source)
        self._detections = counter("detections", "Segments labelled with a class", *source, "class")
        self._flagged = counter("flagged_segments", "Segments with a flag", *source, "flag")
        self._last_audio = Gauge(
            "otolith_last_audio_timestamp_seconds", "When audio last came", ["deployment"], registry=registry
        )

    def watch(self, name: str, text: str, read: Callable[[], float]) -> None:
        Gauge(f"otolith_{name}", text, registry=self.registry).set_function(read)

    def count_rows(
        self, model: str, deployment: str, classes: Sequence[str], rows: Sequence[Segment], audio_s: float
    ) -> None:
        source = model, self._bounded(deployment)
        self._last_audio.labels(source[1]).set_to_current_time()
        self._audio.labels(*source).inc(audio_s)
        self._segments.labels(*source).inc(len(rows))
        for index, name in enumerate(classes):
            self._detections.labels(*source, name).inc(sum(row.labels[index] or 0 for row in rows))
        for flag in (flag for row in rows for flag in row.flags):
            self._flagged.labels(*source, flag).inc()

    def observe_latency(self, model: str, latency: Latency) -> None:
        for stage, milliseconds in latency:
            self._latency.labels(model, stage).observe(milliseconds / 1000)

    def _bounded(self, deployment: str) -> str:
        if deployment and len(self._deployments) < self._max_deployment_names:
            self._deployments.add(deployment)
        return deployment if not deployment or deployment in self._deployments else OTHER_DEPLOYMENTS
