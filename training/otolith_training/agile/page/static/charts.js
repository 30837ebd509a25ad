// The score histogram, the learning curve and the map.

import { hint, legend, score, sigmoid, svg, whole } from "./dom.js";

const WIDTH = 320;

const scale = ([from, to], [start, end]) => (value) => start + ((value - from) / (to - from || 1)) * (end - start);
const extent = (values) => [Math.min(...values), Math.max(...values)];
const chart = (height, name, ...parts) => svg("svg", { viewBox: `0 0 ${WIDTH} ${height}`, "aria-label": name }, ...parts);
const text = (x, y, anchor, content) => svg("text", { x, y, "text-anchor": anchor }, content);
const line = (kind, x1, y1, x2, y2) => svg("line", { class: kind, x1, y1, x2, y2 });

function ticks([from, to]) {
  const power = 10 ** Math.floor(Math.log10((to - from || 1) / 6));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((size) => (to - from) / size <= 7);
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, index) => +((first + index) * step).toPrecision(6));
}

// Counts are on a log scale, or a rare sound's tail would not show.
export function histogram({ edges, counts, targets, others }, threshold, onPick) {
  const base = 62;
  const span = extent(edges);
  const x = scale(span, [0, WIDTH]);
  const y = scale([0, Math.log1p(Math.max(...counts))], [base, 0]);
  const bins = counts.map((count, index) => {
    const logit = (edges[index] + edges[index + 1]) / 2;
    const across = { x: x(edges[index]), width: WIDTH / counts.length - 1 };
    const top = y(Math.log1p(count));
    return svg(
      "g",
      { class: `bin ${logit >= threshold ? "detected" : ""}`, "data-logit": logit, onclick: () => onPick(logit) },
      svg("title", {}, `${whole(count)} windows near logit ${logit.toFixed(1)}, score ${score(sigmoid(logit))}`),
      svg("rect", { class: "reach", ...across, y: 0, height: base + 14 }),
      svg("rect", { class: "bar", ...across, y: top, height: base - top }),
    );
  });
  const rug = (logits, tone, top) => logits.map((logit) => line(`rug ${tone}`, x(logit), top, x(logit), top + 5));
  return chart(
    base + 27,
    "Histogram of logits",
    ...rug(targets, "target", base + 2),
    ...rug(others, "other", base + 8),
    ...bins,
    ...(threshold > span[0] && threshold < span[1] ? [line("threshold", x(threshold), 0, x(threshold), base + 14)] : []),
    ...ticks(span).map((logit) => text(x(logit), base + 25, "middle", logit || "logit 0")),
  );
}

export function learningCurve(points) {
  if (!points.length) return hint("It starts once you have trained on two targets and two others.");
  const most = Math.max(...points.map((point) => point.labels));
  const x = scale([0, most], [24, WIDTH - 30]);
  const y = scale([0, 1], [56, 5]);
  const places = points.map((point) => [x(point.labels), y(point.average_precision)]);
  const [lastX, lastY] = places.at(-1);
  return chart(
    72,
    "Learning curve",
    ...[0, 0.5, 1].flatMap((at) => [line("rule", 24, y(at), WIDTH - 30, y(at)), text(19, y(at) + 3, "end", at)]),
    ...ticks([0, most]).map((labels) => text(x(labels), 70, "middle", labels || "labels")),
    svg("polyline", { class: "line", points: places.join(" ") }),
    ...places.map(([cx, cy]) => svg("circle", { class: "dot target", cx, cy, r: 2.5 })),
    text(lastX + 6, lastY + 3, "start", points.at(-1).average_precision.toFixed(2)),
  );
}

export function map(points, threshold, onPick) {
  const x = scale(extent(points.map((point) => point.x)), [4, WIDTH - 4]);
  const y = scale(extent(points.map((point) => point.y)), [4, 236]);
  const dots = points
    .toSorted((a, b) => !!a.answer - !!b.answer)
    .map((point) =>
      svg("circle", {
        class: `dot ${point.answer ?? ""} ${point.score >= sigmoid(threshold) ? "detected" : ""}`,
        cx: x(point.x),
        cy: y(point.y),
        r: point.answer ? 2.8 : 2,
        onclick: () => onPick(point.window),
      }),
    );
  return [chart(240, "Map", ...dots), legend({ target: "target", other: "other", detected: "detected", plain: "the rest" })];
}
