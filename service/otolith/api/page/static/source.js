// A source is one channel of plain samples in a Blob, which the browser keeps on disk and reads in slices.
// An uncompressed WAV is its own source, and the server decodes anything else into one.

import { request, requestJson } from "./server.js";

const HEAD_BYTES = [1 << 16, (1 << 24) + 64]; // nearly every header, then the longest that the server reads

/** Where the samples lie in the file, or null if the server has to decode them. */
export async function findLayout(file, signal) {
  for (const bytes of HEAD_BYTES) {
    const options = { body: file.slice(0, bytes), signal };
    const { complete, pcm } = await requestJson("v1/page/layout", { filename: file.name }, options);
    if (complete || bytes >= file.size) return pcm;
  }
  return null;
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
    hasMore: false,
  };
}

export async function decodedSource(file, channel, first, options) {
  const query = { channel, first_frame: first };
  const xhr = await request("v1/page/samples", query, { ...options, body: file, responseType: "blob" });
  const blob = xhr.response;
  if (!blob) throw new Error("The browser has no room for the decoded audio. An uncompressed WAV needs none.");
  const [rate, channels, limit] = ["sample-rate", "channels", "frame-limit"].map(
    (name) => +xhr.getResponseHeader(`otolith-${name}`),
  );
  const frames = Math.floor(blob.size / 4);
  const hasMore = frames === limit;
  return { blob, rate, channels, type: "f4", frameBytes: 4, channelOffset: 0, first, end: first + frames, hasMore };
}
