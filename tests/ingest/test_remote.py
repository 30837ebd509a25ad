"""Sources behind fsspec, with SeaweedFS as a real S3 server on loopback."""

import json
import socket
import subprocess
import zipfile
from contextlib import suppress

import fsspec
import pytest

from ingest.kit import free_ports, mooring, otolith, program, record, table, wait_until

KEY, SECRET = "otolith-test", "otolith-test-secret"


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    folder, weed = tmp_path_factory.mktemp("s3"), program("weed")
    user = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "users.json").write_text(json.dumps({"identities": [user]}))
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [weed, f"-logdir={folder}", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"]
    command += [
        "-s3.config=users.json",
        "-s3.port.iceberg=0",
        "-master.telemetry=false",
        "-master.peers=none",
    ]
    command += ["-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.minFreeSpace=10MiB"]
    command += ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    environment = {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(folder / "none"),
        "AWS_SHARED_CREDENTIALS_FILE": str(folder / "none"),
        "no_proxy": "*",
    }

    def is_ready():
        with suppress(OSError), socket.create_connection(("127.0.0.1", ports["s3.port"])):
            return True

    with pytest.MonkeyPatch.context() as patch, (folder / "log").open("w") as log:
        for name, value in environment.items():
            patch.setenv(name, value)
        for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN"):
            patch.delenv(name, raising=False)
        patch.setitem(fsspec.config.conf, "s3", {"endpoint_url": endpoint, "key": KEY, "secret": SECRET})
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        try:
            wait_until(is_ready, process)
            filesystem = fsspec.filesystem("s3")
            filesystem.call_s3("create_bucket", Bucket="moorings")
            yield filesystem
        finally:
            process.kill()
            process.wait()


def upload(s3, folder, prefix):
    for path in folder.rglob("*.*"):
        s3.pipe(f"moorings/{prefix}/{path.relative_to(folder)}", path.read_bytes())


def test_s3_gives_the_rows_of_the_same_files_on_disk(s3, ingest, source, out, tmp_path):
    mooring(source, 2)
    record(source / "a b" / "1.240501000000.flac")
    (source / "a b" / "1.240501000000.log.xml").write_text('<X SamplingStartTimeUTC="2024-05-01T04:00:00"/>')
    (source / "bad.wav").write_bytes(b"")
    (source / "._hidden.wav").write_bytes(b"")
    upload(s3, source, "sea")
    s3.pipe("moorings/sea-2/other.wav", b"")
    done = ingest("--jobs=2", source="s3://moorings/sea/")
    assert "3 labelled, 1 failed" in done.out
    assert "s3://moorings/sea/bad.wav: the recording is empty" in done.out
    ingest(out=tmp_path / "local")
    expected = table(tmp_path / "local")
    expected["file"] = expected["file"].str.replace(str(source), "s3://moorings/sea")
    assert table(out).equals(expected)
    assert otolith("report", out, "--out", tmp_path / "r.html", "--examples=1").status == 0
    assert "data:image/jpeg" in (tmp_path / "r.html").read_text()


def test_an_s3_rerun_follows_etags(s3, ingest, source):
    paths = mooring(source, 3)
    upload(s3, source, "again")
    assert "3 labelled" in ingest(source="s3://moorings/again").out
    record(paths[0], "bbbb")
    upload(s3, source, "again")
    assert "2 already done, 1 labelled" in ingest(source="s3://moorings/again").out
    assert "2 file(s): 2 already done" in ingest(source="s3://moorings/again/*T0[01]*.wav").out
    assert "1 file(s): 1 already done" in ingest(source=f"s3://moorings/again/{paths[0].name}").out
    assert "holds no WAV" in ingest(source="s3://moorings/nothing").err


def test_a_zip_archive_is_a_source(ingest, source, out, tmp_path):
    with zipfile.ZipFile(archive := tmp_path / "sea.zip", "w") as file:
        for path in mooring(source, 2):
            file.write(path, f"card/{path.name}")
    assert "2 labelled" in ingest(source=f"zip://card/*.wav::{archive}").out
    assert "2 already done" in ingest(source=f"zip://card::{archive}").out
    assert table(out)["time"].notna().all()
