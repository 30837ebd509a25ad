"""Kills, shards, lost workers, a full disk and half-copied files.

KILLS=20 runs the first test at full size.
"""

import os
import random
import re
import resource
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil
import pytest

from ingest.kit import mooring, otolith, parts, record, same_rows, table, wait_until
from ingest.workloads import misbehave
from otolith.ingest.runner import Failure, Runner, Stop
from otolith.ingest.sources import list_recordings
from otolith.ingest.store import Store
from runtime.kit import OTOLITH

KILLS = int(os.environ.get("KILLS", "2"))


@contextmanager
def running(*command, **options):
    process = subprocess.Popen(list(map(str, command)), start_new_session=True, text=True, **options)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


@pytest.fixture
def command(source, out, bundle):
    return [*OTOLITH, "ingest", source, "--out", out, "--model", bundle.path]


def is_dead(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_killed_at_random_and_rerun_it_gives_the_rows_of_a_clean_run(ingest, command, source, out, tmp_path):
    mooring(source, 60 * KILLS)
    rng = random.Random(0)
    for kill in range(KILLS):
        target = len(parts(out)) + rng.randint(1, 10)
        with running(*command, f"--jobs={2 - kill % 2}") as process:
            if kill % 5 == 2:
                time.sleep(rng.uniform(0.2, 1.5))  # while starting or planning
            else:
                wait_until(lambda: len(list(out.glob("segments/*"))) >= target, process)  # noqa: B023
                time.sleep(rng.uniform(0, 0.005))
            workers = psutil.Process(process.pid).children()
            process.kill()
            assert process.wait() == -signal.SIGKILL
            wait_until(lambda: all(map(is_dead, workers)))  # noqa: B023
        assert (table(out).groupby("file").size() == 4).all()
    assert len(parts(out)) < 60 * KILLS
    assert ingest().status == ingest(out=tmp_path / "clean").status == 0
    same_rows(out, tmp_path / "clean")


def test_four_shards_at_once_give_the_rows_of_one_run(ingest, command, source, out, tmp_path):
    mooring(source, 40)[7].write_bytes(b"")
    shards = [
        subprocess.Popen([*command, "--jobs=1", f"--shard={index}/4"], stdout=subprocess.PIPE, text=True)
        for index in range(4)
    ]
    labelled = [int(re.search(r"(\d+) labelled", shard.communicate()[0])[1]) for shard in shards]
    assert (sum(labelled), sorted(shard.returncode for shard in shards)) == (39, [0, 0, 0, 1])
    assert max(labelled) < 39
    ingest(out=tmp_path / "clean")
    same_rows(out, tmp_path / "clean")


def test_a_dask_cluster_that_loses_a_busy_worker_gives_the_same_rows(ingest, command, source, out, tmp_path):
    from distributed import Client, LocalCluster

    mooring(source, 60, "lh" * 10)
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    with LocalCluster(n_workers=0, scheduler_kwargs={"dashboard": False}, **options) as cluster:
        worker = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        worker += [
            "--no-nanny",
            "--no-dashboard",
            "--nthreads=1",
            "--host=127.0.0.1",
            "--local-directory",
            tmp_path,
        ]
        with running(*worker, "--name=doomed") as doomed, running(*worker), Client(cluster) as client:
            client.wait_for_workers(2)
            with running(*command, "--scheduler", cluster.scheduler_address) as process:
                wait_until(lambda: len(parts(out)) >= 5, process)
                doomed.send_signal(signal.SIGSTOP)
                (state,) = (it for it in cluster.scheduler.workers.values() if it.name == "doomed")
                wait_until(lambda: state.processing, process)
                doomed.kill()
                assert process.wait(120) == 0
    ingest(out=tmp_path / "clean")
    same_rows(out, tmp_path / "clean")


def test_a_file_that_kills_its_worker_changes_or_hits_a_bug_fails_alone(source):
    for name in ("a", "dies", "grows", "raises", "z"):
        record(source / f"{name}.wav")
    with Runner(2) as runner:
        outcomes = {it.name: outcome for it, outcome in runner.run(misbehave, list_recordings(str(source)))}
        causes = {name: it.cause if isinstance(it, Failure) else it for name, it in sorted(outcomes.items())}
        assert list(causes.values()) == [1, "crashed", "changed", "internal", 1]
        with pytest.raises(Stop, match="no more"):
            list(runner.run(misbehave, list_recordings(str(record(source / "stops.wav"))) * 2))


def test_a_write_that_runs_out_of_room_loses_nothing(ingest, command, source, out, tmp_path):
    paths = mooring(source, 3)
    ingest()
    before = parts(out)
    record(paths[1], "lh" * 200)
    done = subprocess.run(
        [*command, "--jobs=1"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000)),
    )
    assert (done.returncode, parts(out), list(out.glob(".*"))) == (1, before, [])
    assert done.stderr.startswith(f"Error: cannot write {out}/segments/")
    assert "1 left" in done.stdout
    assert ingest().status == ingest(out=tmp_path / "clean").status == 0
    same_rows(out, tmp_path / "clean")


def test_watch_takes_files_as_they_arrive_but_never_half_of_one(ingest, command, source, out, tmp_path):
    source.mkdir()
    wav, flac = (record(tmp_path / f"a.{kind}", "lh" * 5).read_bytes() for kind in ("wav", "flac"))
    options = "--watch", "--poll-s=0.02", "--settle-s=0.1", "--jobs=1"
    with running(*command, *options, stdout=subprocess.PIPE) as process:
        wait_until((out / "cards").exists, process)
        for name, content in {"a.wav": wav, "b.flac": flac}.items():
            (source / name).write_bytes(content[: len(content) // 2])
        wait_until(lambda: [it.cause for it in Store(out).failures()] == ["incomplete"] * 2, process)
        assert not parts(out)
        for name, content in {"a.wav": wav, "b.flac": flac, "new/c.wav": wav}.items():
            (source / name).parent.mkdir(exist_ok=True)
            (source / name).write_bytes(content)
        wait_until(lambda: len(parts(out)) == 3 and not Store(out).failures(), process)
        (source / "new").rename(source / "archive")
        wait_until(lambda: any("/archive/" in it.url for it in Store(out).records()), process)
        process.terminate()
        assert process.wait(60) == 0
        assert "3 file(s)" in process.stdout.read()
    ingest(out=tmp_path / "clean")
    same_rows(out, tmp_path / "clean")


def test_watch_waits_for_a_file_to_stop_changing(source, out, bundle, monkeypatch):
    """On a clock that moves 4 s with each poll, the file changes at 4 and 8 s."""
    path, stored = record(source / "a.wav"), []

    def sleep(_):
        stored.append(len(parts(out)))
        if len(stored) <= 2:
            record(path, "l" * len(stored))
        if len(stored) == 7:
            raise KeyboardInterrupt

    monkeypatch.setattr(time, "sleep", sleep)
    monkeypatch.setattr(time, "monotonic", lambda: 4.0 * len(stored))
    assert otolith("ingest", source, "--out", out, "--model", bundle.path, "--watch").status == 0
    assert stored == [0, 0, 0, 0, 0, 1, 1]
