"""The routes behind the page."""

import numpy as np
import pytest

from runtime.kit import RATE, chunk, encode, post, scene, wait_for_open_requests

STEREO = np.column_stack([scene("l" * 20), scene("h" * 20)])  # more than one block


@pytest.fixture
def client(server):
    with server.client() as client:
        yield client
        wait_for_open_requests(client, 0)


def cause(reply):
    return reply.status_code, reply.json()["cause"]


def test_only_the_pages_own_files_are_served_and_under_a_strict_policy(client):
    policy = client.get("/").headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    tag = client.get("/static/app.js").headers["etag"]
    assert client.get("/static/app.js", headers={"if-none-match": tag}).status_code == 304
    for name in ("..%2Froutes.py", "%00", "missing.js"):
        assert cause(client.get(f"/static/{name}")) == (404, "not_found")


def test_a_layout_asks_for_more_until_the_header_is_complete(client):
    wav = encode(STEREO[:9], subtype="PCM_24")
    wav = wav[:12] + chunk(b"JUNK", bytes(1000)) + wav[12:]
    assert client.post("/v1/page/layout", content=wav[:900]).json() == {"complete": False, "pcm": None}
    pcm = client.post("/v1/page/layout", content=wav).json()["pcm"]
    assert (pcm["data_offset"], pcm["data_bytes"], pcm["frame_bytes"]) == (1052, 54, 6)


def test_a_time_after_the_audio_is_given_only_where_it_is_news(client):
    header = encode(STEREO[:0])[:36]
    body = header + chunk(b"guan", b"GUANO|Version: 1.0\nTimestamp: 2024-05-01T12:00:00Z\n")
    for name, expected in [("a.wav", "2024-05-01T12:00:00Z"), ("20240501T120000Z.wav", None)]:
        reply = client.post("/v1/page/trailer", params={"header_bytes": 36, "filename": name}, content=body)
        assert reply.json() == {"start_time": expected}
    assert cause(client.post("/v1/page/trailer?header_bytes=0")) == (415, "not_audio")


@pytest.mark.parametrize(("first", "frames"), [(0, 10**6), (262_000, 1000), (300_000, 5), (10**6, 5)])
def test_samples_are_the_asked_stretch_of_one_channel(client, first, frames):
    query = {"channel": 2, "first_frame": first, "frames": frames}
    reply = client.post("/v1/page/samples", params=query, content=encode(STEREO, RATE, "FLOAT", "AIFF"))
    assert (reply.headers["otolith-sample-rate"], reply.headers["otolith-channels"]) == (str(RATE), "2")
    np.testing.assert_array_equal(np.frombuffer(reply.content, "<f4"), STEREO[first : first + frames, 1])


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (encode(STEREO[:99], format="FLAC"), (422, "unknown_channel")),
        (encode(STEREO[:0], format="AIFF"), (422, "no_audio")),
        (encode(STEREO), (422, "invalid_request")),
        (b"fLaC" + bytes(99), (422, "bad_header")),
        (b"words" * 9, (415, "not_audio")),
    ],
    ids=["channel", "empty", "wav", "damaged", "text"],
)
def test_samples_that_cannot_be_given_are_refused(client, content, expected):
    assert cause(client.post("/v1/page/samples?channel=3", content=content)) == expected


def test_an_export_checks_its_rows_and_bounds_its_size(client):
    result = post(client, encode(scene("l"))).json()
    row = result["segments"][0]

    def export(output_format="raven", **changes):
        query = {"format": output_format, "filename": "a.wav"}
        return client.post("/v1/export", params=query, json=result | changes)

    assert export().text.splitlines()[1].split("\t")[7:10] == ["a.wav", "0.000000000", "low"]
    assert len(export(segments=[]).text.splitlines()) == 1
    for changes in (
        {"classes": ["one"]},
        {"classes": [], "segments": []},
        {"audio": result["audio"] | {"sample_rate": 10**400}},
        {"segments": [row | {"channel": 10**30}]},
        {"segments": [row | {"scores": [2, 0]}]},
        {"segments": [row | {"labels": [1]}]},
    ):
        assert cause(export(**changes)) == (422, "invalid_request")
    apart = [row | {"start_s": 2 * index, "end_s": 2 * index + 1} for index in range(400)]
    for output_format in ("raven", "audacity"):
        assert cause(export(output_format, classes=["x" * 10**5, "y"], segments=apart)) == (413, "too_large")
    assert cause(export(warnings=["x" * (16 << 20)])) == (413, "too_large")
