import threading
import time
from contextlib import contextmanager
from datetime import datetime, timedelta
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import numpy as np
import pytest

from ingest.kit import harp_file, mooring, parts, record, same_rows
from otolith.ingest.store import Store
from runtime.kit import encode, scene, serving, tone_bundle

START = datetime.fromisoformat("2013-05-15T23:45:00Z")
HARP = harp_file("llll", [(START, 2), (START + timedelta(minutes=20), 2)])


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    return [tone_bundle(folder / name).path for name in ("tones", "other")]


@pytest.fixture(scope="module")
def server(models):
    with serving(models[0].parent, "--models", models[0].parent, "--threads=1") as server:
        yield server


@pytest.fixture
def waits(monkeypatch):
    monkeypatch.setattr(time, "sleep", (seconds := []).append)
    return seconds


@contextmanager
def faulty_proxy(server, faults):
    """Each upload meets the next fault: a status with a Retry-After, "cut", "hang up", or None."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.reply(200, httpx.get(server.url + self.path).content)

        def do_POST(self):
            body = b""
            while size := int(self.rfile.readline(), 16):
                body += self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
            fault = faults.pop(0) if faults else None
            if isinstance(fault, tuple):
                self.reply(fault[0], b"", {"Retry-After": fault[1]})
            elif fault != "hang up":
                headers = {"accept": self.headers["accept"]}
                lines = httpx.post(server.url + self.path, content=body, headers=headers).content
                self.reply(200, b"".join(lines.splitlines(keepends=True)[: 3 if fault else None]))

        def reply(self, status, content, headers=None):
            self.send_response(status)
            for header in (headers or {}).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}"
        finally:
            proxy.shutdown()


def test_a_server_gives_the_same_rows_records_and_failures(ingest, server, models, source, out, tmp_path):
    cut, bad, _ = mooring(source, 3)
    cut.write_bytes(cut.read_bytes()[:70_000])
    bad.write_bytes(bad.read_bytes()[:36] + b"junk" * 99)
    record(source / "slow.flac", "l..", rate=4000, seconds=2.3)
    (source / "two.wav").write_bytes(encode(np.column_stack([scene("lh"), scene("..")])))
    (source / "a.x.wav").write_bytes(HARP)
    (source / "a.sud").write_bytes(b"\1" * 99)
    options = "--hop-s=0.3", "--skip-s=1"
    remote = ingest("--server", server.url, "--model=other", *options, model="tones")
    local = ingest("--model", models[1], *options, model=models[0], out=tmp_path / "local")
    assert remote == local
    assert "5 labelled, 2 failed" in remote.out
    same_rows(out, tmp_path / "local")
    assert Store(out).records() == Store(tmp_path / "local").records()


def test_retries_honour_retry_after_and_drop_half_replies(ingest, server, source, out, tmp_path, waits):
    mooring(source, 2)
    faults = [(429, "7"), (503, formatdate(time.time() + 500, usegmt=True)), "cut", None, "hang up"]
    with faulty_proxy(server, faults) as url:
        assert ingest("--server", url, model="tones").status == 0
    assert (len(waits), waits[0]) == (4, 7)
    assert 300 < waits[1] <= 500
    ingest(out=tmp_path / "local")
    same_rows(out, tmp_path / "local")


def test_a_lost_server_ends_the_run_and_blames_no_file(ingest, server, source, out, tmp_path, waits):
    mooring(source, 4)
    with faulty_proxy(server, [None, None, *["hang up"] * 3]) as url:
        done = ingest("--server", url, "--retries=2", model="tones")
        assert (done.status, len(waits), len(parts(out)), Store(out).failures()) == (1, 2, 2, [])
        assert "unavailable after 2 retries" in done.err
        assert "2 already done, 2 labelled" in ingest("--server", url, model="tones").out
    ingest(out=tmp_path / "local")
    same_rows(out, tmp_path / "local")


def test_a_server_that_stays_busy_is_given_ever_longer(ingest, server, source, waits):
    mooring(source, 1)
    with faulty_proxy(server, [(429, "1")] * 5) as url:
        assert ingest("--server", url, model="tones").status == 0
    assert waits[-1] >= 16


def test_the_token_is_sent_and_a_wrong_one_blames_no_file(ingest, models, source, out, tmp_path, monkeypatch):
    mooring(source, 1)
    with serving(tmp_path, "--models", models[0], token="t" * 16) as guarded:
        assert "set OTOLITH_TOKEN" in ingest("--server", guarded.url, model="tones").err
        monkeypatch.setenv("OTOLITH_TOKEN", "t" * 16)
        assert "1 labelled" in ingest("--server", f"{guarded.url}/", model="tones").out


def test_a_wrong_address_or_model_is_explained(ingest, server, source):
    mooring(source, 1)
    assert "no model 'whales'" in ingest("--server", server.url, model="whales").err
    assert "check --server" in ingest("--server", f"{server.url}/x", model="tones").err
    assert "must be a URL" in ingest("--server", f"127.0.0.1:{server.port}", model="tones").err


def test_the_service_reads_the_same_clocks(server):
    def post(content=None, **query):
        query["model"], content = "tones", content or encode(scene(".."))
        reply = httpx.post(f"{server.url}/v1/classify", params=query, content=content).json()
        return [row["time"] for row in reply["segments"]][::2], reply["warnings"]

    assert post(filename="NOPP6_EST_20090328_000000.wav") == (["2009-03-28T05:00:00Z"], [])
    assert post(filename="7817.230831000000.wav", start_time="2020-01-01T00:00Z") == (
        ["2020-01-01T00:00:00Z"],
        [],
    )
    assert post(HARP) == (["2013-05-15T23:45:00Z", "2013-05-16T00:05:00Z"], [])
    assert post(filename="take.wav") == ([None], [])
    times, (warning,) = post(filename="7817.230831000000.wav")
    assert (times, "no zone" in warning) == ([None], True)
