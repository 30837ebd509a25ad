// A review's figures and a store's days.

import { byId, hint, html, legend, score, sigmoid, whole } from "./dom.js";

const DAY_STATES = { confirmed: "confirmed", waiting: "open", unsure: "unsure", rejected: "rejected", quiet: "no detection" };

const share = (value) => value.toFixed(2);
const percent = (value) => `${100 * value}%`;

function figure(name, { value, low, high }, format, bound) {
  const parts = value === null ? ["not determined", bound] : [format(value), `${format(low)} to ${format(high)}`];
  const node = html("div", { class: "figure" }, html("span", {}, name), html("b", {}, parts[0]), html("small", {}, parts[1]));
  if (format === share && value !== null) {
    const range = html("div", { class: "range", style: { left: percent(low), width: percent(high - low) } });
    node.append(html("div", { class: "interval" }, range, html("div", { class: "point", style: { left: percent(value) } })));
  }
  return node;
}

function bandRow({ lowest_score, windows, reviewed, targets, precision }) {
  const interval = precision ? `${share(precision.value)} (${share(precision.low)}–${share(precision.high)})` : "";
  const cells = [score(sigmoid(lowest_score)), whole(windows), reviewed ? `${targets} of ${reviewed}` : "–", interval];
  return html("tr", {}, ...cells.map((cell) => html("td", {}, cell)));
}

export function showFindings(found, advice) {
  const { precision, recall, positives } = found;
  const figures = recall
    ? [
        ...(precision ? [figure("Precision", precision, share)] : []),
        figure("Recall", recall, share, `at most ${share(recall.high)}`),
        figure("Positive windows", positives, whole, `at least ${whole(positives.low)}`),
      ]
    : [hint("The figures appear once every score band has two verdicts. About 200 verdicts make a good review.")];
  byId("figures").replaceChildren(...figures);
  byId("review-note").textContent = [
    `${whole(found.detections)} of ${whole(found.windows)} windows reach the threshold (${score(sigmoid(found.threshold))}).`,
    `The random sample has ${whole(found.reviewed)} verdicts.`,
    recall?.value === null ? "The sound is too rare for so few verdicts to bound what was missed." : "",
    advice,
  ].join(" ");
  byId("bands").replaceChildren(...found.bands.map(bandRow));
}

export function showDays(days, onPick) {
  const cells = days.map(({ name, status, detections }, index) => {
    const title = `${name}: ${DAY_STATES[status]}, ${whole(detections)} detections`;
    return html("button", { class: `day ${status}`, title, onclick: () => onPick(index) });
  });
  const count = (wanted) => days.filter(({ status }) => status === wanted).length;
  byId("days-note").textContent = `${count("confirmed")} confirmed, ${count("waiting")} open, of ${days.length}`;
  byId("days").replaceChildren(html("div", { class: "calendar" }, ...cells), legend(DAY_STATES));
}
