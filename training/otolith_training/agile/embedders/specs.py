"""What Otolith must know about an embedder that takes audio, and the specs of the published ones."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from otolith.errors import OtolithError, describe


class Spec(BaseModel):
    """`source` is a path, a URL, `ZIP_URL#MEMBER`, `kaggle:HANDLE` or `hf:OWNER/REPO/FILE@REVISION`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: str = Field(min_length=1)
    source: str = Field(min_length=1)
    sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$")] | None = None
    licence: str = "not stated"
    sample_rate: int = Field(gt=0)
    window_s: float = Field(gt=0)
    output: str
    """The tensor that holds the embedding. In an ONNX or TFLite file it may be an inner one."""
    peak: float | None = Field(None, gt=0)
    """For a model that needs each frame's mean removed and its peak scaled to this."""
    top_hz: float | None = Field(None, gt=0)
    """Where the top of a low band is raised to. By default, an eighth of the sample rate."""

    @model_validator(mode="after")
    def _check_ranges(self) -> Self:
        if self.frame_samples < 1:
            raise ValueError("window_s is shorter than one sample")
        if self.top_hz and self.top_hz > self.sample_rate / 2:
            raise ValueError("top_hz is above half the sample rate")
        return self

    @property
    def frame_samples(self) -> int:
        return round(self.window_s * self.sample_rate)


def _perch(name: str, source: str, output: str, sha256: str | None = None) -> Spec:
    return Spec(
        name=name,
        source=source,
        sha256=sha256,
        licence="Apache-2.0",
        sample_rate=32_000,
        window_s=5,
        output=output,
        peak=0.25,
    )


PUBLISHED = {
    spec.name: spec
    for spec in (
        Spec(
            name="birdnet",
            source="https://zenodo.org/records/15050749/files/BirdNET_v2.4_tflite.zip#audio-model.tflite",
            sha256="55f3e4055b1a13bfa9a2452731d0d34f6a02d6b775a334362665892794165e4c",
            licence="CC BY-NC-SA 4.0 (no commercial use)",
            sample_rate=48_000,
            window_s=3,
            output="model/GLOBAL_AVG_POOL/Mean",
        ),
        _perch(
            "perch",
            "kaggle:google/bird-vocalization-classifier/tensorFlow2/bird-vocalization-classifier/8",
            "embedding",
        ),
        _perch("surfperch", "kaggle:google/surfperch/tensorFlow2/1/1", "output_1"),
        _perch(
            "perch2",
            "hf:justinchuby/Perch-onnx/perch_v2.onnx@da88bf8c37c0b3068fc706fe509f633b9fbd28c1",
            "embedding",
            "bf0c8467a924cb074663970ca4a0ab1e143602121930209657d0dff5d5cefa1f",
        ),
    )
}
REMOTE = ("https://", "http://", "kaggle:", "hf:")


def find_spec(name: str) -> Spec:
    """The spec for a published model's name, for `NAME=PATH` to a local copy of one, or in a JSON file."""
    published, _, local = name.partition("=")
    if published in PUBLISHED:
        spec = PUBLISHED[published]
        return spec.model_copy(update={"source": str(Path(local).expanduser())}) if local else spec
    path = Path(name)
    if path.suffix.lower() != ".json":
        raise OtolithError(
            f"No embedder is named {name!r}. Choose builtin, {', '.join(PUBLISHED)}, "
            "NAME=PATH for a local copy of one of those, or a spec that ends in .json."
        )
    try:
        spec = Spec.model_validate_json(path.read_bytes())
    except OSError as error:
        raise OtolithError(f"Cannot read the embedder's spec {path}: {error.strerror}.") from None
    except ValidationError as error:
        raise OtolithError(f"{path} is not an embedder's spec: {describe(error)}.") from None
    if spec.source.startswith(REMOTE):
        return spec
    return spec.model_copy(update={"source": str(path.parent / spec.source)})
