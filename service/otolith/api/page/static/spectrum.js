// The power spectrum of one frame, by a radix-2 FFT.

import { mean } from "./samples.js";

export class Spectrum {
  constructor(size) {
    const table = (length, value) => Float64Array.from({ length }, (_, i) => value(i));
    this.size = size;
    this.window = table(size, (i) => Math.sin((Math.PI * (i + 0.5)) / size) ** 2);
    this.cos = table(size / 2, (i) => Math.cos((2 * Math.PI * i) / size));
    this.sin = table(size / 2, (i) => -Math.sin((2 * Math.PI * i) / size));
    this.real = new Float64Array(size);
    this.imaginary = new Float64Array(size);
    this.reversed = new Uint32Array(size);
    for (let i = 1; i < size; i++) this.reversed[i] = (this.reversed[i >> 1] >> 1) | (i & 1 ? size >> 1 : 0);
  }

  /** Adds the power of a frame, less its DC offset, to the size / 2 + 1 bins of `power`. */
  add(frame, power) {
    const { size, window, cos, sin, real, imaginary, reversed } = this;
    const offset = mean(frame);
    imaginary.fill(0);
    for (let i = 0; i < size; i++) real[reversed[i]] = i < frame.length ? (frame[i] - offset) * window[i] : 0;
    for (let half = 1, stride = size >> 1; half < size; half <<= 1, stride >>= 1) {
      for (let start = 0; start < size; start += 2 * half) {
        for (let a = start, b = start + half, turn = 0; a < start + half; a++, b++, turn += stride) {
          const x = real[b] * cos[turn] - imaginary[b] * sin[turn];
          const y = real[b] * sin[turn] + imaginary[b] * cos[turn];
          real[b] = real[a] - x;
          imaginary[b] = imaginary[a] - y;
          real[a] += x;
          imaginary[a] += y;
        }
      }
    }
    for (let i = 0; i < power.length; i++) power[i] += real[i] * real[i] + imaginary[i] * imaginary[i];
  }
}
