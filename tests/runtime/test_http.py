import json
import signal
import subprocess

import numpy as np
import psutil
import pytest

from runtime.kit import (
    OTOLITH,
    RATE,
    OpenUpload,
    encode,
    metric,
    post,
    scene,
    serving,
    tone_bundle,
    wait_for_open_requests,
    with_data_size,
)

WAV = encode(scene("l.hb.", seconds=4.5))
ENDLESS = with_data_size(encode(scene("l.hb")), 0xFFFFFFFF)
SECOND = 2 * RATE
NDJSON = {"accept": "application/x-ndjson"}


@pytest.fixture(scope="module")
def server(bundle, tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    with serving(folder, f"--models={bundle.path.parent}", "--threads=2", max_deployment_names=2) as server:
        yield server
    assert "Traceback" not in server.log.read_text()


@pytest.fixture(scope="module")
def strict_server(bundle, tmp_path_factory):
    limits = {"idle_timeout_s": 1, "max_upload_bytes": 400_000, "max_json_segments": 20, "max_channels": 2}
    with serving(
        tmp_path_factory.mktemp("strict"), f"--models={bundle.path}", "--threads=1", **limits
    ) as server:
        yield server


@pytest.fixture(scope="module")
def client(server):
    with server.client() as client:
        yield client


def test_an_offer_to_upgrade_to_http2_changes_nothing(client):
    offer = {"connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c", "http2-settings": "AAMAAABk"}
    assert post(client, WAV, offer).json()["segments"] == post(client, WAV).json()["segments"]


@pytest.mark.parametrize("format", ["WAV", "FLAC", "AIFF", "MP3"])
def test_every_way_of_posting_gives_the_python_result(client, classifier, format):
    stereo = np.column_stack([scene("l.hb.", 44_100, 4.5), scene("hh...", 44_100, 4.5)])
    audio = encode(stereo, 44_100, None, format)
    options = {"hop_s": 0.3, "threshold": "high=0.6", "start_time": "2024-05-01T12:00:00+02:00"}
    expected = classifier.classify(audio, **options).model_dump(mode="json", exclude={"latency_ms"})
    replies = [
        post(client, audio, {"content-type": "application/x-www-form-urlencoded"}, **options),
        post(client, (audio[at : at + 9973] for at in range(0, len(audio), 9973)), **options),
        post(client, files={"note": (None, "calm"), "audio": ("a.bin", audio)}, **options),
    ]
    for result in (reply.json() for reply in replies):
        assert set(result.pop("latency_ms")) == {"decode", "frontend", "inference", "total"}
        assert result == expected

    reply = post(client, audio, NDJSON, **options)
    header, *rows, end = map(json.loads, reply.iter_lines())
    assert reply.headers["content-type"] == "application/x-ndjson"
    assert (header["type"], header["model"], header["classes"]) == (
        "header",
        expected["model"],
        ["low", "high"],
    )
    assert rows == [{"type": "segment"} | row for row in expected["segments"]]
    assert (end["type"], end["status"], end["analysed_s"]) == ("end", "complete", 4.5)


def test_a_wav_whose_data_size_is_zero_is_analysed_with_a_warning(client):
    result = post(client, with_data_size(WAV, 0)).json()
    assert result["segments"] == post(client, WAV).json()["segments"]
    assert "declares no audio" in result["warnings"][0]


def test_each_row_is_sent_before_more_audio_arrives(server):
    with OpenUpload(server) as upload:
        upload.send(ENDLESS[:144])
        assert upload.line()["audio"] == {
            "sample_rate": RATE,
            "channels": 1,
            "duration_s": None,
            "start_time": None,
        }
        for second, labels in enumerate([[1, 0], [0, 0], [0, 1]]):
            upload.send(ENDLESS[max(144, 44 + second * SECOND) : 44 + (second + 1) * SECOND])
            assert upload.line()["labels"] == labels
        upload.send(b"")
        assert [(line["status"], line["analysed_s"]) for line in upload.rest()] == [("complete", 3)]


@pytest.mark.parametrize(("limit", "status"), [(64 << 20, "complete"), (100_000, "error")])
def test_a_client_that_sends_everything_before_reading_is_not_deadlocked(tmp_path, limit, status):
    # A long class name makes the header line alone larger than every buffer between server and client.
    bundle = tone_bundle(tmp_path / "tones", classes=["low", "h" * 8_000_000])
    with (
        serving(tmp_path, f"--models={bundle.path}", max_unread_bytes=limit) as server,
        OpenUpload(server, "model=tones&hop_s=100", receive_buffer=4096) as upload,
    ):
        upload.send(ENDLESS)
        for _ in range(300):
            upload.send(ENDLESS[44:])
        upload.send(b"")
        assert upload.rest()[-1]["status"] == status


NAN = encode(np.full(100, np.nan), subtype="FLOAT")


@pytest.mark.parametrize("headers", [None, NDJSON])
@pytest.mark.parametrize(
    ("body", "query", "status", "cause", "words"),
    [
        (b"", {}, 422, "no_audio", "empty"),
        (WAV[:44], {}, 422, "no_audio", "0 frames"),
        (b"<html>" * 500_000, {"filename": "x.wav"}, 415, "not_audio", "x.wav: not a WAV"),
        (b"\1" * 99, {"filename": "x.sud"}, 415, "not_audio", "SoundTrap Host"),
        (NAN, {}, 422, "bad_samples", "NaN"),
        (WAV[:24] + b"\xff" * 4 + WAV[28:], {}, 422, "out_of_range", "4294967295 Hz"),
        (WAV, {"model": "../tones"}, 404, "unknown_model", "tones"),
        (WAV, {"channel": 2}, 422, "unknown_channel", "no channel 2"),
        (WAV, {"hop_s": "nan"}, 422, "invalid_request", "hop_s"),
        (WAV, {"threshold": "2"}, 422, "invalid_request", "0 to 1"),
        (WAV, {"start_time": "1714564800"}, 422, "invalid_request", "start_time"),
        (WAV, {"treshold": "0.5"}, 422, "invalid_request", "treshold"),
    ],
    ids=lambda value: "body" if isinstance(value, bytes) else None,
)
def test_bad_input_is_named_and_the_next_request_works(client, headers, body, query, status, cause, words):
    reply = post(client, body, headers, **query)
    assert (reply.status_code, reply.headers["content-type"]) == (status, "application/problem+json")
    assert reply.json()["cause"] == cause
    assert words in reply.json()["detail"]
    assert post(client, WAV).status_code == 200


def test_a_model_cannot_be_named_by_its_path(client, bundle):
    assert post(client, WAV, model=str(bundle.path)).status_code == 404


def test_unusable_multipart_bodies_are_named(client):
    form = {"content-type": "multipart/form-data; boundary=b"}
    unclosed = b'--b\r\nContent-Disposition: form-data; name="audio"\r\n\r\n' + WAV
    replies = {
        "no field named 'audio'": post(client, files={"file": WAV}),
        "two 'audio' fields": post(client, files=[("audio", WAV), ("audio", WAV)]),
        "query string": post(client, files={"audio": WAV, "channel": (None, "2")}),
        "no boundary": post(client, WAV, {"content-type": "multipart/form-data"}),
        "closing boundary": post(client, unclosed, form),
        "cannot be used": post(client, WAV, form),
    }
    for words, reply in replies.items():
        assert (reply.status_code, words in reply.json()["detail"]) == (400, True), reply.text


def test_a_bad_header_is_refused_before_the_upload_ends(server):
    with OpenUpload(server, accept="application/json") as upload:
        upload.send(b"not audio at all " * 4)
        assert upload.response.status == 415


def test_a_stream_that_turns_bad_keeps_its_rows_and_ends_with_the_cause(server):
    with OpenUpload(server) as upload:
        upload.send(with_data_size(encode(scene("lh"), subtype="FLOAT"), 0xFFFFFFFF))
        assert [upload.line()["type"] for _ in range(3)] == ["header", "segment", "segment"]
        upload.send(NAN[-400:])
        (end,) = upload.rest()
    assert (end["status"], end["analysed_s"], end["error"]["cause"]) == ("error", 2, "bad_samples")


def test_waiting_uploads_hold_no_thread_and_dropped_ones_leave_nothing(server, client):
    process = psutil.Process(server.process.pid)
    wait_for_open_requests(client, 0)
    threads, files = process.num_threads(), process.num_fds()
    flac = encode(np.random.default_rng(0).uniform(-1, 1, 600_000), format="FLAC")
    uploads = [OpenUpload(server) for _ in range(20)]
    for index, upload in enumerate(uploads):
        upload.send(ENDLESS if index % 4 else flac)
    wait_for_open_requests(client, 20)
    assert post(client, WAV).status_code == 200
    assert process.num_threads() <= threads + 2
    for upload in uploads:
        upload.__exit__()
    wait_for_open_requests(client, 0)
    assert process.num_fds() <= files


def test_an_idle_upload_is_ended(strict_server):
    with OpenUpload(strict_server, accept="*/*") as plain, OpenUpload(strict_server) as streamed:
        plain.send(ENDLESS)
        streamed.send(ENDLESS)
        assert plain.response.status == 408
        end = streamed.rest()[-1]
    assert (end["status"], end["analysed_s"], end["error"]["cause"]) == ("error", 4, "idle")


def test_limits_refuse_large_requests_but_not_endless_wav_streams(strict_server):
    long = scene("l" * 19)
    with strict_server.client() as client:
        replies = {
            "400000 bytes": post(client, encode(long)),
            "limit of": post(client, iter([encode(long)])),
            "over this": post(client, iter([encode(long, format="AIFF")]), NDJSON),
            "20 rows": post(client, WAV, hop_s=0.1),
            "3 channels": post(client, encode(np.zeros((10, 3)))),
        }
        for words, reply in replies.items():
            assert (reply.status_code, words in reply.json()["detail"]) == (413, True), reply.text
        assert post(client, encode(np.zeros((10, 3))), channel=3).status_code == 200
        assert '"complete"' in post(client, iter([encode(long)]), NDJSON).text


def test_metrics_count_the_work_and_bound_their_labels(client):
    errors = metric(client, "otolith_errors_total", cause="no_audio")
    for deployment in ["north", "south", "east", "west", "north"]:
        post(client, WAV, deployment=deployment)
    post(client, b"")
    client.get("/no-such-page")
    assert metric(client, "otolith_audio_seconds_total", deployment="north") == 9
    assert metric(client, "otolith_segments_total", deployment="(other)") == 10
    assert metric(client, "otolith_detections_total", deployment="south", **{"class": "high"}) >= 2
    assert metric(client, "otolith_flagged_segments_total", deployment="south", flag="partial") == 1
    assert metric(client, "otolith_errors_total", cause="no_audio") == errors + 1
    assert metric(client, "otolith_latency_seconds_count", model="tones", stage="frontend") >= 5
    assert metric(client, "otolith_queue_wait_seconds_count") >= 5
    text = client.get("/metrics").text
    assert '"west"' not in text
    assert "no-such-page" not in text


def test_the_other_routes(client, bundle):
    assert client.get("/livez").status_code == client.get("/readyz").status_code == 200
    served = {model["name"]: model for model in client.get("/v1/models").json()["models"]}
    assert served["tones"]["card"] == bundle.card.model_dump(mode="json")
    operation = client.get("/openapi.json").json()["paths"]["/v1/classify"]["post"]
    names = {"model", "channel", "hop_s", "threshold", "start_time", "filename", "deployment"}
    assert {parameter["name"] for parameter in operation["parameters"]} == names
    assert "multipart/form-data" in operation["requestBody"]["content"]
    for path, status in [("/docs", 404), ("/v1/classify", 405)]:
        reply = client.get(path)
        assert (reply.status_code, reply.headers["content-type"]) == (status, "application/problem+json")


def test_sigterm_finishes_requests_and_tells_streams_where_to_resume(bundle, tmp_path):
    with (
        serving(tmp_path, f"--models={bundle.path}") as server,
        OpenUpload(server, accept="application/json") as request,
        OpenUpload(server) as stream,
    ):
        request.send(WAV[:SECOND])
        stream.send(ENDLESS[: 44 + 2 * SECOND + 500])
        assert [stream.line()["type"] for _ in range(3)] == ["header", "segment", "segment"]
        server.process.send_signal(signal.SIGTERM)
        assert [(line["status"], line["analysed_s"]) for line in stream.rest()] == [("shutdown", 2)]
        request.send(WAV[SECOND:])
        request.send(b"")
        assert len(request.line()["segments"]) == 5
        assert server.process.wait(30) == 0


def test_a_corrupt_bundle_stops_the_server_from_starting(tmp_path):
    (tone_bundle(tmp_path / "broken").path / "model.onnx").write_bytes(b"")
    done = subprocess.run(
        [*OTOLITH, "serve", f"--models={tmp_path}"], capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 1
    assert done.stderr.startswith(f"Error: the bundle {tmp_path / 'broken'} is corrupt")


def test_a_name_with_no_zone_gets_the_same_warning_as_from_python(client, classifier, tmp_path):
    path = tmp_path / "sea_20240501_120000.wav"
    path.write_bytes(WAV)
    (warning,) = post(client, WAV, filename=path.name).json()["warnings"]
    assert "has no zone" in warning
    assert classifier.classify(path).warnings == [warning]


@pytest.mark.parametrize(
    ("query", "body", "status", "words"),
    [
        ("threshold=low=0.1&threshold=high=0.1", WAV, 422, "threshold is given more than once"),
        ("start_time=2024-05-01T12:00:00+02:00", WAV, 422, "write + as %2B"),
        ("", WAV.translate(None, b"\0\r\n"), 415, "--data-binary @FILE"),
    ],
    ids=["a repeated parameter", "a bare plus", "curl -d"],
)
def test_slips_with_curl_are_explained(client, query, body, status, words):
    form = {"content-type": "application/x-www-form-urlencoded"}
    reply = client.post(f"/v1/classify?model=tones&{query}", content=body, headers=form)
    assert (reply.status_code, words in reply.json()["detail"]) == (status, True)
