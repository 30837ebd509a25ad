import pytest
from hypothesis import settings

from otolith import Classifier
from runtime.kit import tone_bundle

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    return tone_bundle(tmp_path_factory.mktemp("models") / "tones")


@pytest.fixture(scope="session")
def classifier(bundle):
    return Classifier(bundle.path, threads=2)
