// Reading a source. The scale of the samples is left as it is, since picture and sound set their own.

const READERS = {
  u1: (data, at) => data.getUint8(at),
  i2: (data, at) => data.getInt16(at, true),
  i3: (data, at) => data.getUint16(at, true) + 65536 * data.getInt8(at + 2),
  i4: (data, at) => data.getInt32(at, true),
  f4: (data, at) => data.getFloat32(at, true),
  f8: (data, at) => data.getFloat64(at, true),
};
const READ_BYTES = 1 << 23;

/** The frames from `start` to `end`, which must lie within the source. */
export async function readSamples(source, start, end) {
  const { blob, frameBytes, channelOffset, first } = source;
  const read = READERS[source.type];
  const samples = new Float64Array(Math.max(0, end - start));
  const step = Math.ceil(READ_BYTES / frameBytes);
  for (let done = 0; done < samples.length; done += step) {
    const count = Math.min(step, samples.length - done);
    const at = (start - first + done) * frameBytes;
    const data = new DataView(await blob.slice(at, at + count * frameBytes).arrayBuffer());
    for (let i = 0; i < count; i++) {
      const value = read(data, i * frameBytes + channelOffset);
      samples[done + i] = Number.isFinite(value) ? value : 0;
    }
  }
  return samples;
}

export function mean(values) {
  let sum = 0;
  for (let i = 0; i < values.length; i++) sum += values[i];
  return sum / values.length;
}

/** A quantile of about `most` evenly spread values. */
export function quantile(values, fraction, most = 50_000) {
  const count = Math.min(most, values.length);
  const some = Float64Array.from({ length: count }, (_, i) => values[Math.floor((i * values.length) / count)]);
  return some.sort()[Math.floor(fraction * (count - 1))];
}
