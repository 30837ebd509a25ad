import pytest

from ingest.kit import otolith
from otolith.ingest.store import Store
from runtime.kit import tone_bundle


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    """Every server in these tests is on loopback."""
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    return tone_bundle(tmp_path_factory.mktemp("models") / "tones")


@pytest.fixture
def source(tmp_path):
    return tmp_path / "sea"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def store(out):
    return Store.create(out)


@pytest.fixture
def ingest(source, out, bundle):
    def run(*options, source=source, out=out, model=bundle.path):
        return otolith("ingest", source, "--out", out, "--model", model, "--jobs=1", *options)

    return run


@pytest.fixture
def export(out, tmp_path):
    def run(kind, *options):
        path = tmp_path / f"{kind}.txt"
        done = otolith("export", out, "--format", kind, "--out", path, *options)
        assert done.status == 0, done.err
        return path

    return run
