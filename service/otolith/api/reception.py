"""What every route that decodes an upload does first and last."""

import asyncio
import errno
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from otolith.api.admission import Ticket
from otolith.api.engine import Engine
from otolith.api.limits import check_upload
from otolith.api.logs import log
from otolith.api.upload import Upload
from otolith.errors import OtolithError


@asynccontextmanager
async def receiving(
    engine: Engine, upload: Upload, *, reserve_bytes: int, long: bool, stream: bool = False
) -> AsyncIterator[Ticket]:
    """Admit the upload, and read it until it ends or the server stops."""

    def end() -> None:
        upload.abandon(OtolithError("the server is shutting down", "shutdown"))

    with (
        engine.admission.admit(reserve_bytes=reserve_bytes, long=long, stream=stream) as ticket,
        engine.ending_on_stop(end, stream=stream),
    ):
        reader = asyncio.create_task(upload.read())
        try:
            yield ticket
        finally:
            reader.cancel()
            upload.close()


def reserve_spool(engine: Engine, upload: Upload, ticket: Ticket) -> None:
    """Room for all of an upload that has to wait in a temporary file, or for as much as has come."""
    check_upload(engine.settings, upload.received_bytes)
    ticket.disk.ask(upload.size or upload.received_bytes)


def for_client(error: Exception) -> OtolithError:
    if isinstance(error, OtolithError):
        return error
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return OtolithError("the server has no room for this upload; WAV needs none", "no_space")
    log.error("failed", exc_info=error)
    return OtolithError("the server failed, and its log has the details", "internal")
