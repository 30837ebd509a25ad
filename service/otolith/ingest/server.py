"""Scores a file through `otolith serve`."""

import json
import os
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cache
from tempfile import TemporaryFile
from typing import IO, TypeVar

import httpx
import tenacity

from otolith.api.schemas import AFTER_UPLOAD, NDJSON, PROBLEM_JSON, EndLine, HeaderLine, Models, Problem
from otolith.api.settings import split_tokens
from otolith.audio.decoder import SIGNATURE_BYTES, identify, pieces
from otolith.errors import OtolithError
from otolith.inference.analysis import bandwidth_warnings
from otolith.inference.options import Options
from otolith.inference.results import Segment
from otolith.ingest.labelling import ModelChoice, Scores, Task
from otolith.ingest.runner import Stop
from otolith.ingest.sources import is_remote
from otolith.progress import warn

BUSY_STATUSES = {408, 429, 502, 503, 504, 507}
MAX_RETRY_AFTER_S = 900
BACKOFF = tenacity.wait_exponential_jitter(1, 30)
TIMEOUT = httpx.Timeout(300, connect=10)

Result = TypeVar("Result")


class Unavailable(Exception):
    """The same request may succeed later."""

    def __init__(self, reason: str, retry_after_s: float | None = None) -> None:
        super().__init__(reason)
        self.retry_after_s = retry_after_s


@dataclass(frozen=True)
class ServerScorer:
    url: str
    retries: int = 6
    deployment: str = ""

    def models(self, names: Sequence[str]) -> list[ModelChoice]:
        def fetch() -> Models:
            response = _client(self.url).get("v1/models")
            _check_status(response)
            return Models.model_validate_json(response.content)

        served = {model.name: model.card for model in self._patiently(fetch).models}
        if unknown := [name for name in names if name not in served]:
            raise Stop(f"the server has no model {unknown[0]!r}: it has {', '.join(served)}", "unknown_model")
        return [ModelChoice(name, served[name]) for name in names]

    def __call__(
        self, task: Task, file: IO[bytes], models: Sequence[ModelChoice], options: Options
    ) -> list[Scores]:
        identify(file.read(SIGNATURE_BYTES), task.name)  # what is not audio is not worth uploading
        with ExitStack() as stack:
            if len(models) > 1 and is_remote(task.url):  # one upload for each model, but one download
                file.seek(0)
                try:
                    shutil.copyfileobj(file, copy := stack.enter_context(TemporaryFile()))
                except OSError as error:
                    raise OtolithError(f"cannot copy it under TMPDIR: {error}", "unreadable") from None
                file = copy
            return [self._patiently(self._score, file, model, options) for model in models]

    def _score(self, file: IO[bytes], model: ModelChoice, options: Options) -> Scores:
        file.seek(0)
        query = options.model_dump(exclude_none=True) | {"model": model.name, "deployment": self.deployment}
        headers = {"accept": NDJSON, "prefer": AFTER_UPLOAD}
        request = _client(self.url).stream(
            "POST", "v1/classify", params=query, headers=headers, content=pieces(file)
        )
        scores = Scores()
        with request as response:
            _check_status(response)
            for line in map(json.loads, response.iter_lines()):
                if line["type"] == "segment":
                    scores.extend([Segment.model_validate(line)])
                elif line["type"] == "header":
                    header = HeaderLine.model_validate(line)
                    if header.model.version != model.card.version:
                        raise Stop(f"the server's {model.name} changed version during the run: run it again")
                    scores.audio = header.audio
                elif line["type"] == "end":
                    return _ended(scores, EndLine.model_validate(line), model)
        raise Unavailable("its reply was cut short")

    def _patiently(self, function: Callable[..., Result], *arguments: object) -> Result:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type((Unavailable, httpx.TransportError)),
            stop=tenacity.stop_after_attempt(self.retries + 1),
            wait=_wait_s,
            before_sleep=_announce,
            reraise=True,
        )
        try:
            return retrying(function, *arguments)
        except (Unavailable, httpx.TransportError) as error:
            raise Stop(f"the server is unavailable after {self.retries} retries: {error}") from None
        except (ValueError, LookupError, TypeError):
            raise Stop("the server's reply is not that of this release of Otolith: check --server") from None


@cache
def _client(url: str) -> httpx.Client:
    with suppress(httpx.InvalidURL):
        if httpx.URL(url).scheme in ("http", "https"):
            tokens = split_tokens(os.environ.get("OTOLITH_TOKEN", ""))
            headers = {b"authorization": f"Bearer {tokens[0]}".encode()} if tokens else {}
            return httpx.Client(base_url=url, headers=headers, timeout=TIMEOUT)
    raise Stop(f"--server must be a URL such as http://127.0.0.1:3000, not {url!r}")


def _check_status(response: httpx.Response) -> None:
    if response.status_code == httpx.codes.OK:
        return
    status = f"HTTP {response.status_code} {response.reason_phrase}"
    if response.status_code in BUSY_STATUSES:
        raise Unavailable(status, _retry_after_s(response.headers.get("retry-after", "")))
    if response.status_code == httpx.codes.UNAUTHORIZED:
        raise Stop(f"the server answered {status}: set OTOLITH_TOKEN to one of its tokens")
    if response.headers.get("content-type") == PROBLEM_JSON:
        raise _refusal(Problem.model_validate_json(response.read()))
    if response.status_code == httpx.codes.REQUEST_ENTITY_TOO_LARGE:
        raise OtolithError(f"a proxy refused the upload: {status}", "too_large")
    if response.is_server_error:
        raise Unavailable(status)
    raise Stop(f"the server answered {status}: check --server")


def _refusal(problem: Problem) -> Exception:
    if problem.status in BUSY_STATUSES:
        return Unavailable(problem.detail)
    if problem.status in (httpx.codes.FORBIDDEN, httpx.codes.NOT_FOUND):
        return Stop(f"the server answered {problem.status} ({problem.detail}): check --server")
    return OtolithError(problem.detail, problem.cause)  # type: ignore[arg-type]


def _ended(scores: Scores, end: EndLine, model: ModelChoice) -> Scores:
    if end.error:
        raise _refusal(end.error)
    if end.status != "complete" or not scores.audio:
        raise Unavailable("it shut down")
    scores.audio.duration_s = end.analysed_s
    harmless = bandwidth_warnings(model.card, scores.audio.sample_rate)
    scores.damage = [warning for warning in end.warnings if warning not in harmless]
    return scores


def _retry_after_s(header: str) -> float | None:
    """The header gives seconds or a date."""
    try:
        wait_s = int(header) if header.isdigit() else parsedate_to_datetime(header).timestamp() - time.time()
    except ValueError:
        return None
    if wait_s > MAX_RETRY_AFTER_S:
        raise Stop(f"the server asks for a pause of {wait_s:.0f} s: run again after that")
    return max(0, wait_s)


def _wait_s(state: tenacity.RetryCallState) -> float:
    asked_s = getattr(state.outcome and state.outcome.exception(), "retry_after_s", None)
    return max(BACKOFF(state), asked_s or 0)


def _announce(state: tenacity.RetryCallState) -> None:
    reason = state.outcome and state.outcome.exception()
    warn(f"the server is unavailable ({reason}); trying again in {state.upcoming_sleep:.0f} s")
