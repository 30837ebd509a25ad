// A lane for each class, with its threshold, and for each flag that occurs; and the same in small.

import { byId, element, freshContext, percent } from "./dom.js";
import { label } from "./labelling.js";
import { counted, hertz } from "./units.js";

const FLAGS = { silent: "The hydrophone gave no signal", clipped: "The signal reached full scale" };
const BELOW_THRESHOLD_ALPHA = 0.28;

export const toneOf = (index) => ({ "--hue": (175 + 137.5 * index) % 360 });

/** Bars from `value(row)`, in pixel columns that keep their highest, so a short event shows at any zoom. */
function columns(rows, time, width, value) {
  const heights = new Float64Array(width).fill(-1);
  rows.forEach((row, index) => {
    const endS = Math.min(row.end_s, rows[index + 1]?.start_s ?? Infinity);
    if (endS <= time.start || row.start_s >= time.end) return;
    const [left, right] = [row.start_s, endS].map((s) => Math.floor((width * (s - time.start)) / (time.end - time.start)));
    const stop = Math.min(width, Math.max(left + 1, right - left > 6 ? right - 1 : right));
    for (let x = Math.max(0, left); x < stop; x++) heights[x] = Math.max(heights[x], value(row) ?? -1);
  });
  return heights;
}

function drawBars(canvas, rows, time, value, threshold) {
  const context = freshContext(canvas);
  const { width, height } = canvas;
  context.fillStyle = getComputedStyle(canvas).color;
  columns(rows, time, width, value).forEach((score, x) => {
    context.globalAlpha = label(score, threshold) ? 1 : BELOW_THRESHOLD_ALPHA;
    if (score >= 0) context.fillRect(x, height, 1, -Math.max(devicePixelRatio, score * height));
  });
  return context;
}

class ClassLane {
  constructor(card, index, thresholds, { onChange, onJump }) {
    const name = card.classes[index];
    const input = (type, step, ariaLabel) => element("input", { type, min: 0, max: 1, step, ariaLabel });
    const inputs = [input("range", 0.01, `Threshold for ${name}`), input("number", "any", `Exact threshold for ${name}`)];
    const showThreshold = (except) => inputs.forEach((each) => each === except || (each.value = thresholds[index]));
    for (const each of inputs) {
      each.onchange = () => showThreshold();
      each.oninput = () => {
        if (each.value === "" || !each.validity.valid) return;
        thresholds[index] = each.valueAsNumber;
        showThreshold(each);
        onChange();
      };
    }
    showThreshold();
    const jump = (step, word, sign) => {
      const title = `${word} detection of ${name}`;
      return element("button", { type: "button", title, ariaLabel: title, onclick: () => onJump(index, step) }, sign);
    };
    Object.assign(this, { index, thresholds, inputs, neededHz: card.min_bandwidth_hz[index] });
    this.jumps = [jump(-1, "Previous", "‹"), jump(1, "Next", "›")];
    this.count = element("span", { className: "count" });
    this.canvas = element("canvas");
    this.note = element("p");
    const stepper = element("span", {}, this.jumps[0], this.count, this.jumps[1]);
    this.node = element(
      "div",
      { className: "track lane", style: toneOf(index) },
      element("div", { className: "controls" }, element("b", { title: name }, name), stepper, ...inputs),
      element("div", { className: "timed" }, this.canvas, this.note),
    );
  }

  isPresent(row) {
    return label(row.scores[this.index], this.thresholds[this.index]);
  }

  draw(rows, time) {
    const { index, canvas } = this;
    const threshold = this.thresholds[index];
    const isUnheard = rows[0]?.scores[index] === null;
    const count = rows.reduce((sum, row) => sum + this.isPresent(row), 0);
    this.node.classList.toggle("unheard", isUnheard);
    this.note.textContent = isUnheard ? `Cannot be heard: it needs a sample rate of ${hertz(2 * this.neededHz)} or more` : "";
    this.count.textContent = isUnheard || !rows.length ? "–" : count.toLocaleString("en");
    this.count.title = isUnheard ? "Not scored" : `${counted(count, "segment")} at or above the threshold`;
    for (const input of this.inputs) input.disabled = isUnheard;
    for (const button of this.jumps) button.disabled = !count;
    const context = drawBars(canvas, rows, time, (row) => row.scores[index], threshold);
    if (isUnheard) return;
    context.globalAlpha = 0.7;
    context.fillStyle = getComputedStyle(this.count).color;
    const [y, dash] = [Math.round((1 - threshold) * (canvas.height - 1)), 4 * devicePixelRatio];
    for (let x = 0; x < canvas.width; x += 2 * dash) context.fillRect(x, y, dash, devicePixelRatio);
  }
}

class FlagLane {
  constructor(flag) {
    this.flag = flag;
    this.canvas = element("canvas");
    this.count = element("span", { className: "count" });
    this.node = element(
      "div",
      { className: "track lane flags", title: FLAGS[flag], hidden: true },
      element("div", { className: "controls" }, element("b", {}, flag), this.count),
      element("div", { className: "timed" }, this.canvas),
    );
  }

  draw(rows, time) {
    const value = (row) => (row.flags.includes(this.flag) ? 1 : null);
    const count = rows.filter(value).length;
    this.node.hidden = !count;
    this.count.textContent = counted(count, "segment");
    if (count) drawBars(this.canvas, rows, time, value, 1);
  }
}

export class Lanes {
  constructor(card, thresholds, callbacks) {
    this.classes = card.classes.map((_, index) => new ClassLane(card, index, thresholds, callbacks));
    this.all = [...this.classes, ...Object.keys(FLAGS).map((flag) => new FlagLane(flag))];
    byId("lanes").replaceChildren(...this.all.map((lane) => lane.node));
  }

  draw(rows, time) {
    for (const lane of this.all) lane.draw(rows, time);
    const [canvas, frame] = byId("overview").children;
    const context = freshContext(canvas);
    const height = canvas.height / (this.classes.length + 2);
    for (const lane of this.classes) {
      context.fillStyle = getComputedStyle(lane.canvas).color;
      columns(rows, { start: 0, end: time.whole }, canvas.width, (row) => lane.isPresent(row)).forEach(
        (present, x) => present > 0 && context.fillRect(x, (lane.index + 1) * height, 1, 0.8 * height),
      );
    }
    Object.assign(frame.style, { left: percent(time.start / time.whole), width: percent(time.span / time.whole) });
  }
}
