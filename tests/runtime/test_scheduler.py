import asyncio
import threading

import numpy as np
import pytest

from otolith import OtolithError
from otolith.api import scheduler as module
from otolith.api.admission import DOOR_WIDTH
from otolith.api.engine import Engine
from otolith.api.scheduler import Scheduler, Step
from otolith.api.settings import load_settings
from otolith.audio.blocks import array_blocks
from otolith.inference.options import Options
from runtime.kit import scene


def queued_behind_a_gate(scheduler, submit):
    """The results of what `submit` queues while the only thread is held."""

    async def main():
        held, gate = threading.Event(), threading.Event()
        scheduler.submit(Step(lambda _: [(held.set(), gate.wait())], None), long=False)
        held.wait()
        futures = submit()
        gate.set()
        return await asyncio.gather(*futures, return_exceptions=True)

    return asyncio.run(main())


def test_short_requests_get_three_quarters_of_a_busy_thread_and_go_first(monkeypatch):
    order = []
    monkeypatch.setattr(module, "perf_counter", lambda: len(order) / 64)
    scheduler = Scheduler(1, lambda _: None)

    def submit():
        kinds = ["long"] * 100 + ["short"] * 200
        steps = [Step(lambda items: [order.append(items[0])], kind) for kind in kinds]
        return [scheduler.submit(step, long=step.item == "long") for step in steps]

    queued_behind_a_gate(scheduler, submit)
    assert set(order[:30]) == {"short"}
    assert order[40:240].count("long") == 50


def test_steps_share_a_call_only_with_their_own_kind_and_while_they_fit():
    calls = []
    scheduler = Scheduler(1, lambda _: None)

    def double(items):
        calls.append(items)
        return [2 * item for item in items]

    def submit():
        steps = [Step(double, size, size, 4) for size in (1, 2, 3, 1)] + [Step(list, 7, 1, 4)]
        cancelled = Step(double, 9, 1, 4)
        cancelled.future.cancel()
        scheduler.submit(cancelled, long=True)
        return [scheduler.submit(step, long=False) for step in steps]

    assert queued_behind_a_gate(scheduler, submit) == [2, 4, 6, 2, 7]
    assert calls == [[1, 2, 1], [3]]


@pytest.mark.parametrize("spoilt", [False, True])
def test_requests_in_one_batch_get_their_own_rows_and_their_own_failures(bundle, classifier, spoilt):
    engine = Engine(load_settings(models=bundle.path, threads=1))
    requests = [("lh", 16_000, 0.5), ("b", 4000, 0.5), ("h", 48_000, 1.0)]

    def submit():
        futures = []
        for script, rate, threshold in requests:
            analysis = engine.classifier("tones").analysis(Options(threshold=threshold))
            segmenter = analysis.segmenter
            batch = [*segmenter.feed(array_blocks(scene(script, rate), rate)), *segmenter.finish()]
            if spoilt and rate == 4000:
                batch[0].samples[:] = np.nan
            futures.append(engine.score(analysis, batch, long=False))
        return futures

    results = queued_behind_a_gate(engine.cpu, submit)
    for (script, rate, threshold), result in zip(requests, results, strict=True):
        if spoilt and rate == 4000:
            assert isinstance(result, OtolithError)
        else:
            alone = classifier.classify(scene(script, rate), sample_rate=rate, threshold=threshold)
            assert result == alone.segments
    batches = engine.metrics.registry.get_sample_value("otolith_batch_segments_count", {"model": "tones"})
    assert batches == (4 if spoilt else 1)


def test_threads_stop_while_the_event_loop_is_behind_and_go_on_afterwards():
    done = []
    scheduler = Scheduler(1, lambda _: None)

    async def main():
        steps = [Step(lambda items: [done.append(items[0])], number) for number in range(50)]
        futures = [scheduler.submit(step, long=False) for step in steps]
        scheduler._workers.submit(int).result()  # holds the loop until the thread has nothing left to take
        assert done == list(range(module.TURNS_PER_THREAD))
        await asyncio.gather(*futures)

    asyncio.run(main())
    assert done == list(range(50))


def test_a_short_request_that_is_decoded_is_scored_before_others_are_decoded(bundle):
    engine = Engine(load_settings(models=bundle.path, threads=1))

    def batches_scored():
        return engine.metrics.registry.get_sample_value("otolith_batch_segments_count", {"model": "tones"})

    def submit():
        analysis = engine.classifier("tones").analysis(Options())
        batch = list(analysis.segmenter.feed(array_blocks(scene("lh", 16_000), 16_000)))
        return [engine.run(batches_scored), engine.score(analysis, batch, long=False)]

    assert queued_behind_a_gate(engine.cpu, submit)[0] == 1


def test_a_burst_enters_a_few_in_each_turn_of_the_loop_and_counts_as_queued_meanwhile():
    admission = Engine(load_settings(threads=1, max_queue=20)).admission

    async def main():
        tasks = [asyncio.create_task(admission.let_in()) for _ in range(30)]
        entered = [0]
        while not all(task.done() for task in tasks):
            await asyncio.sleep(0)
            entered.append(sum(task.done() and not task.exception() for task in tasks))
        assert [task.exception().cause for task in tasks[20:]] == ["busy"] * 10
        return entered

    entered = asyncio.run(main())
    assert entered[-1] == 20
    assert np.diff(entered).max() == DOOR_WIDTH


@pytest.mark.parametrize("kind", [StopIteration, SystemExit, asyncio.CancelledError])
def test_no_exception_costs_the_scheduler_a_turn(kind):
    scheduler = Scheduler(1, lambda _: None)

    def fail(_):
        raise kind

    async def main():
        steps = [*(Step(fail, None) for _ in range(2 * module.TURNS_PER_THREAD)), Step(list, "well")]
        futures = [scheduler.submit(step, long=False) for step in steps]
        return await asyncio.wait_for(asyncio.gather(*futures, return_exceptions=True), 10)

    *failures, last = asyncio.run(main())
    assert {(type(each), type(each.__cause__)) for each in failures} == {(RuntimeError, kind)}
    assert last == "well"
