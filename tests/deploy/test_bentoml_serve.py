"""`bentoml serve` in the checkout."""

import os
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from deploy.kit import ROOT, answers, running
from ingest.kit import free_ports, wait_until
from runtime.kit import OpenUpload, Server, encode, scene, tone_bundle


@contextmanager
def bentoml_serve(folder, *arguments, **variables):
    (port,) = free_ports(1)
    # Only the package may switch telemetry off. If it did not, BentoML would log what it would have sent.
    env = {name: value for name, value in os.environ.items() if name != "BENTOML_DO_NOT_TRACK"}
    env |= {"BENTOML_HOME": str(folder / "home"), "__BENTOML_DEBUG_USAGE": "True", **variables}
    command = [Path(sys.executable).with_name("bentoml"), "serve", ROOT, f"--port={port}", *arguments]
    with running(command, folder / "log", env=env, cwd=folder) as process:
        yield Server(process, port, folder / "log")


def failure(folder, *arguments, **variables):
    with bentoml_serve(folder, *arguments, **variables) as server:
        assert server.process.wait(60) == 1
    log = server.log.read_text()
    assert "Traceback" not in log
    return log


@pytest.mark.parametrize(
    ("variables", "address"), [({}, "0.0.0.0"), ({"BENTOML_HOST": "::", "OTOLITH_HOST": "127.0.0.1"}, "::")]
)
def test_it_refuses_to_listen_beyond_loopback_without_a_token(tmp_path, variables, address):
    assert f"Error: {address} can be reached from other machines" in failure(tmp_path, **variables)


def test_a_corrupt_bundle_ends_it_and_is_named(tmp_path):
    bundle = tone_bundle(tmp_path / "tones").path
    (bundle / "model.onnx").write_bytes(b"damaged")
    log = failure(tmp_path, "--host=127.0.0.1", OTOLITH_MODELS=str(bundle))
    assert f"Error: the bundle {bundle} is corrupt: model.onnx" in log


def test_it_serves_streams_and_upgrade_offers_and_ends_streams_on_sigterm(tmp_path):
    tone_bundle(tmp_path / "bundles" / "tones")
    audio = encode(scene("lh.."))
    with bentoml_serve(tmp_path, "--host=127.0.0.1", OTOLITH_MODELS="bundles") as server:
        wait_until(lambda: answers(f"{server.url}/readyz"), server.process)
        offer = {"connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c", "http2-settings": ""}
        with httpx.Client(base_url=server.url, trust_env=False) as client:
            reply = client.post("/v1/classify?model=tones", content=audio, headers=offer)
            assert [row["labels"] for row in reply.json()["segments"]] == [[1, 0], [0, 1], [0, 0], [0, 0]]
            assert 'otolith_segments_total{deployment="",model="tones"} 4.0' in client.get("/metrics").text
        with OpenUpload(server) as upload:
            upload.send(audio[: len(audio) * 3 // 8])
            assert [upload.line()["type"], upload.line()["type"]] == ["header", "segment"]
            server.process.terminate()
            end = upload.rest()[-1]
        assert (end["status"], end["analysed_s"]) == ("shutdown", 1)
        assert server.process.wait(30) == 0
    assert "Tracking Payload" not in server.log.read_text()
