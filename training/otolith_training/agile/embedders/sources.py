"""Getting a model's files from its publisher or from disk, and checking them."""

import hashlib
from pathlib import Path

from otolith.errors import OtolithError
from otolith_training.agile.embedders.specs import REMOTE, Spec

SAVED_MODEL = "saved_model.pb"


def fetch(spec: Spec, cache: Path) -> Path:
    """The model's file, or a SavedModel's folder. A download is made once."""
    try:
        path = _download(spec.source, cache) if spec.source.startswith(REMOTE) else Path(spec.source)
    except ModuleNotFoundError:
        raise
    except Exception as error:  # the three clients' errors share no other base
        raise OtolithError(
            f"Cannot download {spec.name} from {spec.source}: {error}\n"
            f"Get it by other means, and name the copy: --embedder {spec.name}=PATH, or `source` in a spec."
        ) from None
    if not path.exists():
        raise OtolithError(f"The model of the embedder {spec.name} is not at {path}.")
    if path.is_dir() and not (path / SAVED_MODEL).is_file():
        raise OtolithError(
            f"{path} is a folder without a {SAVED_MODEL}. Name a SavedModel, or a model's file."
        )
    return path


def checked_sha256(spec: Spec, path: Path) -> str:
    """The checksum of a file, or of a SavedModel's graph and variables one after another."""
    files = [path / SAVED_MODEL, *sorted(path.glob("variables/variables*"))] if path.is_dir() else [path]
    checksum = hashlib.sha256()
    for file in files:
        checksum.update(file.read_bytes())
    if spec.sha256 not in (None, checksum.hexdigest()):
        raise OtolithError(
            f"{path} is not {spec.name} as it was published: its SHA-256 is {checksum.hexdigest()}, not "
            f"{spec.sha256}. Get it again, or write a spec if it is meant to be another model."
        )
    return checksum.hexdigest()


def _download(source: str, cache: Path) -> Path:
    scheme, _, address = source.partition(":")
    if scheme == "kaggle":
        import kagglehub

        return Path(kagglehub.model_download(address))
    if scheme == "hf":
        from huggingface_hub import hf_hub_download

        name, _, revision = address.partition("@")
        owner, repository, file = name.split("/", 2)
        return Path(hf_hub_download(f"{owner}/{repository}", file, revision=revision or None))
    import pooch

    url, _, member = source.partition("#")
    pooch.get_logger().setLevel("WARNING")  # it would advise a checksum for the archive; ours is the model's
    found = pooch.retrieve(url, None, path=cache, processor=pooch.Unzip([member]) if member else None)
    return Path(found[0] if member else found)
