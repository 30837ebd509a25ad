"""Keeps Python's full garbage collections, which stop every thread, away from the busiest moments.

One walks every open connection. Under overload they would come every few seconds, and last 0.1 s each.
"""

import asyncio
import gc
from collections.abc import Callable

EVERY_S, RETRY_S = 60.0, 1.0
OVERDUE = 10_000  # collections of the middle generation: most of an hour of unbroken overload


def collect_in_lulls(*, is_busy: Callable[[], bool]) -> None:
    """From now on, for as long as the event loop runs. What is alive now is never walked again."""
    loop = asyncio.get_running_loop()

    def attempt() -> None:
        if not (busy := is_busy()):
            gc.collect()
        loop.call_later(RETRY_S if busy else EVERY_S, attempt)

    gc.collect()
    gc.freeze()
    gc.set_threshold(*gc.get_threshold()[:2], OVERDUE)
    loop.call_later(EVERY_S, attempt)
