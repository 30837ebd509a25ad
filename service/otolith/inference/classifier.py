"""The Python API."""

import io
import os
from collections.abc import Generator, Iterable, Iterator
from itertools import chain, islice
from typing import IO, Any, Unpack, cast

import numpy as np

from otolith import DEFAULT_MODEL
from otolith.audio.blocks import Block, array_blocks
from otolith.audio.decoder import Decoder, pieces
from otolith.audio.files import StrPath, open_recording
from otolith.audio.segments import Window
from otolith.errors import OtolithError
from otolith.inference import Device
from otolith.inference.analysis import Analysis
from otolith.inference.bundle import Bundle, load_bundle
from otolith.inference.model import CUDA_BATCH_SIZE, Model
from otolith.inference.options import Options, OptionValues, parse_options
from otolith.inference.results import Classification, Header, Segment
from otolith.inference.workers import Workers, single_threaded_blas

BATCH_SIZES = {"cpu": 4, "cuda": CUDA_BATCH_SIZE}

Source = StrPath | bytes | IO[bytes] | np.ndarray | Iterable[bytes] | Iterable[np.ndarray]


class Classifier:
    """Labels recordings with one model. One instance can serve many threads at once.

    `model` is the name of a shipped model or the path of a bundle. `threads` defaults to the cores that
    the process may use. Neither it nor `batch_size` changes a score on the CPU.
    """

    def __init__(
        self,
        model: StrPath | Bundle = DEFAULT_MODEL,
        device: Device = "auto",
        threads: int | None = None,
        batch_size: int | None = None,
    ) -> None:
        if batch_size is not None and batch_size < 1:
            raise OtolithError(f"batch_size must be at least 1, not {batch_size}")
        self.bundle = model if isinstance(model, Bundle) else load_bundle(model)
        self.name, self.card = self.bundle.name, self.bundle.card
        self._workers = Workers(threads)
        self._model = Model(self.bundle, device)
        self.device, self.threads = self._model.device, self._workers.threads
        self.batch_size = batch_size or BATCH_SIZES[self.device]

    def classify(
        self, source: Source, *, sample_rate: int | None = None, **options: Unpack[OptionValues]
    ) -> Classification:
        """Label a path, bytes, a binary file, or an array of (frames,) or (frames, channels) samples.

        Arrays need `sample_rate`. The options are `channel`, `hop_s`, `threshold` and `start_time`.
        """
        stream = self.stream(source, sample_rate=sample_rate, **options)
        with single_threaded_blas:  # once, rather than for each batch
            return stream.result(list(stream))

    def stream(
        self, source: Source, *, sample_rate: int | None = None, **options: Unpack[OptionValues]
    ) -> "Stream":
        """Like `classify`, but gives rows as they are ready, also from an endless pipe or iterable."""
        return Stream(source, sample_rate, self.analysis(parse_options(options)), self._workers)

    def analysis(self, options: Options) -> Analysis:
        """The steps for one recording, for a caller that has its own input and threads."""
        return Analysis(self._model, options, self.batch_size)

    def score_windows(self, windows: Iterable[tuple[np.ndarray, float]]) -> np.ndarray:
        """Float32 scores (windows, classes) for pairs of mono samples at the model's rate and bandwidth_hz.

        A class that a window's bandwidth cannot carry is NaN.
        """
        remaining = iter(windows)
        batches = iter(lambda: list(islice(remaining, self.batch_size)), [])
        with single_threaded_blas:
            scores = [scored.scores for scored in self._workers.in_order(self._model.score, batches)]
        return np.concatenate([np.empty((0, len(self.card.classes)), np.float32), *scores])


class Stream(Iterator[Segment]):
    """The rows of one recording, in order of time and then channel. It keeps none of them."""

    def __init__(self, source: Source, sample_rate: int | None, analysis: Analysis, workers: Workers) -> None:
        self._analysis, self._workers, self._sample_rate = analysis, workers, sample_rate
        name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", "")
        self._decoder = Decoder(str(name))
        self._rows = self._run(source)
        self._ended = False

    def __next__(self) -> Segment:
        return next(self._rows)

    def close(self) -> None:
        """Release the file without reading the rest."""
        self._rows.close()

    @property
    def header(self) -> Header:
        """The model, classes and audio, from the first row on. The duration comes with the end."""
        return self._analysis.header(ended=self._ended)

    def result(self, segments: Iterable[Segment] = ()) -> Classification:
        """The duration, latency and warnings so far, around whichever rows the caller kept."""
        return self._analysis.result(list(segments), self._decoder.warnings)

    def _run(self, source: Source) -> Generator[Segment, None, None]:
        with self._decoder:
            if isinstance(source, str | os.PathLike):
                with open_recording(source) as file:
                    yield from self._from_source(file)
            else:
                yield from self._from_source(source)
        self._ended = True

    def _from_source(self, source: Any) -> Iterator[Segment]:
        segmenter = self._analysis.segmenter
        if isinstance(source, bytes | bytearray | memoryview):
            source = io.BytesIO(source)
        is_file = hasattr(source, "read")
        if isinstance(source, io.TextIOBase):
            raise OtolithError("the file must be opened in binary mode")
        if is_file and self._sample_rate is not None:
            raise OtolithError("sample_rate is only for arrays: a file gives its own")

        if isinstance(source, np.ndarray):
            last = self._blocks(source)
        elif isinstance(source, io.IOBase) and source.seekable():
            file = cast(IO[bytes], source)
            if file.tell() == 0:
                self._analysis.read_clock(self._decoder.name, file)
            last = self._decoder.read(file)
        else:
            # The next piece may be long in coming, so each one's rows are given out before asking for it.
            for piece in pieces(source) if is_file else source:
                yield from self._score(segmenter.feed(self._blocks(piece)))
            last = self._decoder.finish() if self._sample_rate is None else iter(())
        yield from self._score(chain(segmenter.feed(last), segmenter.finish()))

    def _blocks(self, piece: bytes | np.ndarray) -> Iterator[Block]:
        if isinstance(piece, np.ndarray) and self._sample_rate is not None:
            if self._sample_rate % 1:
                raise OtolithError(f"sample_rate must be a whole number, not {self._sample_rate}")
            return array_blocks(piece, int(self._sample_rate))
        if isinstance(piece, bytes | bytearray | memoryview) and self._sample_rate is None:
            return self._decoder.feed(bytes(piece))
        raise OtolithError("give either encoded audio, or NumPy arrays of samples with their sample_rate")

    def _score(self, windows: Iterator[Window]) -> Iterator[Segment]:
        batches = iter(lambda: self._analysis.next_batch(windows), [])
        return chain.from_iterable(self._workers.in_order(self._analysis.score, batches))
