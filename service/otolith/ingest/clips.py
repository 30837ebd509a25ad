"""A few seconds of a recording, without reading what comes before them."""

from typing import IO

import numpy as np
import soundfile

from otolith.audio.blocks import Block, to_block
from otolith.audio.decoder import SIGNATURE_BYTES, identify
from otolith.audio.sndfile import open_sound
from otolith.audio.wav import PcmDecoder, WavHeader, parse_header
from otolith.errors import OtolithError
from otolith.ingest.sources import open_url

HEADER_PIECE_BYTES = 1 << 16


def read_clip(url: str, start_s: float, end_s: float, channel: int = 1) -> tuple[np.ndarray, int]:
    """Mono float32 samples at the recording's own rate, and that rate. The clip stops at the file's ends."""
    start_s = max(0.0, start_s)
    with open_url(url) as file:
        header = _wav_header(file)
        if header and header.sample_type:
            blocks = _pcm_blocks(file, header, start_s, end_s)
        else:
            blocks = _compressed_blocks(file, start_s, end_s)
    if not blocks or channel > len(blocks[0].samples):
        raise OtolithError(f"the recording has no audio at {start_s:g} s in channel {channel}", "no_audio")
    return np.concatenate([block.samples[channel - 1] for block in blocks]), blocks[0].sample_rate


def _wav_header(file: IO[bytes]) -> WavHeader | None:
    head = file.read(SIGNATURE_BYTES)
    if identify(head) != "wav":
        return None
    while not (header := parse_header(head)) and (more := file.read(HEADER_PIECE_BYTES)):
        head += more
    return header


def _pcm_blocks(file: IO[bytes], header: WavHeader, start_s: float, end_s: float) -> list[Block]:
    start, end = (round(time_s * header.sample_rate) * header.frame_bytes for time_s in (start_s, end_s))
    file.seek(header.data_offset + start)
    data = file.read(max(0, min(end, header.data_bytes or end) - start))
    return list(PcmDecoder(header).feed(data, last=True))


def _compressed_blocks(file: IO[bytes], start_s: float, end_s: float) -> list[Block]:
    with open_sound(file) as sound:
        start, end = (round(time_s * sound.samplerate) for time_s in (start_s, end_s))
        try:
            sound.seek(start)
            frames = sound.read(end - start, "float32", always_2d=True)
        except soundfile.LibsndfileError as error:
            raise OtolithError(f"libsndfile: {error.error_string}", "bad_samples") from None
        return [to_block(frames, sound.samplerate)] if len(frames) else []
