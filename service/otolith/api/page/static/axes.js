// Ticks at round times and frequencies.

import { byId, element, percent } from "./dom.js";
import { clock, hertz } from "./units.js";

const TIME_GAP_PX = 84;
const FREQUENCY_GAP_PX = 26;
const decades = (from, to) =>
  Array.from({ length: to - from }, (_, i) => [1, 2, 5].map((digit) => digit * 10 ** (from + i))).flat();
const STEPS_S = [...decades(-5, 1), 10, 15, 30, 60, 120, 300, 600, 900, 1800, ...[1, 2, 3, 6, 12, 24].map((h) => 3600 * h)];
const STEPS_HZ = decades(-1, 6);

function multiples(start, end, step) {
  const first = Math.ceil(start / step - 1e-9);
  return Array.from({ length: Math.floor(end / step + 1e-9) - first + 1 }, (_, i) => Math.abs((first + i) * step));
}

export function drawTimeAxis({ time }) {
  const axis = byId("time-axis");
  const leastS = (time.span * TIME_GAP_PX) / Math.max(1, axis.clientWidth);
  const stepS = STEPS_S.find((step) => step >= leastS) ?? 86_400 * Math.ceil(leastS / 86_400);
  const decimals = Math.max(0, Math.ceil(-Math.log10(stepS) - 1e-9));
  const tick = (s) => element("span", { style: { left: percent(time.fraction(s)) } }, clock(s, decimals));
  axis.replaceChildren(...multiples(time.start, time.end, stepS).map(tick));
}

export function drawFrequencyAxis(view) {
  const axis = byId("frequency-axis");
  const [lowHz, highHz] = [view.hzAt(0), view.hzAt(1)];
  const gap = FREQUENCY_GAP_PX / Math.max(100, axis.clientHeight);
  const candidates =
    view.isLog && highHz > 8 * (lowHz + view.kneeHz)
      ? [0, ...STEPS_HZ].filter((hz) => hz >= lowHz && hz <= highHz)
      : multiples(lowHz, highHz, STEPS_HZ.find((step) => step >= 1.3 * gap * (highHz - lowHz)));
  let last = -1;
  axis.replaceChildren();
  for (const hz of candidates) {
    const fraction = view.band.fraction(view.fromHz(hz));
    if (fraction - last < gap) continue;
    axis.append(element("span", { style: { bottom: percent(fraction) } }, hertz(hz)));
    last = fraction;
  }
}
