import json
import os
import subprocess

import pytest

from otolith import OtolithError
from otolith.api.access import check_exposure
from otolith.api.settings import load_settings
from runtime.kit import OTOLITH, encode, metric, post, scene, serving

WAV = encode(scene("lh"))
FIRST, SECOND = "first-token-0123456789", "second-token-0123456789"


def bearer(token):
    return {"authorization": f"Bearer {token}"}


@pytest.fixture(scope="module")
def guarded(bundle, tmp_path_factory):
    settings = {"token": f"{FIRST},\n{SECOND}\n", "log_format": "json"}
    with serving(tmp_path_factory.mktemp("guarded"), f"--models={bundle.path}", **settings) as server:
        yield server
    assert FIRST not in server.log.read_text()


@pytest.fixture
def client(guarded):
    with guarded.client() as client:
        yield client


@pytest.mark.parametrize("header", [f"Bearer {FIRST}", f"Bearer {SECOND}", f"bearer  {FIRST}"])
def test_each_token_is_let_in(client, header):
    assert post(client, WAV, {"authorization": header, "host": "otolith.example"}).status_code == 200


@pytest.mark.parametrize(
    "header",
    [None, "Bearer", f"Basic {FIRST}", f"Bearer {FIRST[:-1]}", f"Bearer {FIRST},{SECOND}", b"Bearer \xe9"],
)
def test_anything_else_reaches_only_the_probes_and_the_page(client, header):
    headers = {"authorization": header} if header else {}
    paths = client.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path, methods in paths.items() for method in methods]
    assert {"/v1/classify", "/v1/models", "/metrics"} <= set(paths)
    for method, path in [*routes, ("get", "/schema.json")]:
        reply = client.request(method, path, headers=headers, content=WAV)
        assert (reply.status_code, reply.headers["www-authenticate"]) == (401, "Bearer"), path
    for path in ["/livez", "/readyz", "/"]:
        assert client.get(path, headers=headers).status_code == 200


def test_each_request_has_an_id_timings_and_one_line_in_the_log(guarded, client):
    own = post(client, WAV, bearer(FIRST), deployment='a"\nb', filename="x.wav")
    given = post(client, b"", bearer(FIRST) | {"x-request-id": "mooring-7.42"})
    odd = client.get(f"/{'x' * 50}", headers={"x-request-id": "two words"})
    client.headers.update(bearer(SECOND))
    assert metric(client, "otolith_requests_total", route="(other)", status="401") >= 1

    timings = dict(part.split(";dur=") for part in own.headers["server-timing"].split(", "))
    assert float(timings.pop("total")) >= own.json()["latency_ms"]["total"]
    assert {name: float(ms) for name, ms in timings.items()}.items() < own.json()["latency_ms"].items()
    assert given.headers["x-request-id"] == "mooring-7.42"
    assert len(odd.headers["x-request-id"]) == 32

    lines = [json.loads(line) for line in guarded.log.read_text().splitlines()]
    for reply, expected in [
        (own, {"status": 200, "model": "tones", "deployment": 'a"\nb', "file": "x.wav", "audio_s": 2}),
        (given, {"status": 422, "level": "WARNING", "cause": "no_audio"}),
        (odd, {"status": 401, "route": "(other)"}),
    ]:
        (line,) = (line for line in lines if line.get("request_id") == reply.headers["x-request-id"])
        assert expected.items() <= line.items()
    assert not any(line.get("route") == "/metrics" and line["status"] == 200 for line in lines)


def test_without_a_token_another_site_cannot_use_a_visitors_browser(bundle, tmp_path):
    with serving(tmp_path, f"--models={bundle.path}") as server, server.client() as client:
        for headers in [{"host": "rebound.example"}, {"origin": "http://site.example"}, {"origin": "null"}]:
            assert post(client, WAV, headers).json()["cause"] == "forbidden"
            assert client.get("/metrics", headers=headers).status_code == 403
        for headers in [{"host": "localhost:1"}, {"host": "[::1]:1"}, {"origin": server.url}]:
            assert post(client, WAV, headers, deployment="a\nb").status_code == 200
    assert all(line[:2] == "20" for line in server.log.read_text().splitlines())


def test_authentication_can_be_turned_off(bundle, tmp_path):
    with serving(tmp_path, f"--models={bundle.path}", "--no-auth") as server, server.client() as client:
        assert post(client, WAV, {"host": "proxy.example"}).status_code == 200


@pytest.mark.parametrize(("token", "words"), [(" , ", "other machines"), ("short-secret", "16 or more")])
def test_the_command_refuses_to_listen_beyond_loopback_without_a_good_token(token, words):
    command = [*OTOLITH, "serve", "--host=0.0.0.0", "--port=0"]
    env = os.environ | {"OTOLITH_TOKEN": token}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    assert words in done.stderr
    assert "short-secret" not in done.stderr


@pytest.mark.parametrize("address", ["0.0.0.0", "::", "192.0.2.1", "::ffff:192.0.2.1"])
def test_only_a_token_or_the_switch_allows_an_outside_address(address):
    with pytest.raises(OtolithError, match="OTOLITH_TOKEN"):
        check_exposure(load_settings(), address)
    check_exposure(load_settings(token=FIRST), address)
    check_exposure(load_settings(auth="off"), address)
