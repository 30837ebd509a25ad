"""`card.json`: everything that is known about a model, and all that is needed to run it."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from otolith.frontends import FrontEnd

CARD_FILE = "card.json"
GRAPH_INPUT = "features"  # float32 (batch, *the front end's shape)
GRAPH_OUTPUT = "scores"  # float32 (batch, classes), from 0 to 1

Probability = Annotated[float, Field(ge=0, le=1)]
FileName = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]


class CardPart(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Graphs(CardPart):
    """The ONNX file that each device runs. They may be the same file."""

    cpu: FileName
    cuda: FileName


class Network(CardPart):
    """How to rebuild the network in PyTorch for fine-tuning."""

    system: str
    width: float = Field(gt=0)
    weights: FileName


class ExportCheck(CardPart):
    """How the CPU graph differs from PyTorch, on segments that calibration did not use."""

    precision: Literal["float32", "int8"]
    segments: int
    max_score_difference: float
    mean_score_difference: float
    labels_unchanged: Probability


class EmbedderUse(CardPart):
    """The embedder inside an agile detector, and the band that it was fitted to, if any."""

    name: str
    licence: str
    source: str
    low_hz: float | None = None
    high_hz: float | None = None
    speed: float = Field(1.0, gt=0)
    """How many times faster the embedder hears the audio. The front end's sample rate carries this out."""


class TrainingData(CardPart):
    description: str
    segments: int
    groups: int
    positives: dict[str, int]


class ClassQuality(CardPart):
    """A figure is null where the data cannot give it. Intervals are 95%, from resampling groups."""

    positives: int
    negatives: int
    average_precision: Probability | None
    average_precision_interval: tuple[float, float] | None
    precision: Probability | None
    recall: Probability | None
    false_alarms_per_hour: float | None


class Quality(CardPart):
    method: str
    segments: int
    accuracy: Probability | None
    exact_match: Probability | None
    mean_average_precision: Probability | None
    mean_average_precision_interval: tuple[float, float] | None
    classes: dict[str, ClassQuality]


class Card(CardPart):
    """The model's name is that of the bundle's folder. Per-class lists follow the order of `classes`."""

    format_version: Literal[1] = 1
    version: str
    description: str = ""
    classes: list[str] = Field(min_length=1)
    thresholds: list[Probability]
    min_bandwidth_hz: list[float]
    frontend: FrontEnd
    graphs: Graphs
    parameters: int = Field(ge=0)
    network: Network | None = None
    embedder: EmbedderUse | None = None
    export: ExportCheck | None = None
    training_data: TrainingData | None = None
    quality: Quality | None = None
    sha256: dict[FileName, str]

    @property
    def window_s(self) -> float:
        return self.frontend.window_samples / self.frontend.sample_rate

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if len(set(self.classes)) != len(self.classes):
            raise ValueError("a class is named twice")
        if not len(self.classes) == len(self.thresholds) == len(self.min_bandwidth_hz):
            raise ValueError("thresholds and min_bandwidth_hz need one value for each class")
        named = {self.graphs.cpu, self.graphs.cuda} | ({self.network.weights} if self.network else set())
        if unchecked := named - set(self.sha256):
            raise ValueError(f"no checksum for {', '.join(sorted(unchecked))}")
        return self
