// A view of a source as brightness. The work is bounded by the picture's size, not the recording's.

import { quantile, readSamples } from "./samples.js";
import { Spectrum } from "./spectrum.js";
import { clamp } from "./units.js";

const SIZE_POWERS = [5, 15];
const COLUMN_SAMPLES = 1 << 13; // a column that spans more shows its middle
const GROUP_COLUMNS = 48;
const WHOLE_GROUP_BYTES = 1 << 22;
const FLOOR_DB = -3; // just under the median, so that plain noise stays dark
const LEAST_RANGE_DB = 24;

/** A frame long enough that a click and a tone come out about equally thin, judged low in the picture. */
function frameSize(rate, columnS, edgesHz) {
  const row = Math.floor(edgesHz.length / 3);
  const rowHz = edgesHz[row + 1] - edgesHz[row];
  const frameS = Math.min(2 * Math.sqrt(columnS / rowHz), 1.5 / rowHz);
  return 2 ** clamp(Math.round(Math.log2(frameS * rate)), ...SIZE_POWERS);
}

async function readColumns(source, ranges) {
  const [start, end] = [ranges[0][0], ranges.at(-1)[1]];
  if ((end - start) * source.frameBytes > WHOLE_GROUP_BYTES) {
    return Promise.all(ranges.map((range) => readSamples(source, ...range)));
  }
  const samples = await readSamples(source, start, end);
  return ranges.map(([from, to]) => samples.subarray(from - start, to - start));
}

/** A row's mean power where it spans several bins, and the power between two bins where it does not. */
function rowPower(power, low, high) {
  const [first, last] = [Math.ceil(low), Math.min(Math.ceil(high), power.length)];
  if (high - low <= 1) {
    const middle = (low + high) / 2;
    const bin = Math.min(Math.floor(middle), power.length - 2);
    return power[bin] + (middle - bin) * (power[bin + 1] - power[bin]);
  }
  let sum = 0;
  for (let bin = first; bin < last; bin++) sum += power[bin];
  return sum / (last - first);
}

/** A blur of about a pixel, in place, so that noise speckles less. Neighbours are `stride` apart. */
function calm(powers, stride, count) {
  const before = powers.slice();
  for (let i = 0; i < powers.length; i++) {
    const place = Math.floor(i / stride) % count;
    powers[i] = 4 * before[i] + before[place ? i - stride : i] + before[place < count - 1 ? i + stride : i];
  }
}

/** Steady sound is halved in decibels, so that the sea's slope hides nothing and a chorus still shows. */
function brightness(levelsDb, width) {
  for (let start = 0; start < levelsDb.length; start += width) {
    const row = levelsDb.subarray(start, start + width);
    const steadyDb = quantile(row.filter(Number.isFinite), 0.5, 200) ?? 0;
    for (let x = 0; x < width; x++) row[x] -= steadyDb / 2;
  }
  const heard = levelsDb.filter(Number.isFinite); // digital silence must not set the range
  const medianDb = quantile(heard, 0.5);
  const rangeDb = Math.max(LEAST_RANGE_DB, quantile(heard, 0.999) - medianDb) - FLOOR_DB;
  const values = new Uint8ClampedArray(levelsDb.length);
  for (let i = 0; i < values.length; i++) values[i] = (255 * (levelsDb[i] - medianDb - FLOOR_DB)) / rangeDb;
  return values;
}

/** Bytes in rows from the top, or null once `isWanted` is false. `edgesHz` bounds the rows from the bottom. */
export async function spectrogram({ source, startS, endS, width, edgesHz }, isWanted) {
  const height = edgesHz.length - 1;
  const columnS = (endS - startS) / width;
  const size = frameSize(source.rate, columnS, edgesHz);
  const spectrum = new Spectrum(size);
  const frames = Math.ceil((2 * Math.min(columnS * source.rate, COLUMN_SAMPLES)) / size);
  const length = Math.min(((frames + 1) * size) / 2, source.end - source.first);
  const edges = edgesHz.map((hz) => (hz * size) / source.rate);
  const powers = new Float64Array(width * height);
  const power = new Float64Array(size / 2 + 1);
  const columns = Array.from({ length: width }, (_, x) => ({ x, middle: (startS + (x + 0.5) * columnS) * source.rate }))
    .filter(({ middle }) => middle >= source.first && middle < source.end);

  for (let done = 0; done < columns.length; done += GROUP_COLUMNS) {
    const group = columns.slice(done, done + GROUP_COLUMNS);
    const starts = group.map(({ middle }) => clamp(Math.round(middle - length / 2), source.first, source.end - length));
    const stretches = await readColumns(source, starts.map((start) => [start, start + length]));
    if (!isWanted()) return null;
    stretches.forEach((samples, index) => {
      power.fill(0);
      for (let at = 0; at === 0 || at + size <= length; at += size / 2) spectrum.add(samples.subarray(at, at + size), power);
      for (let y = 0; y < height; y++) {
        powers[(height - 1 - y) * width + group[index].x] = rowPower(power, edges[y], edges[y + 1]);
      }
    });
  }
  calm(powers, 1, width);
  calm(powers, width, height);
  return brightness(powers.map((value) => 10 * Math.log10(value)), width);
}
