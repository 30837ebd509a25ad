"""Full garbage collections are rare in the service, so a failed request must not leave its audio to one."""

import sys

import numpy as np
import pytest

from runtime.kit import OpenUpload, encode, metric, scene, serving, wait_for_open_requests

NO_COLLECTOR = [sys.executable, "-c", "import gc; gc.disable(); from otolith.cli import main; main()"]
CLASSIFY, NDJSON = "/v1/classify?model=tones", {"accept": "application/x-ndjson"}
FORM = {"content-type": "multipart/form-data; boundary=edge"}
REPEATS = 40

SAMPLES = np.resize(scene("l.hb"), 400_000).astype(np.float32)
WAV, FLAC = encode(SAMPLES), encode(SAMPLES, subtype="PCM_24", format="FLAC")
NAN_FIRST, NAN_LAST = (
    encode(np.concatenate(parts), subtype="FLOAT")
    for parts in ([[np.nan], SAMPLES], [SAMPLES, SAMPLES, [np.nan]])
)
JUNK = b"x" * 900_000
FAILURES = {
    "not audio": (CLASSIFY, JUNK, {}),
    "not audio, streamed": (CLASSIFY, JUNK, NDJSON),
    "NaN at once": (CLASSIFY, NAN_FIRST, {}),
    "NaN late": (CLASSIFY, NAN_LAST, {}),
    "NaN late, streamed": (CLASSIFY, NAN_LAST, NDJSON),
    "damaged FLAC": (CLASSIFY, FLAC[:60] + JUNK, {}),
    "no such channel": (f"{CLASSIFY}&channel=2", WAV, {}),
    "too many rows": (f"{CLASSIFY}&hop_s=0.1", WAV, {}),
    "unfinished form": (
        CLASSIFY,
        b'--edge\r\nContent-Disposition: form-data; name="audio"\r\n\r\n' + WAV,
        FORM,
    ),
    "export": ("/v1/export?format=csv", JUNK, {}),
    "layout": ("/v1/page/layout", JUNK, {}),
    "samples": ("/v1/page/samples", JUNK, {}),
}


@pytest.fixture(scope="module")
def server(bundle, tmp_path_factory):
    folder, models = tmp_path_factory.mktemp("no-collector"), f"--models={bundle.path}"
    with serving(folder, models, command=NO_COLLECTOR, threads=1, max_json_segments=200) as server:
        yield server


def bytes_kept_by_each(client, request):
    """The least of several rounds, since the first ones also grow the heap to its working size."""
    sizes = [metric(client, "process_resident_memory_bytes")]
    for _ in range(3):
        for _ in range(REPEATS):
            request()
        wait_for_open_requests(client, 0)
        sizes.append(metric(client, "process_resident_memory_bytes"))
    return np.diff(sizes).min() / REPEATS


@pytest.mark.parametrize("kind", FAILURES)
def test_a_failed_request_leaves_no_audio(server, kind):
    url, body, headers = FAILURES[kind]

    def request():
        reply = client.post(url, content=body, headers=headers)
        assert 400 <= reply.status_code < 500 or '"status":"error"' in reply.text

    with server.client() as client:
        assert bytes_kept_by_each(client, request) < 100_000


def test_a_dropped_stream_leaves_no_audio(server):
    def request():
        with OpenUpload(server) as upload:
            upload.send(WAV[:-2])
            upload.line()

    with server.client() as client:
        assert bytes_kept_by_each(client, request) < 100_000
