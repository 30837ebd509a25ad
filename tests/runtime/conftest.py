import pytest

from otolith import Classifier
from runtime.kit import tone_bundle


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    return tone_bundle(tmp_path_factory.mktemp("models") / "tones")


@pytest.fixture(scope="session")
def classifier(bundle):
    return Classifier(bundle.path, threads=2)
