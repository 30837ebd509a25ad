import http.client
import json
import select
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import numpy as np
import pytest

from runtime.kit import (
    RATE,
    OpenUpload,
    chunk,
    encode,
    metric,
    post,
    scene,
    serving,
    tone_bundle,
    wait_for_open_requests,
    with_data_size,
)

WAV = encode(scene("l.hb"))
ENDLESS = with_data_size(WAV, 0xFFFFFFFF)
NDJSON = {"accept": "application/x-ndjson"}


@pytest.fixture(scope="module")
def server(bundle, tmp_path_factory):
    limits = {
        "max_queue": 2,
        "max_streams": 2,
        "max_buffer_bytes": 10 << 20,
        "max_upload_bytes": 50 << 20,
        "max_spool_bytes": 3 << 20,
    }
    with serving(tmp_path_factory.mktemp("small"), f"--models={bundle.path}", threads=1, **limits) as server:
        yield server
    assert "Traceback" not in server.log.read_text()


@pytest.fixture
def client(server):
    with server.client() as client:
        yield client
        wait_for_open_requests(client, 0)
        assert metric(client, "otolith_buffer_bytes") == metric(client, "otolith_open_streams") == 0
        assert metric(client, "otolith_spool_bytes") == 0


@contextmanager
def clients(server, count):
    """One for each thread, as a shared pool may close a connection that it has just handed out."""
    with ExitStack() as stack:
        yield [stack.enter_context(server.client()) for _ in range(count)]


def test_a_burst_gets_right_answers_or_429s(server, client, classifier):
    recordings = [encode(scene(script, 192_000, seed=seed), 192_000) for seed, script in enumerate("lhb.")]
    expected = [classifier.classify(each).model_dump(mode="json")["segments"] for each in recordings]
    with clients(server, 32) as crowd, ThreadPoolExecutor(32) as pool:
        rounds = pool.map(lambda own: [post(own, each) for each in 2 * recordings], crowd)
        replies = [reply for each in rounds for reply in each]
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


def test_a_client_that_waits_to_be_asked_for_its_body_is_told_not_to_reuse_the_connection(server):
    connection = http.client.HTTPConnection("127.0.0.1", server.port)
    headers = {"expect": "100-continue", "content-length": "9999"}
    connection.request("POST", "/v1/classify?model=none", headers=headers)
    assert connection.getresponse().read()
    connection.request("GET", "/livez")
    assert connection.getresponse().status == 200


def test_an_open_connection_keeps_nothing_of_a_refused_upload(server, client):
    def refused():
        connection = http.client.HTTPConnection("127.0.0.1", server.port)
        head = b"POST /v1/classify?model=none HTTP/1.1\r\nHost: localhost\r\nContent-Length: 200000\r\n\r\n"
        connection.send(head + bytes(200_000))
        assert connection.sock.recv(12) == b"HTTP/1.1 404"
        return closing(connection)

    before = metric(client, "process_resident_memory_bytes")
    with ExitStack() as connections:
        for _ in range(600):
            connections.enter_context(refused())
        assert metric(client, "process_resident_memory_bytes") - before < 600 * 30_000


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


def test_resuming_where_the_end_line_says_gives_every_row_once(bundle, classifier, tmp_path):
    audio = np.tile(scene("l.hb" * 15)[:, None], 7)
    wav = encode(audio)
    with serving(tmp_path, f"--models={bundle.path}") as server:
        with OpenUpload(server, "model=tones&hop_s=0.01") as stream:
            stream.send(with_data_size(wav, 0xFFFFFFFF)[:1_500_000])
            _, first = stream.line(), stream.line()
            server.process.send_signal(signal.SIGTERM)
            *rows, end = first, *stream.rest()
        assert server.process.wait(30) == 0
    done = round(end["resume_s"] * 100)
    expected = [(channel, index / 100) for index in range(done) for channel in range(1, 8)]
    assert [(row["channel"], row["start_s"]) for row in rows] == expected
    assert "end='shutdown'" in server.log.read_text()


def test_hours_of_flac_between_two_windows_take_many_steps(client):
    before = metric(client, "otolith_queue_wait_seconds_count")
    reply = post(client, encode(np.zeros(7_200_000, np.int16), 1000, format="FLAC"), hop_s=86_400)
    assert len(reply.json()["segments"]) == 1
    assert metric(client, "otolith_queue_wait_seconds_count") > before + 10


def test_small_uploads_with_many_rows_meet_the_long_queues_limit(server, client):
    def long(own):
        return post(own, WAV, hop_s=0.01).status_code

    with clients(server, 12) as crowd, ThreadPoolExecutor(12) as pool:
        replies = [(time.sleep(0.01), pool.submit(long, own))[1] for own in crowd]
    assert {reply.result() for reply in replies} == {200, 429}


def test_temporary_files_share_one_limit(server, client):
    flac = encode(np.random.default_rng(0).uniform(-1, 1, 1_000_000), format="FLAC")
    with OpenUpload(server) as first:
        first.send(flac)
        while metric(client, "otolith_spool_bytes") < len(flac):
            time.sleep(0.01)
        assert "its disk" in post(client, flac).json()["detail"]
        assert post(client, WAV).status_code == 200
    wait_for_open_requests(client, 0)
    assert post(client, flac).status_code == 200
    assert post(client, flac * 2).status_code == 413


def test_a_long_header_counts_as_memory(client):
    assert post(client, WAV[:36] + chunk(b"junk", bytes(15 << 20)) + WAV[36:]).status_code == 413


def test_a_stream_gives_back_what_it_took_to_catch_up(server, client):
    with OpenUpload(server) as stream:
        stream.send(ENDLESS[:100])
        stream.line()
        idle = metric(client, "otolith_buffer_bytes")
        stream.send(ENDLESS[100:])
        assert [stream.line()["start_s"] for _ in range(4)] == [0, 1, 2, 3]
        assert any(metric(client, "otolith_buffer_bytes") < idle + 1000 for _ in range(1000))


@pytest.mark.parametrize(
    ("header", "held"), [("Prefer: reply-after-upload", True), ("Via: 1.1 proxy", True), ("X: y", False)]
)
def test_a_reply_can_wait_for_the_end_of_its_upload(server, client, header, held):
    head = f"POST /v1/classify?model=tones HTTP/1.0\r\n{header}\r\nAccept: {NDJSON['accept']}\r\n"
    before = metric(client, "otolith_segments_total")
    with socket.create_connection(("127.0.0.1", server.port), timeout=20) as connection:
        connection.sendall(f"{head}Content-Length: {len(WAV)}\r\n\r\n".encode() + WAV[:-10])
        while metric(client, "otolith_segments_total") < before + 3:
            time.sleep(0.01)
        assert bool(select.select([connection], [], [], 0.1)[0]) != held
        connection.sendall(WAV[-10:])
        assert json.loads(connection.makefile("rb").readlines()[-1])["analysed_s"] == 4


def test_bad_framing_in_a_stream_closes_it_quietly(server, client):
    with OpenUpload(server) as stream:
        stream.send(ENDLESS)
        stream.line()
        stream.socket.sendall(b"not a chunk\r\n")
        wait_for_open_requests(client, 0)


def test_a_slow_reader_gets_all_of_a_long_reply(tmp_path):
    bundle = tone_bundle(tmp_path / "tones", classes=["low", "h" * 16_000_000])
    with serving(tmp_path, f"--models={bundle.path}", idle_timeout_s=0.4) as server:
        connection = http.client.HTTPConnection("127.0.0.1", server.port)
        connection.request("POST", "/v1/classify?model=tones", WAV, {"connection": "close"})
        reply, body = connection.getresponse(), b""
        while piece := reply.read(1_000_000):
            body += piece
            time.sleep(0.15)
    assert len(json.loads(body)["segments"]) == 4


def test_a_stream_that_never_pauses_gets_each_row_before_the_next_window(server):
    with OpenUpload(server) as stream:
        stream.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        stream.send(ENDLESS[: 44 + 2 * RATE - 2])
        stream.line()
        sent = 0
        while not select.select([stream.socket], [], [], 0)[0]:
            stream.send(bytes(2))
            sent += 1
        assert (stream.line()["start_s"], sent < 3 * RATE) == (0, True)
