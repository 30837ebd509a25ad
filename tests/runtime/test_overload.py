import http.client
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest

from runtime.kit import (
    RATE,
    OpenUpload,
    encode,
    metric,
    post,
    scene,
    serving,
    wait_for_open_requests,
    with_data_size,
)

WAV = encode(scene("l.hb"))
ENDLESS = with_data_size(WAV, 0xFFFFFFFF)
NDJSON = {"accept": "application/x-ndjson"}


@pytest.fixture(scope="module")
def server(bundle, tmp_path_factory):
    limits = {"max_queue": 2, "max_streams": 2, "max_buffer_bytes": 10 << 20, "max_upload_bytes": 50 << 20}
    with serving(tmp_path_factory.mktemp("small"), f"--models={bundle.path}", threads=1, **limits) as server:
        yield server
    assert "Traceback" not in server.log.read_text()


@pytest.fixture
def client(server):
    with server.client() as client:
        yield client
        wait_for_open_requests(client, 0)
        assert metric(client, "otolith_buffer_bytes") == metric(client, "otolith_open_streams") == 0


def test_a_burst_gets_right_answers_or_429s(client, classifier):
    recordings = [encode(scene(script, 192_000, seed=seed), 192_000) for seed, script in enumerate("lhb.")]
    expected = [classifier.classify(each).model_dump(mode="json")["segments"] for each in recordings]
    with ThreadPoolExecutor(32) as pool:
        replies = list(pool.map(lambda index: post(client, recordings[index % 4]), range(256)))
    assert {reply.status_code for reply in replies} == {200, 429}
    for index, reply in enumerate(replies):
        if reply.status_code == 200:
            assert reply.json()["segments"] == expected[index % 4]
        else:
            assert (reply.json()["cause"], reply.headers["retry-after"]) == ("busy", "1")


@pytest.mark.parametrize(
    ("accept", "count", "words"), [(NDJSON["accept"], 2, "2 open streams"), ("*/*", 4, "its memory")]
)
def test_long_requests_are_limited_and_leave_room_for_short_ones(server, client, accept, count, words):
    with ExitStack() as stack:
        for _ in range(count):
            stack.enter_context(OpenUpload(server, accept=accept)).send(ENDLESS[:100])
            time.sleep(0.05)
        wait_for_open_requests(client, count)
        refused = post(client, iter([WAV]), {"accept": accept})
        assert (refused.status_code, words in refused.json()["detail"]) == (429, True)
        assert post(client, WAV).status_code == 200


def test_a_recording_that_could_never_fit_in_memory_is_not_told_to_retry(client):
    wide = encode(np.zeros((100, 8)), 768_000)
    assert post(client, wide).json()["cause"] == "too_large"
    assert post(client, wide, channel=1).status_code == 200


def test_a_header_that_shows_too_much_is_refused_before_any_work(client):
    bomb = encode(np.zeros(30_000_000, np.int16), format="FLAC")
    before = metric(client, "otolith_segments_total")
    assert len(bomb) < 200_000
    assert "as 16-bit WAV" in post(client, bomb, NDJSON).json()["detail"]
    assert "rows need" in post(client, encode(np.zeros(2600_000), 1000), hop_s=0.01).json()["detail"]
    assert metric(client, "otolith_segments_total") == before


def test_a_flac_that_hides_its_length_is_stopped_at_the_limit(client):
    bomb = bytearray(encode(np.zeros(30_000_000, np.int16), format="FLAC"))
    bomb[22:26] = bytes(4)
    assert "as 16-bit WAV" in post(client, bytes(bomb), hop_s=1000).json()["detail"]


def test_a_cut_off_wav_is_judged_by_what_it_holds(client):
    assert len(post(client, with_data_size(WAV, 2_000_000_000), hop_s=0.1).json()["segments"]) == 31


def test_a_client_that_closes_after_each_request_still_reads_an_early_refusal(server):
    connection = http.client.HTTPConnection("127.0.0.1", server.port)
    connection.request("POST", "/v1/classify?model=none", bytes(30_000_000), {"connection": "close"})
    assert connection.getresponse().status == 404


@pytest.mark.parametrize(
    "sent",
    [
        [b""],
        [b"POST /v1/classify HTTP/1.1\r\nHost: loc"],
        [b"GET /livez HTTP/1.1\r\nHost: localhost\r\n\r\n", b"GET /li"],
        [b"POST /none HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n", b"part"],
    ],
)
def test_a_connection_that_falls_silent_outside_a_request_is_closed(impatient, sent):
    with socket.create_connection(("127.0.0.1", impatient.port), timeout=20) as connection:
        for data in sent:
            connection.sendall(data)
            time.sleep(0.2)
        assert connection.makefile("rb").read().count(b"HTTP/1.1") == len(sent) - 1


@pytest.fixture(scope="module")
def impatient(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("impatient"), idle_timeout_s=0.1) as server:
        yield server


def test_a_stream_that_is_still_sending_hears_where_to_resume(bundle, tmp_path):
    with serving(tmp_path, f"--models={bundle.path}") as server, OpenUpload(server) as stream:
        stream.send(ENDLESS)
        assert stream.line()["type"] == "header"
        server.process.send_signal(signal.SIGTERM)
        for _ in range(50):
            stream.send(WAV[44 : 44 + RATE])
            time.sleep(0.01)
        *rows, end = stream.rest()
        assert (end["status"], end["analysed_s"]) == ("shutdown", len(rows))
        assert server.process.wait(30) == 0


def test_a_request_that_outlasts_the_shutdown_is_told_to_retry(bundle, tmp_path):
    with (
        serving(tmp_path, f"--models={bundle.path}", shutdown_timeout_s=2) as server,
        server.client() as client,
        OpenUpload(server, accept="*/*") as request,
    ):
        request.send(ENDLESS)
        wait_for_open_requests(client, 1)
        server.process.send_signal(signal.SIGTERM)
        assert (request.response.status, request.line()["cause"]) == (503, "shutdown")
