// A segment's scores in words: beside the pointer, and under the lanes for the keyboard.

import { byId, element } from "./dom.js";
import { label } from "./labelling.js";
import { toneOf } from "./lanes.js";
import { clock, utc } from "./units.js";

const GAP_PX = 16;

const scoreText = (score) => (score === null ? "cannot be heard" : score.toFixed(3));

const heading = (row) =>
  [`${clock(row.start_s, 2)} to ${clock(row.end_s, 2)}`, row.time && utc(row.time), ...row.flags].filter(Boolean).join(" · ");

export function describe(row, classes, thresholds) {
  const scores = row.scores.map((score, i) => `${classes[i]} ${scoreText(score)}${label(score, thresholds[i]) ? " (present)" : ""}`);
  return `${heading(row)}: ${scores.join(", ")}`;
}

export const hideTooltip = () => (byId("tooltip").hidden = true);

export function showTooltip({ clientX, clientY }, place, row, classes, thresholds) {
  const tooltip = byId("tooltip");
  const entry = (score, i) => {
    const tone = { className: label(score, thresholds[i]) ? "lane present" : "lane", style: toneOf(i) };
    return [element("dt", tone, classes[i]), element("dd", tone, scoreText(score))];
  };
  tooltip.replaceChildren(element("b", {}, place));
  if (row) tooltip.append(element("p", { className: "hint" }, heading(row)), element("dl", {}, ...row.scores.flatMap(entry)));
  tooltip.hidden = false;
  const beside = (at, size, room) => `${Math.max(0, at + GAP_PX + size < room ? at + GAP_PX : at - GAP_PX - size)}px`;
  tooltip.style.left = beside(clientX, tooltip.offsetWidth, document.documentElement.clientWidth);
  tooltip.style.top = beside(clientY, tooltip.offsetHeight, innerHeight);
}
