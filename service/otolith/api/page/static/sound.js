// A stretch of a source, made audible: at another speed, within the band on view, and at an even level.
// A browser's own change of rate would fold ultrasound down into false tones.

import { mean, quantile, readSamples } from "./samples.js";

const HEARD_HZ = [10, 18_000];
const MOST_FRAMES = 1 << 23;
const LONGEST_S = 60;
const FADE_S = 0.005;
const PEAK = 0.7;
const BACKGROUND = 0.05;
const GAIN_STEP_S = 0.01;
const GAIN_STEP = 1.25;

/** A Butterworth filter, in place, as a cascade of biquads. `cutoff` is in cycles a sample. */
function filter(samples, kind, cutoff, order) {
  if (cutoff >= 0.49) return;
  const [cos, sin] = [Math.cos(2 * Math.PI * cutoff), Math.sin(2 * Math.PI * cutoff)];
  for (let pole = 1; pole < order; pole += 2) {
    const alpha = sin * Math.cos((Math.PI * pole) / (2 * order));
    const b1 = (kind === "lowpass" ? 1 - cos : -1 - cos) / (1 + alpha);
    const [b0, a1, a2] = [Math.abs(b1) / 2, (-2 * cos) / (1 + alpha), (1 - alpha) / (1 + alpha)];
    for (let i = 0, near = 0, far = 0; i < samples.length; i++) {
      const input = samples[i];
      const output = (samples[i] = b0 * input + near);
      near = b1 * input - a1 * output + far;
      far = b0 * input - a2 * output;
    }
  }
}

/** Brings the background up to where it is heard, and turns the gain down smoothly around loud sounds. */
function evenOut(samples, step) {
  const levels = samples.map(Math.abs);
  const most = Math.max(BACKGROUND / quantile(levels, 0.5), PEAK / quantile(levels, 0.999));
  const gains = Array.from({ length: Math.ceil(samples.length / step) + 1 }, (_, i) => {
    const peak = Math.max(...levels.subarray(Math.max(0, (i - 1) * step), (i + 1) * step), 1e-30);
    return Math.min(most, PEAK / peak);
  });
  for (let i = 1; i < gains.length; i++) gains[i] = Math.min(gains[i], GAIN_STEP * gains[i - 1]);
  for (let i = gains.length - 2; i >= 0; i--) gains[i] = Math.min(gains[i], GAIN_STEP * gains[i + 1]);
  return samples.map((value, i) => {
    const before = Math.floor(i / step);
    return value * (gains[before] + (i / step - before) * (gains[before + 1] - gains[before]));
  });
}

/** Samples at `outputRate`. They cover less than was asked where that is too long. */
export async function sound({ source, startS, endS, lowHz, highHz, speed, outputRate }) {
  const { rate } = source;
  const start = Math.max(source.first, Math.round(startS * rate));
  const end = Math.min(source.end, Math.round(endS * rate), start + Math.min(MOST_FRAMES, LONGEST_S * speed * rate));
  const samples = await readSamples(source, start, Math.floor(end));
  const offset = mean(samples);
  const fade = Math.min(samples.length / 2, FADE_S * speed * rate);
  for (let i = 0; i < samples.length; i++) {
    samples[i] = (samples[i] - offset) * Math.min(1, i / fade, (samples.length - 1 - i) / fade);
  }
  const topHz = Math.min(highHz, HEARD_HZ[1] / speed, (0.45 * outputRate) / speed);
  if (lowHz >= topHz) throw new Error("The band on view is too high to hear at this speed: choose a slower one.");
  filter(samples, "highpass", Math.max(lowHz, Math.min(HEARD_HZ[0] / speed, topHz / 2)) / rate, 4);
  filter(samples, "lowpass", topHz / rate, 12);

  const step = (rate * speed) / outputRate;
  const played = new Float32Array(Math.max(0, Math.floor((samples.length - 1) / step)));
  for (let i = 0; i < played.length; i++) {
    const before = Math.floor(i * step);
    played[i] = samples[before] + (i * step - before) * (samples[before + 1] - samples[before]);
  }
  if (step < 1) filter(played, "lowpass", (topHz * speed) / outputRate, 8);
  return evenOut(played, Math.round(GAIN_STEP_S * outputRate));
}
