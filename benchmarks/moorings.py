"""Simulated moorings for the load test. Each posts on its own clock, whether or not it has been answered."""

import asyncio
import gc
from collections import Counter
from dataclasses import dataclass, field
from time import perf_counter

import aiohttp
import numpy as np

PERIOD_S = 3.0


@dataclass(frozen=True)
class Recording:
    body: bytes
    segments: list[dict]
    """What the Python API gives for it."""


@dataclass
class Post:
    due: float
    outcome: str = "no answer"
    ended: float = 0.0


@dataclass
class Posts:
    all: list[Post] = field(default_factory=list)

    @property
    def outcomes(self) -> Counter[str]:
        return Counter(post.outcome for post in self.all)

    def ms(self, percentile: float) -> float:
        """Counted from when a post was due, so a client that falls behind cannot hide a delay."""
        times = [post.ended - post.due for post in self.all if post.outcome == "right"]
        return 1000 * float(np.percentile(times, percentile))

    def __str__(self) -> str:
        outcomes = ", ".join(f"{count} {outcome}" for outcome, count in self.outcomes.most_common())
        return (
            f"{outcomes}; median {self.ms(50):.1f} ms, p99 {self.ms(99):.1f} ms, worst {self.ms(100):.0f} ms"
        )


async def post_from_moorings(
    address: str, recordings: list[Recording], count: int, seconds: float, *, in_step: bool = False
) -> Posts:
    """Each mooring keeps its own connection. Their clocks are at random phases, unless they are in step."""
    posts, start = Posts(), perf_counter() + 0.5 + count / 5000
    phases = np.random.default_rng(0).uniform(0, 0 if in_step else PERIOD_S, count)

    async def mooring(index: int) -> None:
        recording, query = recordings[index % len(recordings)], {"deployment": f"mooring-{index}"}
        async with aiohttp.ClientSession(f"http://{address}") as session, asyncio.TaskGroup() as tasks:
            for due in start + np.arange(phases[index], seconds, PERIOD_S):
                await asyncio.sleep(due - perf_counter())
                posts.all.append(post := Post(due))
                tasks.create_task(_send(session, recording, query, post))

    gc.disable()  # the clients' own pauses are not the server's
    try:
        await asyncio.gather(*map(mooring, range(count)))
    finally:
        gc.enable()
    return posts


async def _send(session: aiohttp.ClientSession, recording: Recording, query: dict, post: Post) -> None:
    try:
        async with session.post("/v1/classify", params=query, data=recording.body) as reply:
            result = await reply.json(content_type=None)
        if reply.status == 200:
            post.outcome = "right" if result["segments"] == recording.segments else "WRONG"
        else:
            post.outcome = "429" if reply.status == 429 and "retry-after" in reply.headers else "ERROR"
    except (aiohttp.ClientError, TimeoutError):
        pass
    post.ended = perf_counter()
