// The spectrogram and lanes on one time axis, with what is selected and what is playing.

import { drawFrequencyAxis, drawTimeAxis } from "./axes.js";
import { byId, percent, showProblem } from "./dom.js";
import { attachGestures } from "./gestures.js";
import { Labelling } from "./labelling.js";
import { Lanes } from "./lanes.js";
import { drawPicture } from "./picture.js";
import { Player } from "./player.js";
import { describe, showTooltip } from "./readout.js";
import { clamp, clock, hertz } from "./units.js";
import { View } from "./view.js";

const SPEEDS = [1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8, 16];
const MOST_SEGMENTS_AFTER_JUMP = 20;

export class Timeline {
  view = null;
  source = null;
  channel = 1;
  labelling = new Labelling();
  selected = null;
  player = new Player(() => this.#drawMarks());
  #soundProblem = null;
  #frame = null;
  #playheadFrame = null;

  /** `onDraw` is called after each redraw. */
  constructor(onDraw) {
    this.onDraw = onDraw;
    const speedName = (speed) => (speed < 1 ? `1/${1 / speed} ×` : `${speed} ×`);
    byId("speed").append(...SPEEDS.map((speed) => new Option(speedName(speed), speed, speed === 1, speed === 1)));
    byId("speed").onchange = () => this.player.stop();
    byId("contrast").oninput = () => this.redraw();
    byId("scale").onchange = () => (this.view.setLog(byId("scale").value === "log"), this.redraw());
    byId("play").onclick = () => this.#press(" ");
    for (const button of byId("tools").querySelectorAll("[data-key]")) button.onclick = () => this.#press(button.dataset.key);
    byId("picture").onkeydown = (event) => {
      const isPlain = event.target === event.currentTarget && !event.metaKey && event.ctrlKey === event.altKey; // AltGr types [ and ]
      if (isPlain && this.#press(event.key)) event.preventDefault();
    };
    new ResizeObserver(() => this.redraw()).observe(byId("picture"));
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.redraw();
    attachGestures(this);
  }

  get rows() {
    return this.labelling.rows(this.channel);
  }

  clear() {
    Object.assign(this, { view: null, source: null, channel: 1, labelling: new Labelling(), selected: null });
    this.player.stop();
    this.redraw();
  }

  setModel(card, thresholds) {
    Object.assign(this, { classes: card.classes, thresholds });
    this.lanes = new Lanes(card, thresholds, { onChange: () => this.redraw(), onJump: (...given) => this.#jump(...given) });
  }

  setExtent(rate, durationS) {
    if (!durationS) return;
    this.view ??= new View(rate, durationS, byId("scale").value === "log");
    if (durationS !== this.view.time.whole) this.view.time.setWhole(durationS);
  }

  redraw() {
    this.#frame ??= requestAnimationFrame(() => {
      this.#frame = null;
      this.onDraw();
      byId("timeline").hidden = byId("keys").hidden = !this.view;
      if (!this.view) return;
      this.lanes?.draw(this.rows, this.view.time);
      drawPicture(this.source, this.view, byId("contrast").valueAsNumber, () => this.redraw());
      drawTimeAxis(this.view);
      drawFrequencyAxis(this.view);
      this.#drawMarks();
      const text = this.selected ? describe(this.selected, this.classes, this.thresholds) : "";
      if (text !== byId("selected").textContent) byId("selected").textContent = text;
    });
  }

  hover(event, x, y) {
    const timeS = this.view.time.at(x);
    const place = clock(timeS, 3) + (y === null ? "" : ` · ${hertz(+this.view.hzAt(y).toPrecision(4))}`);
    showTooltip(event, place, this.labelling.rowAt(this.channel, timeS), this.classes, this.thresholds);
  }

  listenAt(timeS, { segmentOnly }) {
    const row = (this.selected = this.labelling.rowAt(this.channel, timeS));
    if (segmentOnly && row) this.#play(row.start_s, row.end_s);
    else this.#play(timeS, this.view.time.end);
  }

  #play(startS, endS) {
    const { source, view } = this;
    if (!source || startS * source.rate < source.first - 1) return;
    const stretch = { source, startS, endS, lowHz: view.hzAt(0), highHz: view.hzAt(1), speed: +byId("speed").value };
    if (byId("problem").textContent === this.#soundProblem?.message) showProblem(null);
    this.player.play(stretch).catch((error) => showProblem((this.#soundProblem = error)));
  }

  get #selectedInView() {
    const { selected, view } = this;
    return selected && selected.end_s > view.time.start && selected.start_s < view.time.end ? selected : null;
  }

  #select(row) {
    if (!row) return;
    const { time } = this.view;
    this.selected = row;
    if (row.start_s < time.start || row.end_s > time.end) time.show((row.start_s + row.end_s - time.span) / 2);
  }

  #step(step) {
    const from = this.#selectedInView;
    const index = this.labelling.indexAt(this.channel, from?.start_s ?? this.view.time.start);
    this.#select(this.rows[from ? index + step : index]);
  }

  /** To the start of the next or previous run of a class's positive segments, which is then played. */
  #jump(classIndex, step) {
    const { rows, selected, view } = this;
    const lane = this.lanes.classes[classIndex];
    const starts = rows.filter((row, i) => lane.isPresent(row) && !(i && lane.isPresent(rows[i - 1])));
    if (step < 0) starts.reverse();
    const row = (selected && starts.find((each) => step * (each.start_s - selected.start_s) > 0)) ?? starts[0];
    const spanS = Math.min(view.time.span, MOST_SEGMENTS_AFTER_JUMP * (rows[0].end_s - rows[0].start_s));
    if (spanS < view.time.span) view.time.show((row.start_s + row.end_s - spanS) / 2, spanS);
    this.#select(row);
    this.#play(row.start_s, row.end_s);
    this.redraw();
  }

  /** Whether the key means anything. */
  #press(key) {
    const { time, band } = this.view;
    const row = this.#selectedInView;
    const anchor = row ? clamp(time.fraction((row.start_s + row.end_s) / 2), 0, 1) : 0.5;
    const bandAnchor = band.start ? 0.5 : 0;
    const action = {
      " ": () => (this.player.isPlaying ? this.player.stop() : this.#play(row?.start_s ?? time.start, Math.max(time.end, row?.end_s ?? 0))),
      Enter: () => row && this.#play(row.start_s, row.end_s),
      Escape: () => this.player.stop(),
      ArrowLeft: () => this.#step(-1),
      ArrowRight: () => this.#step(1),
      PageUp: () => time.show(time.at(-0.8)),
      PageDown: () => time.show(time.at(0.8)),
      ArrowUp: () => band.show(band.at(0.25)),
      ArrowDown: () => band.show(band.at(-0.25)),
      "+": () => time.zoom(2, anchor),
      "-": () => time.zoom(1 / 2, anchor),
      "]": () => band.zoom(2, bandAnchor),
      "[": () => band.zoom(1 / 2, bandAnchor),
      0: () => this.view.fit(),
    }[key === "=" ? "+" : key];
    action?.();
    this.redraw();
    return Boolean(action);
  }

  #drawMarks() {
    const { selected, view, player } = this;
    const { isPlaying, positionS } = player;
    Object.assign(byId("play"), { textContent: isPlaying ? "Stop" : "Play", disabled: !this.source });
    byId("selection").hidden = !selected;
    byId("playhead").hidden = positionS === null;
    cancelAnimationFrame(this.#playheadFrame);
    if (!view) return;
    if (selected) {
      const width = percent((selected.end_s - selected.start_s) / view.time.span);
      Object.assign(byId("selection").style, { left: percent(view.time.fraction(selected.start_s)), width });
    }
    if (positionS === null) return;
    byId("playhead").style.left = percent(view.time.fraction(positionS));
    this.#playheadFrame = requestAnimationFrame(() => this.#drawMarks());
  }
}
