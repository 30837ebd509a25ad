// A stretch of a source, made audible: at another speed, within the band on view, and at an even level.
// A browser's own change of rate would fold ultrasound down into false tones.

import { mean, quantile, readSamples } from "./samples.js";

const HEARD_HZ = [10, 18_000];
const MOST_FRAMES = 1 << 23;
const LONGEST_S = 60;
const FADE_S = 0.005;
const LEVEL = 0.6;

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
  // A few loud clicks are rounded off, so that they do not hush everything else.
  const loud = quantile(played.map(Math.abs), 0.999) || 1;
  return played.map((value) => LEVEL * Math.tanh((0.7 * value) / loud));
}
