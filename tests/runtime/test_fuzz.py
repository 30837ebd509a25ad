"""Whatever is sent to a real server, it answers in time, in the documented form and in bounded memory."""

import re
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runtime.kit import encode, metric, post, scene, serving, wait_for_open_requests

TOKEN = "a-token-for-the-fuzzer"
STEREO = np.column_stack([scene("lh"), scene("b.")])
FILES = [
    encode(STEREO, subtype=subtype, format=format)
    for format, subtype in [
        *[("WAV", subtype) for subtype in ("PCM_16", "PCM_24", "FLOAT", "ULAW", "IMA_ADPCM")],
        *[(format, "PCM_16") for format in ("WAVEX", "RF64", "FLAC", "AIFF")],
    ]
]
EDGES = [0, 1, 2, 3, 8, 64, 65, 1000, 1024, 0xFFFE, 0xFFFF, 768_000, 2**31 - 1, 2**31, 2**32 - 1]
VALUES = st.binary(min_size=1, max_size=4) | st.sampled_from(
    [struct.pack("<I", edge)[:width] for edge in EDGES for width in (2, 4)]
)


def peak_mb(server):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) / 1024


@pytest.fixture(scope="module")
def server(bundle, tmp_path_factory):
    with serving(tmp_path_factory.mktemp("fuzz"), f"--models={bundle.path}", token=TOKEN) as server:
        server.limit_mb = peak_mb(server) + 150
        yield server


@pytest.fixture(scope="module")
def client(server):
    with server.client(headers={"authorization": f"Bearer {TOKEN}"}) as client:
        yield client


def assert_unharmed(server, client):
    wait_for_open_requests(client, 0)
    assert metric(client, "otolith_errors_total", cause="internal") == 0
    assert "Traceback" not in server.log.read_text()
    assert peak_mb(server) < server.limit_mb


def test_mutated_headers_are_labelled_or_refused(server, client):
    statuses = set()

    @settings(max_examples=600, deadline=None)
    @given(
        file=st.sampled_from(FILES),
        changes=st.lists(st.tuples(st.integers(2, 52), VALUES), min_size=1, max_size=3),
        length=st.none() | st.integers(0, 300),
        accept=st.sampled_from(["application/json", "application/x-ndjson"]),
    )
    def check(file, changes, length, accept):
        data = bytearray(file)
        for word, value in changes:
            data[2 * word : 2 * word + len(value)] = value
        reply = post(client, bytes(data[:length]), {"accept": accept})
        assert reply.status_code in (200, 413, 415, 422), reply.text
        statuses.add(reply.status_code)

    check()
    assert {200, 415, 422} <= statuses
    assert_unharmed(server, client)


def test_schemathesis_finds_no_fault_in_the_openapi_document(server, client, tmp_path):
    # Random bytes are not audio, so a request that fits the schema is rightly refused.
    options = [
        "--exclude-checks=positive_data_acceptance",
        "--max-examples=60",
        "--seed=1",
        "--request-timeout=30",
    ]
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json", *options]
    done = subprocess.run(
        [*command, f"--header=Authorization: Bearer {TOKEN}"], capture_output=True, text=True, cwd=tmp_path
    )
    assert done.returncode == 0, done.stdout
    assert metric(client, "otolith_requests_total", route="/v1/classify") > 60
    assert_unharmed(server, client)
