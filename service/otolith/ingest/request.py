"""What an ingestion is asked to do: which files, with which models, scored where."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from otolith import DEFAULT_MODEL
from otolith.errors import OtolithError
from otolith.inference import Device
from otolith.inference.options import Options
from otolith.ingest.deployment import Deployment
from otolith.ingest.labelling import ModelChoice, Scorer
from otolith.ingest.local import LocalScorer, local_model
from otolith.ingest.sources import Shard


@dataclass(frozen=True)
class Request:
    source: str
    out: Path
    models: Sequence[str] = (DEFAULT_MODEL,)
    options: Options = field(default_factory=Options)
    deployment: Deployment | None = None
    overrides: dict[str, Any] = field(default_factory=dict)
    """Values of the deployment that were given as options."""
    exclude: Sequence[str] = ()
    shard: Shard = field(default_factory=Shard)
    server: str | None = None
    retries: int = 6
    device: Device = "auto"
    watch: bool = False
    prune: bool = False

    def __post_init__(self) -> None:
        if self.prune and (self.watch or self.shard.count > 1):
            raise OtolithError("--prune needs a run of its own, without --watch or --shard")

    def excludes(self, url: str) -> bool:
        return any(fnmatch(url, it) or fnmatch(url, f"*/{it}") for it in self.exclude)

    def find_models(self) -> tuple[ModelChoice, ...]:
        names = list(dict.fromkeys(self.models))
        if self.server:
            from otolith.ingest.server import ServerScorer

            return tuple(ServerScorer(self.server, self.retries).models(names))
        models = tuple(map(local_model, names))
        if twice := [name for name, times in Counter(model.name for model in models).items() if times > 1]:
            raise OtolithError(f"two models are named {twice[0]}: rename one of the folders")
        return models

    def scorer(self, deployment: str, *, threads: int) -> Scorer:
        if self.server:
            from otolith.ingest.server import ServerScorer

            return ServerScorer(self.server, self.retries, deployment)
        return LocalScorer(self.device, threads)
