import os

import pytest
import yaml

from deploy.kit import DEPLOY, render


@pytest.fixture(scope="session")
def full_site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    text = (DEPLOY / "overlays/site/kustomization.yaml").read_text().replace("# - ../", "- ../")
    assert len(yaml.safe_load(text)["components"]) == 4
    (folder / "kustomization.yaml").write_text(text.replace("../..", os.path.relpath(DEPLOY, folder)))
    return folder


@pytest.fixture
def everything(full_site):
    """The site overlay, with the components that it leaves commented out."""
    return render(full_site)
