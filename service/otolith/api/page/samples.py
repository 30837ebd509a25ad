"""One channel of a compressed upload as plain samples. Browsers decode few formats, and only whole files."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from pydantic import BaseModel, ConfigDict, Field
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from otolith.api.admission import Ticket
from otolith.api.engine import Engine
from otolith.api.limits import check_decoded
from otolith.api.reception import for_client, receiving, reserve_spool
from otolith.api.upload import READ_AHEAD_BYTES, Upload
from otolith.audio.blocks import BLOCK_SAMPLES, Block
from otolith.audio.decoder import Decoder
from otolith.errors import OtolithError

MAX_FRAMES = 1 << 28  # 1 GiB, which a browser can keep
RESERVE_BYTES = READ_AHEAD_BYTES + 4 * 4 * BLOCK_SAMPLES  # a block is copied on its way out


class SamplesQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    channel: int = Field(1, ge=1)
    first_frame: int = Field(0, ge=0)
    frames: int = Field(MAX_FRAMES, ge=1, le=MAX_FRAMES, description="The most that are wanted.")


class SamplesResponse(Response):
    """A fault before the first block has its own status. A later one ends the samples there."""

    media_type = "application/octet-stream"

    def __init__(self, request: Request, query: SamplesQuery) -> None:
        self.status_code, self.background = 200, None
        self.init_headers({"cache-control": "no-store"})
        self._engine: Engine = request.app.state.engine
        self._upload, self._query = Upload(request, self._engine.settings, streamed=False), query

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            async with receiving(
                self._engine, self._upload, reserve_bytes=RESERVE_BYTES, long=True
            ) as ticket:
                with Decoder() as decoder:
                    await self._spool(decoder, ticket)
                    await self._send(self._blocks(decoder), send)
        except OSError as error:
            raise for_client(error) from None

    async def _spool(self, decoder: Decoder, ticket: Ticket) -> None:
        last = False
        while not last:
            pieces, last = await self._upload.take(), self._upload.ended
            reserve_spool(self._engine, self._upload, ticket)
            if await self._engine.run(next, decoder.feed(b"".join(pieces)), None, long=True):
                raise OtolithError("an uncompressed WAV needs no decoding: see /v1/page/layout")

    async def _blocks(self, decoder: Decoder) -> AsyncIterator[Block]:
        blocks, decoded = decoder.finish(), 0
        while block := await self._engine.run(next, blocks, None, long=True):
            self._upload.raise_if_failed()
            decoded += block.samples.size
            check_decoded(self._engine.settings, decoded)
            yield block

    async def _send(self, blocks: AsyncIterator[Block], send: Send) -> None:
        query = self._query
        if not (block := await anext(blocks, None)):
            raise OtolithError("the recording holds no audio", "no_audio")
        if query.channel > (channels := len(block.samples)):
            raise OtolithError(f"there is no channel {query.channel} of {channels}", "unknown_channel")
        self.headers.update(
            {"otolith-sample-rate": str(block.sample_rate), "otolith-channels": str(channels)}
        )
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        start, end = query.first_frame, query.first_frame + query.frames  # counted from the block's start
        with suppress(TimeoutError):  # a client that has stopped reading loses its connection
            with suppress(OtolithError):
                while block and end > 0:
                    await self._write(
                        send, block.samples[query.channel - 1, start:end].astype("<f4").tobytes()
                    )
                    start, end = max(0, start - block.samples.shape[1]), end - block.samples.shape[1]
                    block = await anext(blocks, None)
            await self._write(send, b"", last=True)

    async def _write(self, send: Send, body: bytes, *, last: bool = False) -> None:
        async with asyncio.timeout(self._engine.settings.idle_timeout_s):
            await send({"type": "http.response.body", "body": body, "more_body": not last})
