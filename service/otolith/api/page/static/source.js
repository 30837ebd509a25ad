// A source is one channel of plain samples in a Blob, which the browser keeps on disk and reads in slices.
// An uncompressed WAV is its own source, and the server decodes anything else into one.

import { request, requestJson } from "./server.js";

const HEAD_BYTES = [1 << 16, (1 << 24) + 64]; // nearly every header, then the longest that the server reads
const TRAILER_BYTES = 1 << 22;
const CHUNK_HEAD_BYTES = 8;

/** Where the samples lie in the file, or null if the server has to decode them. */
export async function findLayout(file, signal) {
  for (const bytes of HEAD_BYTES) {
    const options = { body: file.slice(0, bytes), signal };
    const { complete, pcm } = await requestJson("v1/page/layout", { filename: file.name }, options);
    if (complete || bytes >= file.size) return pcm;
  }
  return null;
}

/** A start time from metadata after the audio, which the command line would find, or null. */
export async function findLateStart(file, pcm, signal) {
  const trailerAt = pcm?.data_bytes && pcm.data_offset + pcm.data_bytes + (pcm.data_bytes % 2);
  if (!trailerAt || trailerAt >= file.size) return null;
  const header = file.slice(0, pcm.data_offset - CHUNK_HEAD_BYTES);
  const body = new Blob([header, file.slice(trailerAt, trailerAt + TRAILER_BYTES)]);
  const query = { header_bytes: header.size, filename: file.name };
  return (await requestJson("v1/page/trailer", query, { body, signal })).start_time;
}

export function sourceInFile(file, pcm, channel) {
  const blob = file.slice(pcm.data_offset, pcm.data_bytes ? pcm.data_offset + pcm.data_bytes : file.size);
  const sampleBytes = pcm.frame_bytes / pcm.channels;
  return {
    blob,
    rate: pcm.sample_rate,
    channels: pcm.channels,
    type: pcm.sample_type.replace("<", "")[0] + sampleBytes,
    frameBytes: pcm.frame_bytes,
    channelOffset: (channel - 1) * sampleBytes,
    first: 0,
    end: Math.floor(blob.size / pcm.frame_bytes),
  };
}

export async function decodedSource(file, channel, first, options) {
  const query = { channel, first_frame: first };
  const xhr = await request("v1/page/samples", query, { ...options, body: file, responseType: "blob" });
  const blob = xhr.response;
  if (!blob) throw new Error("The browser has no room for the decoded audio. An uncompressed WAV needs none.");
  const [rate, channels] = ["sample-rate", "channels"].map((name) => +xhr.getResponseHeader(`otolith-${name}`));
  const end = first + Math.floor(blob.size / 4);
  return { blob, rate, channels, type: "f4", frameBytes: 4, channelOffset: 0, first, end };
}
