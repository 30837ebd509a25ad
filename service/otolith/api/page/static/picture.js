// The spectrogram on its canvas. Until a new view is ready, the last one is stretched to its place.

import { byId, freshContext, showProblem } from "./dom.js";
import { inWorker } from "./tasks.js";

const COLOURS = [[5, 4, 13], [38, 18, 84], [106, 30, 126], [178, 54, 118], [238, 96, 94], [253, 174, 118], [252, 250, 200]];
const MOST_PIXELS = [1800, 640];
const SETTLE_MS = 80;

const compute = inWorker("spectrogram");
const canvas = byId("spectrogram");
let made = null;
let wanted = null;
let timer;

function coloured({ values, width, height }, contrast) {
  const palette = new Uint8ClampedArray(4 * 256).fill(255);
  for (let value = 0; value < 256; value++) {
    const place = (value / 255) ** (2 ** contrast) * (COLOURS.length - 1);
    const stop = Math.min(Math.floor(place), COLOURS.length - 2);
    palette.set(COLOURS[stop].map((from, i) => from + (place - stop) * (COLOURS[stop + 1][i] - from)), 4 * value);
  }
  const pixels = new ImageData(width, height);
  const [colours, words] = [new Uint32Array(palette.buffer), new Uint32Array(pixels.data.buffer)];
  for (let i = 0; i < values.length; i++) words[i] = colours[values[i]];
  const image = new OffscreenCanvas(width, height);
  image.getContext("2d").putImageData(pixels, 0, 0);
  return image;
}

function order(source, view, onReady) {
  const [width, height] = [canvas.width, canvas.height].map((size, i) => Math.max(3, Math.min(size, MOST_PIXELS[i])));
  const { time, band, isLog } = view;
  const place = { startS: time.start, endS: time.end, bottom: band.start, top: band.end, isLog, width, height };
  const key = JSON.stringify(place);
  if (wanted?.source === source && wanted.key === key) return;
  const mine = (wanted = { source, key });
  const edgesHz = Array.from({ length: height + 1 }, (_, y) => view.hzAt(y / height));
  canvas.ariaBusy = "true";
  clearTimeout(timer);
  timer = setTimeout(async () => {
    const values = await compute({ source, ...place, edgesHz }).catch(showProblem);
    if (values) made = { source, ...place, values, isBlank: !values.some(Boolean) };
    if (mine === wanted) canvas.ariaBusy = "false";
    onReady();
  }, SETTLE_MS);
}

export const isBlank = () => Boolean(made?.isBlank && made.source === wanted?.source);

export function drawPicture(source, view, contrast, onReady) {
  const context = freshContext(canvas);
  if (!source) return void (made = wanted = null);
  order(source, view, onReady);
  if (made?.source !== source || made.isLog !== view.isLog) return;
  if (made.contrast !== contrast) Object.assign(made, { contrast, image: coloured(made, contrast) });
  const [left, right] = [made.startS, made.endS].map((s) => canvas.width * view.time.fraction(s));
  const [top, bottom] = [made.top, made.bottom].map((place) => canvas.height * (1 - view.band.fraction(place)));
  context.drawImage(made.image, left, top, right - left, bottom - top);
}
