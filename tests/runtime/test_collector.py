import asyncio
import gc
import weakref

import pytest

from otolith.api import collector


class Ring:
    def __init__(self):
        self.itself = self


@pytest.fixture(autouse=True)
def usual_collector():
    thresholds = gc.get_threshold()
    yield
    gc.unfreeze()
    gc.set_threshold(*thresholds)


def test_old_garbage_waits_for_a_lull_and_no_longer(monkeypatch):
    monkeypatch.setattr(collector, "EVERY_S", 0.001)
    monkeypatch.setattr(collector, "RETRY_S", 0.001)
    busy = True

    async def main():
        nonlocal busy
        collector.collect_in_lulls(is_busy=lambda: busy)
        ring = Ring()
        gc.collect()  # which makes it old
        garbage, ring = weakref.ref(ring), None
        crowd = [[] for _ in range(300_000)]  # Python would collect in full several times over
        await asyncio.sleep(0.02)
        assert garbage() and crowd
        busy = False
        await asyncio.sleep(0.02)
        assert not garbage()

    asyncio.run(main())
